//! The joint distribution of two group factors' hypotheses.
//!
//! Clients and servers that attack each other have strongly correlated counts. If they were treated as independent,
//! each would raise the other's hazard, and the marginals of a clean network would drift to 1.

use super::counts::{Branch, CommonCause};
use super::factor::{FactorStep, VertexStep, noisy_or_lanes, remove_independent_cause};
use super::layout::{GroupFactor, NonTreeLink, TreeLink};
use crate::detection::approximate::node::{ENTERED, STAYED_CLEAN};
use crate::detection::evidence::LogProduct;
use crate::simd::{LANES, Line};

/// One line per hypothesis of the other factor, with one lane per hypothesis of this factor.
pub(super) type JointTable = [Line; LANES];

const MIN_PROBABILITY: f64 = 1e-100;
/// The rounds of iterative proportional fitting that match a new table to its factors' weights.
const FITTING_ITERATIONS: usize = 6;

/// A link's scratch state for one step. Single tables have one lane per hypothesis of the parent factor.
#[derive(Clone, Debug, Default)]
pub(super) struct LinkStep {
    /// The prior's ratio to independence, times the likelihood terms that depend on both factors.
    potential: JointTable,
    /// The message from the child's subtree to the parent.
    upward_message: Line,
    posterior: JointTable,
    /// For each side, the expected number of entries among its members.
    entry_counts: [JointTable; 2],
}

#[inline(always)]
fn build_table(row: impl Fn(usize) -> Line) -> JointTable {
    [row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)]
}

/// `table` with one lane per hypothesis of the factor on `side`.
#[inline(always)]
fn orient_table(side: usize, table: &JointTable) -> JointTable {
    if side == 0 { *table } else { build_table(|own| Line(std::array::from_fn(|other| table[other].0[own]))) }
}

/// The weighted sum over the other factor's hypotheses.
#[inline(always)]
fn sum_weighted_rows(table: &JointTable, weights: Line) -> Line {
    let mut sum = Line::default();
    for (line, weight) in table.iter().zip(weights.0) {
        sum = sum + *line * weight;
    }
    sum
}

#[inline(always)]
fn normalize_conditional(joint: &JointTable) -> JointTable {
    let scale = Line::splat(1.0) / sum_weighted_rows(joint, Line::splat(1.0));
    build_table(|other| joint[other] * scale)
}

pub(super) fn build_independent_table([first, second]: [Line; 2]) -> JointTable {
    build_table(|other| first * second.0[other] + MIN_PROBABILITY)
}

/// The ratio by which a member's likelihood changes when the other factor's hazard moves from `mean_hazard` to each
/// lane of `hazards`. Also returns the posterior of an entry, times that ratio.
#[inline(always)]
fn compute_likelihood_ratios(member: &VertexStep, mean_hazard: Line, hazards: Line) -> (JointTable, JointTable) {
    let outcomes = member.compute_outcomes(member.hazard);
    let scale = Line::splat(1.0) / member.compute_evidence(outcomes);
    let susceptible_weight = outcomes[STAYED_CLEAN] / (1.0 - mean_hazard) * scale;
    let [if_stayed_clean, if_entered, _] = member.likelihood;
    let difference = if_entered - if_stayed_clean;
    let hazard_shift = build_table(|other| susceptible_weight * (hazards.0[other] - mean_hazard));
    let ratios = build_table(|other| (hazard_shift[other] * difference + 1.0).map(|ratio| ratio.clamp(1e-15, 1e15)));
    (ratios, build_table(|other| (outcomes[ENTERED] * scale + hazard_shift[other]) * if_entered))
}

