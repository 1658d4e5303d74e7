//! Advances a group factor's hypotheses about its compromised count by one step.
//!
//! Each hypothesis splits into six branches: more or fewer members cleaned, times no, few or many entries, matching the
//! mean and variance that its members' probabilities imply. The nearest branches are merged until eight remain.
//!
//! A set of probabilities is shifted to another total by a *tilt*, `p + tilt * min(p, 1 - p)`, which does not change
//! members whose state is certain.

use serde::{Deserialize, Serialize};

use crate::simd::{LANES, Line};

/// A mixture of eight hypotheses, one per lane. Members are independent within a hypothesis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FactorBelief {
    pub weights: Line,
    /// The expected number of compromised members.
    pub counts: Line,
    /// For each member, P(compromised | hypothesis).
    pub members: Vec<Line>,
}

/// One member's posterior under each hypothesis.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct MemberPosterior {
    pub ongoing: Line,
    /// The fraction of `ongoing` that survives reimaging.
    pub survival: f64,
    pub entered: Line,
}

/// The positive correlation among entries that have a common cause in another factor.
#[derive(Clone, Copy, Debug)]
pub(super) struct CommonCause {
    /// The additional variance of the number of entries.
    pub variance: Line,
    /// The factor by which it raises the probability of no entry.
    pub no_entry_ratio: Line,
}

impl CommonCause {
    pub const NONE: Self = Self { variance: Line::splat(0.0), no_entry_ratio: Line::splat(1.0) };
}

/// The moments of a sum of independent Bernoulli variables, and the range of its tilts.
#[derive(Clone, Copy, Default)]
struct CountMoments {
    total: Line,
    variance: Line,
    /// The change in `total` under a tilt of 1.
    slack: Line,
    /// The largest probability that is not near 1, which is the first that a positive tilt would push above 1.
    max_probability: Line,
}

#[inline(always)]
fn compute_slack(probability: Line) -> Line {
    probability.map(|value| if value < 0.5 { value } else { 1.0 - value })
}

impl CountMoments {
    #[inline(always)]
    fn add_probability(&mut self, probability: Line) {
        self.total = self.total + probability;
        self.variance = self.variance + probability * (1.0 - probability);
        self.slack = self.slack + compute_slack(probability);
        let update_max = |max: f64, value: f64| if value < 0.98 && value > max { value } else { max };
        self.max_probability = self.max_probability.zip_with(probability, update_max);
    }

    /// Two outcomes, as `(probability, tilt)`, whose totals lie up to `down` below and `up` above the mean.
    fn split_outcomes(&self, lane: usize, down: f64, up: f64) -> [(f64, f64); 2] {
        let (slack, max_tilt) = (self.slack.0[lane], 1.0 / self.max_probability.0[lane].clamp(1e-30, 0.5) - 1.0);
        let (down, up) = (down.min(slack), up.min(slack * max_tilt));
        if down.min(up) < 1e-30 {
            return [(1.0, 0.0), (0.0, 0.0)];
        }
        [(up / (down + up), -down / slack), (down / (down + up), up / slack)]
    }
}

/// One successor of a hypothesis.
#[derive(Clone, Copy)]
pub(super) struct Branch {
    /// The previous hypothesis, and the new one that the branch is merged into.
    pub source_lane: usize,
    pub target_lane: usize,
    pub weight: f64,
    /// The number of entries, and the number of compromised members afterwards.
    pub entry_count: f64,
    compromised_count: f64,
    /// A member's probability as a linear combination of `ongoing`, its slack, `entered` and its slack.
    coefficients: [f64; 4],
}

#[inline(always)]
pub(super) fn advance_hypotheses(
    belief: &mut FactorBelief,
    posteriors: &mut [MemberPosterior],
    common_cause: CommonCause,
) -> Vec<Branch> {
    // Evidence redistributes probability among the members of a hypothesis, but must preserve its count.
    let mut ongoing = CountMoments::default();
    for member in posteriors.iter() {
        ongoing.add_probability(member.ongoing);
    }
    let tilt = ((belief.counts - ongoing.total) / (ongoing.slack + 1e-30)).map(|tilt| tilt.clamp(-1.0, 1.0));
    let (mut surviving, mut entered) = (CountMoments::default(), CountMoments::default());
    let mut prior_count = Line::default();
    let (mut no_entry, mut max_entry_probability) = (Line::splat(1.0), Line::default());
    for member in posteriors.iter_mut() {
        let ongoing = member.ongoing + tilt * compute_slack(member.ongoing);
        member.entered = member.entered * ((1.0 - ongoing) / (1.0 - member.ongoing + 1e-12));
        member.ongoing = ongoing * member.survival;
        prior_count = prior_count + ongoing;
        surviving.add_probability(member.ongoing);
        entered.add_probability(member.entered);
        no_entry = no_entry * (1.0 - member.entered) + 1e-200;
        max_entry_probability = max_entry_probability.zip_with(member.entered, f64::max);
    }

    let no_entry = (no_entry * common_cause.no_entry_ratio).zip_with(1.0 - max_entry_probability, f64::min);
    let no_entry = no_entry.map(|probability| probability.max(0.0));
    let mut branches =
        create_branches(belief.weights, prior_count, &surviving, &entered, no_entry, common_cause.variance);
    // By previous hypothesis and term, the coefficient of that term in each new hypothesis.
    let mut mixture = [[Line::default(); 4]; LANES];
    belief.weights = Line::default();
    cluster_branches(&mut branches);
    branches.iter().for_each(|branch| belief.weights.0[branch.target_lane] += branch.weight);
    for branch in &branches {
        for (weight_term, factor) in mixture[branch.source_lane].iter_mut().zip(branch.coefficients) {
            weight_term.0[branch.target_lane] += factor * branch.weight / belief.weights.0[branch.target_lane];
        }
    }
    belief.weights = belief.weights * (1.0 / belief.weights.sum());
    belief.counts = Line::default();
    for (probabilities, member) in belief.members.iter_mut().zip(posteriors.iter()) {
        let terms = [member.ongoing, compute_slack(member.ongoing), member.entered, compute_slack(member.entered)];
        let mut mixed = Line::default();
        for (lane, mixture_weights) in mixture.iter().enumerate() {
            let weight_term = |term_index: usize| mixture_weights[term_index] * terms[term_index].0[lane];
            mixed = mixed + ((weight_term(0) + weight_term(1)) + (weight_term(2) + weight_term(3)));
        }
        *probabilities = mixed.map(|probability| if probability < 1e-60 { 0.0 } else { probability.min(1.0) });
        belief.counts = belief.counts + *probabilities;
    }
    branches
}

