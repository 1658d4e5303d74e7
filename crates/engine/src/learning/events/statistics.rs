//! Sufficient statistics: the expected trials and successes of each parameter, summed over the steps of a log.

use super::parameters::Parameter;
use crate::detection::{NodeEvidence, ObservationModel, TransitionPosteriors, compute_exploit_posteriors};
use crate::model::{Gate, Model};

/// Trials and successes.
pub(super) type BinomialCounts = [f64; 2];

fn add_counts(sum: &mut BinomialCounts, addend: BinomialCounts) {
    *sum = [sum[0] + addend[0], sum[1] + addend[1]];
}

#[derive(Clone, Debug)]
pub(super) struct SufficientStatistics {
    /// The transition posteriors, summed over steps.
    transitions: TransitionPosteriors,
    /// Indexed by node.
    reimage_counts: Vec<BinomialCounts>,
    /// Indexed by sensor: the observations and alerts on clean, newly compromised and already compromised nodes.
    observation_counts: Vec<[BinomialCounts; 3]>,
    pub log_likelihood: f64,
}

impl SufficientStatistics {
    pub fn new(model: &Model) -> Self {
        let nodes = vec![Default::default(); model.nodes.len()];
        let transitions = TransitionPosteriors { nodes, attempts: Vec::new() };
        let reimage_counts = vec![[0.0; 2]; model.nodes.len()];
        let observation_counts = vec![[[0.0; 2]; 3]; model.sensors.len()];
        Self { transitions, reimage_counts, observation_counts, log_likelihood: 0.0 }
    }

    pub fn add_step(&mut self, step: &TransitionPosteriors, evidence: &[NodeEvidence], sensors: &ObservationModel) {
        self.transitions.accumulate(step);
        for ((count, transition), evidence) in self.reimage_counts.iter_mut().zip(&step.nodes).zip(evidence) {
            if evidence.survival_probability < 1.0 {
                let trials = transition.entry_probability() + transition.previous_compromised_probability();
                add_counts(count, [trials, transition.compromised_probability()]);
            }
        }
        sensors.for_each_observation(|sensor, node, has_alert| {
            let transition = &step.nodes[node as usize];
            let clean = transition.stayed_clean + transition.entered[0] + transition.ongoing[0];
            let states = [clean, transition.entered[1], transition.ongoing[1]];
            for (count, probability) in self.observation_counts.get_mut(sensor).into_iter().flatten().zip(states) {
                add_counts(count, [probability, if has_alert { probability } else { 0.0 }]);
            }
        });
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.transitions.accumulate(&other.transitions);
        let counts = self.reimage_counts.iter_mut().chain(self.observation_counts.iter_mut().flatten());
        let other_counts = other.reimage_counts.iter().chain(other.observation_counts.iter().flatten());
        counts.zip(other_counts).for_each(|(sum, &addend)| add_counts(sum, addend));
        self.log_likelihood += other.log_likelihood;
        self
    }

    /// The counts of each of `parameters`. `model` must be the one under which the posteriors were computed.
    pub fn compute_parameter_counts(&self, model: &Model, parameters: &[Parameter]) -> Vec<BinomialCounts> {
        let mut edges = vec![[0.0; 2]; model.edges.len()];
        for exploit in compute_exploit_posteriors(model, &self.transitions) {
            let (trials, successes, joint) = (exploit.attempt_count, exploit.success_count, exploit.joint_probability);
            let probability = model.compute_step_probability(model.edges[exploit.edge as usize].probability);
            // If the attack on an AND node fails, any single edge may still have succeeded.
            let has_latent_successes = model.node(exploit.to).gate == Gate::And && joint < 1.0;
            let latent = if has_latent_successes { (probability - joint) / (1.0 - joint) } else { 0.0 };
            add_counts(&mut edges[exploit.edge as usize], [trials, successes + (trials - successes).max(0.0) * latent]);
        }
        let to_miss_counts = |[observations, alerts]: BinomialCounts| [observations, observations - alerts];
        let compute_counts = |&parameter: &Parameter| match parameter {
            Parameter::Edge(edge) => edges[edge],
            Parameter::External(node) => {
                let transition = &self.transitions.nodes[node as usize];
                let successes = transition.success_weight * parameter.get_step_probability(model);
                [transition.previous_clean_probability(), successes]
            }
            Parameter::ReimageFailure(Some(node)) => self.reimage_counts[node as usize],
            Parameter::ReimageFailure(None) => {
                let (nodes, mut sum) = (self.reimage_counts.iter().zip(&model.nodes), [0.0; 2]);
                for (&counts, _) in nodes.filter(|(_, node)| node.reimage_failure.is_none()) {
                    add_counts(&mut sum, counts);
                }
                sum
            }
            Parameter::FalseAlarm(sensor) => self.observation_counts[sensor][0],
            Parameter::EntryMiss(sensor) => to_miss_counts(self.observation_counts[sensor][1]),
            Parameter::Miss(sensor) => {
                let [_, entry, mut ongoing] = self.observation_counts[sensor];
                add_counts(&mut ongoing, if model.sensors[sensor].entry_miss.is_none() { entry } else { [0.0; 2] });
                to_miss_counts(ongoing)
            }
        };
        // Rounding can push either count slightly out of range.
        let clamp_counts = |[trials, successes]: BinomialCounts| [trials.max(0.0), successes.min(trials).max(0.0)];
        parameters.iter().map(compute_counts).map(clamp_counts).collect()
    }
}