impl TreeLink {
    #[inline(always)]
    fn get_factor_steps<'a>(&self, side: usize, steps: &'a mut [FactorStep]) -> [&'a mut FactorStep; 2] {
        steps.get_disjoint_mut([self.factors[side], self.factors[1 - side]]).expect("the factors are distinct")
    }

    /// Calls `visit(member, mean_hazard, hazards)` for each member on `side` that the other factor attacks. The two
    /// hazards are conditional on the member's own hypothesis and on the other factor's, respectively.
    #[inline(always)]
    fn for_each_attacked_member(
        &self,
        side: usize,
        factors: &[GroupFactor],
        joint: &JointTable,
        steps: &mut [FactorStep],
        mut visit: impl FnMut(&mut VertexStep, Line, Line),
    ) {
        let [local_step, remote_step] = self.get_factor_steps(side, steps);
        let prior = normalize_conditional(&orient_table(side, joint));
        for &[member, index] in &self.attacked_members[side] {
            let hazards = remote_step.hazards[factors[self.factors[1 - side]].vertices[index].escape_index];
            visit(&mut local_step.vertices[member], sum_weighted_rows(&prior, hazards), hazards);
        }
    }

    /// Removes the other factor's mean hazard from each member, since the link replaces it.
    pub fn remove_mean_hazards(&self, steps: &mut [FactorStep]) {
        for side in 0..2 {
            let [local_step, remote_step] = self.get_factor_steps(side, steps);
            subtract_mean_hazard(&self.attacked_members[side], local_step, remote_step);
        }
    }

    /// Adds the other factor's conditional hazard to each member, and copies the member's likelihood to that factor.
    #[inline(always)]
    pub fn add_hazards(&self, factors: &[GroupFactor], joint: &JointTable, steps: &mut [FactorStep]) {
        for side in 0..2 {
            self.for_each_attacked_member(
                side,
                factors,
                joint,
                steps,
                #[inline(always)]
                |member, mean_hazard, _| member.hazard = noisy_or_lanes(member.hazard, mean_hazard),
            );
            let [local_step, remote_step] = self.get_factor_steps(side, steps);
            for &[member, index] in &self.attacked_members[side] {
                remote_step.vertices[index].likelihood = local_step.vertices[member].likelihood;
            }
        }
    }

    /// Sends the message from the child factor to the parent.
    #[inline(always)]
    pub fn send_upward_message(
        &self,
        factors: &[GroupFactor],
        joint: &JointTable,
        step: &mut LinkStep,
        steps: &mut [FactorStep],
        likelihood: &mut LogProduct,
    ) {
        let conditional = normalize_conditional(joint);
        step.potential = build_table(|other| conditional[other] * (1.0 / joint[other].sum()));
        for side in 0..2 {
            let mut potential = orient_table(side, &step.potential);
            self.for_each_attacked_member(
                side,
                factors,
                joint,
                steps,
                #[inline(always)]
                |member, mean_hazard, hazards| {
                    let (ratios, _) = compute_likelihood_ratios(member, mean_hazard, hazards);
                    let total = sum_weighted_rows(&potential, Line::splat(1.0)).sum();
                    likelihood.multiply_by(total);
                    potential = build_table(|other| potential[other] * ratios[other] * (1.0 / total) + 1e-200);
                },
            );
            step.potential = orient_table(side, &potential);
        }
        step.upward_message = sum_weighted_rows(&step.potential, steps[self.factors[1]].posterior) + 1e-300;
        let max_weight = step.upward_message.0.into_iter().fold(0.0, f64::max);
        let weighted = steps[self.factors[0]].posterior * (step.upward_message * (1.0 / max_weight) + 1e-200);
        likelihood.multiply_by(max_weight);
        likelihood.multiply_by(weighted.sum());
        steps[self.factors[0]].posterior = weighted * (1.0 / weighted.sum());
    }

    /// Sends the message from the parent to the child factor. The parent's posterior must be final.
    #[inline(always)]
    pub fn send_downward_message(
        &self,
        factors: &[GroupFactor],
        joint: &JointTable,
        step: &mut LinkStep,
        steps: &mut [FactorStep],
    ) {
        let [first, second] = self.factors.map(|factor| steps[factor].posterior);
        step.posterior = build_table(|other| {
            step.potential[other] * second.0[other] / step.upward_message * first + MIN_PROBABILITY * 1e-50
        });
        let weights = sum_weighted_rows(&orient_table(1, &step.posterior), Line::splat(1.0));
        steps[self.factors[1]].posterior = weights * (1.0 / weights.sum());
        for side in 0..2 {
            let posterior = normalize_conditional(&orient_table(side, &step.posterior));
            let mut entries = JointTable::default();
            self.for_each_attacked_member(
                side,
                factors,
                joint,
                steps,
                #[inline(always)]
                |member, mean_hazard, hazards| {
                    let (ratios, entered) = compute_likelihood_ratios(member, mean_hazard, hazards);
                    let inverse_ratios = build_table(|other| Line::splat(1.0) / ratios[other]);
                    let cavity = build_table(|other| posterior[other] * inverse_ratios[other]);
                    let hazard = sum_weighted_rows(&cavity, hazards) / sum_weighted_rows(&cavity, Line::splat(1.0));
                    member.posterior_hazard = noisy_or_lanes(member.posterior_hazard, hazard);
                    let entered = build_table(|other| entered[other] * inverse_ratios[other]);
                    entries = build_table(|other| entries[other] + entered[other].map(|p| p.clamp(0.0, 1.0)));
                },
            );
            step.entry_counts[side] = entries;
        }
    }
}