fn create_branches(
    weights: Line,
    prior_count: Line,
    surviving: &CountMoments,
    entered: &CountMoments,
    no_entry: Line,
    common_variance: Line,
) -> Vec<Branch> {
    let mut branches = Vec::with_capacity(6 * LANES);
    for lane in 0..LANES {
        let (prior_count, surviving_count) = (prior_count.0[lane], surviving.total.0[lane]);
        let cleaned_variance = (prior_count - surviving_count).max(0.0) * surviving_count / prior_count.max(1e-30);
        // A fractional count is split into the two adjacent integers; otherwise evidence could never shift it.
        let [down, up] = match surviving_count.fract() {
            _ if cleaned_variance > 0.25 => [cleaned_variance.sqrt(); 2],
            fraction => [fraction, 1.0 - fraction],
        };
        // Given at least one entry, every member's entry probability is `scale` times greater.
        let (no_entry_probability, mean) = (no_entry.0[lane], entered.total.0[lane]);
        let scale = 1.0 / (1.0 - no_entry_probability).max(1e-9);
        let second_moment = (entered.variance.0[lane] + common_variance.0[lane] + mean * mean) * scale;
        let deviation = (second_moment - (mean * scale).powi(2)).max(0.0).sqrt();
        let deviation = if deviation > 0.5 { (deviation / scale).min(mean - 1.0 / scale) } else { 0.0 };
        let outcomes = entered.split_outcomes(lane, deviation, deviation);
        let [few, many] = outcomes.map(|(probability, tilt)| (probability / scale, scale, scale * tilt));
        for (survival_weight, survival_tilt) in surviving.split_outcomes(lane, down, up) {
            for (entry_weight, scale, entry_tilt) in [(no_entry_probability.min(1.0 - 1e-9), 0.0, 0.0), few, many] {
                let entry_count = (scale * mean + entry_tilt * entered.slack.0[lane]).max(0.0);
                let count = surviving_count + survival_tilt * surviving.slack.0[lane] + entry_count;
                let weight = weights.0[lane] * survival_weight * entry_weight;
                if weight > 1e-60 {
                    branches.push(Branch {
                        source_lane: lane,
                        target_lane: 0,
                        entry_count,
                        weight,
                        compromised_count: count.max(0.0),
                        coefficients: [1.0, survival_tilt, scale, entry_tilt],
                    });
                }
            }
        }
    }
    branches
}

/// Merges branches with adjacent counts. Weight has little influence, since evidence can favour an improbable branch.
fn cluster_branches(branches: &mut [Branch]) {
    branches.sort_by(|a, b| a.compromised_count.total_cmp(&b.compromised_count));
    let mut clusters: Vec<_> = branches.iter().map(|b| (b.weight, b.compromised_count.sqrt(), 1)).collect();
    while clusters.len() > LANES {
        let merge_cost = |index: usize| {
            let ((a, low, _), (b, high, _)): ((f64, f64, usize), _) = (clusters[index], clusters[index + 1]);
            (high - low).powi(8) * a.min(b)
        };
        let cheapest = (0..clusters.len() - 1).min_by(|&a, &b| merge_cost(a).total_cmp(&merge_cost(b)));
        let index = cheapest.expect("there are at least two clusters");
        let ((a, low, low_size), (b, high, high_size)) = (clusters[index], clusters.remove(index + 1));
        clusters[index] = (a + b, (a * low + b * high) / (a + b), low_size + high_size);
    }
    let lanes = clusters.iter().enumerate().flat_map(|(lane, &(_, _, size))| std::iter::repeat_n(lane, size));
    branches.iter_mut().zip(lanes).for_each(|(branch, lane)| branch.target_lane = lane);
}
