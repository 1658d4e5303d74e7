//! Accumulates predictions, separately for each jackknife group.

use bytemuck::cast_slice_mut;

use super::metric::MetricSums;
use super::ranking::ScoreHistogram;
use crate::detection::THRESHOLD;
use crate::model::NodeIndex;

/// The edges of the probability bins for calibration.
pub(super) const BIN_EDGES: [f64; 13] = [0.0, 0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99, 1.0];
/// Longer runs are reported in ranges of several steps.
const MAX_ROWS: u64 = 10_000;
const MAX_GROUPS: usize = 50;
/// The number of step blocks and node sets of a single run, and the minimum number of groups for a large model.
const MIN_GROUPS: usize = 10;
/// The approximate limit on the number of sums over all groups.
const MAX_SUMS: usize = 1 << 20;

/// The runs, steps and nodes that are scored.
pub(super) struct ScoringLayout {
    pub run_count: usize,
    /// The number of steps before the first scored step.
    pub warm_up_step_count: u64,
    /// The number of scored steps in the longest run.
    pub step_count: u64,
    pub nodes: Vec<NodeIndex>,
}

impl ScoringLayout {
    pub fn steps_per_row(&self) -> u64 {
        self.step_count.div_ceil(MAX_ROWS)
    }

    pub fn row_count(&self) -> usize {
        self.step_count.div_ceil(self.steps_per_row()) as usize
    }

    /// Run `r` belongs to group `r % group_count`.
    pub fn group_count(&self) -> usize {
        (MAX_SUMS / (self.nodes.len() + self.row_count())).clamp(MIN_GROUPS, MAX_GROUPS).min(self.run_count)
    }
}

/// One method's output for one node in one step.
#[derive(Clone, Copy)]
pub(super) struct Prediction {
    pub probability: f64,
    /// A non-negative value by which the method ranks nodes.
    pub score: f64,
}

impl Prediction {
    pub fn from_probability(probability: f64) -> Self {
        Self { probability, score: probability / (1.0 - probability) }
    }
}

#[derive(Clone, Debug)]
pub(super) struct MetricAccumulator {
    pub by_step: Vec<MetricSums>,
    pub by_node: Vec<MetricSums>,
    pub by_bin: [MetricSums; BIN_EDGES.len() - 1],
    pub histogram: ScoreHistogram,
}

impl MetricAccumulator {
    fn new(row_count: usize, node_count: usize) -> Self {
        let [by_step, by_node] = [row_count, node_count].map(|count| vec![MetricSums::default(); count]);
        Self { by_step, by_node, by_bin: Default::default(), histogram: ScoreHistogram::default() }
    }

    #[inline]
    fn add_prediction(&mut self, row: usize, node: usize, prediction: Prediction, sums: MetricSums) {
        self.by_step.get_mut(row).into_iter().chain(self.by_node.get_mut(node)).for_each(|total| *total += sums);
        let bin = BIN_EDGES[1..BIN_EDGES.len() - 1].iter().filter(|&&edge| prediction.probability > edge).count();
        self.by_bin[bin] += sums;
        self.histogram.add_score(prediction.score, sums.compromised_count > 0.0);
    }
}

/// The accumulated predictions of one group of runs.
pub(super) enum GroupAccumulators {
    /// One of several groups of whole runs.
    MultipleRuns(Box<MetricAccumulator>),
    /// The only run, partitioned both by step and by node.
    SingleRun { step_blocks: Vec<MetricAccumulator>, node_sets: Vec<MetricAccumulator> },
}

impl GroupAccumulators {
    /// The raw bytes of all sums, for writing to or reading from a shard.
    pub fn iter_bytes_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let (first, second): (&mut [MetricAccumulator], &mut [MetricAccumulator]) = match self {
            Self::MultipleRuns(accumulator) => (std::slice::from_mut(accumulator), &mut []),
            Self::SingleRun { step_blocks, node_sets } => (step_blocks, node_sets),
        };
        first.iter_mut().chain(second).flat_map(|MetricAccumulator { by_step, by_node, by_bin, histogram }| {
            [cast_slice_mut(by_step), cast_slice_mut(by_node), cast_slice_mut(by_bin), cast_slice_mut(&mut histogram.0)]
        })
    }
}

#[derive(Clone, Copy)]
enum EpisodeState {
    Clean,
    UndetectedSince(u64),
    Detected,
}

pub(super) struct Scorer<'a> {
    layout: &'a ScoringLayout,
    episode_states: Vec<EpisodeState>,
    pub accumulators: GroupAccumulators,
}

impl<'a> Scorer<'a> {
    pub fn new(layout: &'a ScoringLayout) -> Self {
        let (row_count, node_count) = (layout.row_count(), layout.nodes.len());
        let accumulators = match layout.run_count {
            1 => GroupAccumulators::SingleRun {
                step_blocks: vec![MetricAccumulator::new(0, node_count); row_count.min(MIN_GROUPS)],
                node_sets: vec![MetricAccumulator::new(row_count, 0); node_count.min(MIN_GROUPS)],
            },
            _ => GroupAccumulators::MultipleRuns(Box::new(MetricAccumulator::new(row_count, node_count))),
        };
        Self { layout, episode_states: vec![EpisodeState::Clean; node_count], accumulators }
    }

    /// Scores `step` of a run that ends at `last_step`. Call it for the steps of a run in order.
    pub fn score_step(&mut self, step: u64, last_step: u64, truth: &[bool], predict: impl Fn(usize) -> Prediction) {
        let layout = self.layout;
        let Some(scored_step_index) = (step - 1).checked_sub(layout.warm_up_step_count) else { return };
        let row = (scored_step_index / layout.steps_per_row()) as usize;
        for (index, (&node, episode_state)) in layout.nodes.iter().zip(&mut self.episode_states).enumerate() {
            let (prediction, is_compromised) = (predict(node as usize), truth[node as usize]);
            let (p, is_predicted_positive) = (prediction.probability, prediction.probability > THRESHOLD);
            let mut sums = MetricSums {
                prediction_count: 1.0,
                compromised_count: is_compromised.into(),
                predicted_positive_count: is_predicted_positive.into(),
                true_positive_count: (is_compromised && is_predicted_positive).into(),
                probability: p,
                squared_error: (p - f64::from(is_compromised)).powi(2),
                expected_error: p.min(1.0 - p),
                ..MetricSums::default()
            };
            if let (EpisodeState::Clean, true) = (*episode_state, is_compromised) {
                *episode_state = EpisodeState::UndetectedSince(step);
            }
            if let EpisodeState::UndetectedSince(since) = *episode_state {
                if is_compromised && is_predicted_positive {
                    (sums.episode_count, sums.detected_episode_count) = (1.0, 1.0);
                    sums.detection_delay = (step - since) as f64;
                    *episode_state = EpisodeState::Detected;
                } else if !is_compromised || step == last_step {
                    sums.episode_count = 1.0;
                }
            }
            if !is_compromised || step == last_step {
                *episode_state = EpisodeState::Clean;
            }
            match &mut self.accumulators {
                GroupAccumulators::MultipleRuns(group) => group.add_prediction(row, index, prediction, sums),
                GroupAccumulators::SingleRun { step_blocks, node_sets } => {
                    let block = (scored_step_index * step_blocks.len() as u64 / layout.step_count) as usize;
                    let set = index * node_sets.len() / layout.nodes.len();
                    step_blocks[block].add_prediction(row, index, prediction, sums);
                    node_sets[set].add_prediction(row, index, prediction, sums);
                }
            }
        }
    }
}