impl NonTreeLink {
    fn get_factor_steps<'a>(&self, steps: &'a mut [FactorStep]) -> [&'a mut FactorStep; 2] {
        steps.get_disjoint_mut(self.factors).expect("the factors are distinct")
    }

    pub fn remove_mean_hazards(&self, steps: &mut [FactorStep]) {
        let [local_step, remote_step] = self.get_factor_steps(steps);
        subtract_mean_hazard(&self.attacked_members, local_step, remote_step);
    }

    /// Adds the attacker's hazard, conditional on each of the members' own hypotheses. The attacker still receives the
    /// members' evidence directly, because the marginals of a clean ring drift if it arrives through the tree alone.
    #[inline(always)]
    pub fn add_hazards(&self, factors: &[GroupFactor], joints: &[JointTable], steps: &mut [FactorStep]) {
        let get_conditional =
            |&(link, side): &(usize, usize)| normalize_conditional(&orient_table(side, &joints[link]));
        let mut prior = get_conditional(&self.path[0]);
        for next in self.path[1..].iter().map(get_conditional) {
            prior = build_table(|other| sum_weighted_rows(&prior, next[other]));
        }
        let [local_step, remote_step] = self.get_factor_steps(steps);
        for &[member, index] in &self.attacked_members {
            let hazards = remote_step.hazards[factors[self.factors[1]].vertices[index].escape_index];
            let member = &mut local_step.vertices[member];
            member.hazard = noisy_or_lanes(member.hazard, sum_weighted_rows(&prior, hazards));
            member.posterior_hazard = member.hazard;
        }
    }
}

fn subtract_mean_hazard(attacked: &[[usize; 2]], local_step: &mut FactorStep, attacker: &FactorStep) {
    for &[member, index] in attacked {
        let member = &mut local_step.vertices[member];
        member.other_hazard = remove_independent_cause(member.other_hazard, attacker.vertices[index].mean_hazard);
    }
}

impl LinkStep {
    /// Adds the correlation that the other factor's hypotheses induce among the entries on `side`.
    pub fn add_common_cause(&self, side: usize, common_cause: &mut CommonCause) {
        let posterior = normalize_conditional(&orient_table(side, &self.posterior));
        let entries = &self.entry_counts[side];
        let compute_expectation = |compute_row: &dyn Fn(usize) -> Line| {
            sum_weighted_rows(&build_table(|other| posterior[other] * compute_row(other)), Line::splat(1.0))
        };
        let mean = compute_expectation(&|other| entries[other]);
        let variance = compute_expectation(&|other| (entries[other] - mean) * (entries[other] - mean));
        common_cause.variance = common_cause.variance + variance;
        let no_entry_ratio = compute_expectation(&|other| (mean - entries[other]).map(|gap| gap.min(200.0).exp()));
        common_cause.no_entry_ratio = (common_cause.no_entry_ratio * no_entry_ratio).map(|odds| odds.min(1e200));
    }

    /// P(new hypothesis on `side` | the previous hypotheses of the other factor and of this one). Each branch is
    /// assigned to the other factor's hypotheses by the Poisson likelihood of its entry count.
    fn compute_transitions(&self, side: usize, branches: &[Branch]) -> [JointTable; LANES] {
        let (posterior, entries) = (orient_table(1 - side, &self.posterior), orient_table(1, &self.entry_counts[side]));
        let logs = build_table(|own| (entries[own] + 1e-12).map(f64::ln));
        let mut transitions = [[Line::splat(1e-300); LANES]; LANES];
        for &Branch { source_lane: lane, target_lane, weight, entry_count: count, .. } in branches {
            let poisson = logs[lane] * count - entries[lane];
            let max_log_likelihood = poisson.0.into_iter().fold(f64::MIN, f64::max);
            let responsibilities = posterior[lane] * (poisson - max_log_likelihood).map(|log| log.max(-200.0).exp());
            for (other, share) in (responsibilities * (weight / responsibilities.sum())).0.into_iter().enumerate() {
                transitions[other][lane].0[target_lane] += share;
            }
        }
        transitions.map(|rows| rows.map(|probabilities| probabilities * (1.0 / probabilities.sum())))
    }

    /// The joint table of the two factors' new hypotheses.
    pub fn compute_next_joint(&self, branches: [&[Branch]; 2], weights: [Line; 2]) -> JointTable {
        let (first, second) = (self.compute_transitions(0, branches[0]), self.compute_transitions(1, branches[1]));
        let mut joint = build_independent_table([Line::default(); 2]);
        for (own, other) in (0..LANES * LANES).map(|pair| (pair % LANES, pair / LANES)) {
            let end_weights = first[other][own] * self.posterior[other].0[own];
            joint = build_table(|new| joint[new] + end_weights * second[own][other].0[new]);
        }
        for _ in 0..FITTING_ITERATIONS {
            joint = build_table(|other| joint[other] * (weights[1].0[other] / joint[other].sum()) + MIN_PROBABILITY);
            let conditional = normalize_conditional(&joint);
            joint = build_table(|other| conditional[other] * weights[0] + MIN_PROBABILITY);
        }
        joint
    }
}
