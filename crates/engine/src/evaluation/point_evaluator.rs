//! Filters and scores every run under one combination of the sweeps' values.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::accumulator::{GroupAccumulators, Prediction, Scorer, ScoringLayout};
use super::baselines::AlertBaselines;
use super::error::Result;
use super::scores::JackknifePartitions;
use super::{Baseline, EvaluateError, EvaluateOptions, Evaluation, EvaluationSource, Metric};
use crate::detection::{FilterPlan, InferenceLimits, PartitionSummary, Replay, Sensors, Timeline};
use crate::interrupt;
use crate::model::{Model, NodeIndex};
use crate::progress::ProgressCounter;
use crate::sharding::ShardReaders;
use crate::simulation::Simulator;
use crate::time::DAY;
use crate::truth::GroundTruth;

/// The beliefs in memory per run: its filter, and the copies with which a policy forecasts.
const BELIEFS_PER_RUN: f64 = 4.0;

pub(super) struct PointEvaluator<'a> {
    pub model: Cow<'a, Model>,
    source: EvaluationSource<'a>,
    pub layout: ScoringLayout,
    pub limit: InferenceLimits,
}

impl<'a> PointEvaluator<'a> {
    pub fn new(
        model: &'a Model,
        source: &EvaluationSource<'a>,
        options: &EvaluateOptions,
        values: &[String],
    ) -> Result<Self> {
        let (mut model, mut source) = (Cow::Borrowed(model), source.clone());
        for (sweep, value) in options.sweeps.iter().zip(values) {
            match &mut source {
                EvaluationSource::Simulated { scenario, .. } => sweep.apply(value, model.to_mut(), Some(scenario))?,
                EvaluationSource::Log { .. } => sweep.apply(value, model.to_mut(), None)?,
            }
        }
        let (run_count, step_count) = match &source {
            EvaluationSource::Simulated { scenario, runs } => (runs.len(), scenario.step_count),
            EvaluationSource::Log { timeline, .. } => {
                (timeline.runs.len(), timeline.runs.iter().map(|run| run.step_count).max().unwrap_or(0))
            }
        };
        let nodes: Vec<_> =
            (0..model.nodes.len() as NodeIndex).filter(|node| !options.excluded_nodes.contains(node)).collect();
        let warm_up_step_count = options.warm_up_step_count;
        let step_count = step_count.saturating_sub(warm_up_step_count);
        let counts =
            [("runs", run_count as u64), ("steps after the warm-up", step_count), ("nodes", nodes.len() as u64)];
        if let Some((quantity, _)) = counts.into_iter().find(|&(_, count)| count == 0) {
            return Err(EvaluateError::NothingToScore { quantity });
        }
        let layout = ScoringLayout { run_count, warm_up_step_count, step_count, nodes };
        Ok(Self { model, source, layout, limit: options.limit })
    }

    /// Validates the scenario, and returns the total number of steps over all runs.
    pub fn validate_and_count_steps(&self) -> Result<u64> {
        Ok(match &self.source {
            EvaluationSource::Simulated { scenario, runs } => {
                Simulator::with_plan(&self.model, *scenario, None)?;
                runs.len() as u64 * scenario.step_count
            }
            EvaluationSource::Log { timeline, .. } => timeline.runs.iter().map(|run| run.step_count).sum(),
        })
    }

    pub fn read_shard_accumulators(
        &self,
        group_range: Range<usize>,
        shards: &mut ShardReaders,
    ) -> Result<Vec<GroupAccumulators>> {
        let read_group = |item| {
            let mut accumulators = Scorer::new(&self.layout).accumulators;
            accumulators.iter_bytes_mut().try_for_each(|bytes| shards.shard_for_item(item).read(bytes))?;
            Ok(accumulators)
        };
        group_range.map(read_group).collect()
    }

    /// Filters and scores the runs of `groups`.
    pub fn filter_groups(
        &self,
        plan: FilterPlan,
        groups: &[usize],
        progress: &ProgressCounter,
    ) -> Result<Vec<GroupAccumulators>> {
        let cost = plan.estimate_cost();
        let batch_size = (self.limit.max_bytes / (BELIEFS_PER_RUN * cost.bytes)).max(1.0) as usize;
        let steps_per_report = cost.steps_per_report();
        let report_progress = |step: u64, last_step: u64| {
            if step.is_multiple_of(steps_per_report) || step == last_step {
                progress.add((step - 1) % steps_per_report + 1);
            }
        };
        match &self.source {
            EvaluationSource::Simulated { scenario, runs } => {
                let simulator = Simulator::with_plan(&self.model, *scenario, Some(plan))?;
                let last_step = scenario.step_count;
                self.score_groups(groups, batch_size, |run, scorer| {
                    let mut trial = simulator.start_trial(runs.start + run as u32);
                    for step in 1..=last_step {
                        trial.advance()?;
                        let probabilities = trial.filter().expect("the simulator has a plan").probabilities();
                        let predict = |node: usize| Prediction::from_probability(probabilities[node]);
                        scorer.score_step(step, last_step, trial.state(), predict);
                        report_progress(step, last_step);
                    }
                    Ok(())
                })
            }
            EvaluationSource::Log { timeline, truth } => {
                let replay = Replay::new(&self.model, plan, timeline);
                self.score_groups(groups, batch_size, |index, scorer| {
                    let run = &timeline.runs[index];
                    replay.start_session(run).advance(run.step_count, |step, detector, _| {
                        let probabilities = detector.filter().probabilities();
                        let states = truth.compute_states(index as u32, step, probabilities.len());
                        let predict = |node: usize| Prediction::from_probability(probabilities[node]);
                        scorer.score_step(step, run.step_count, &states, predict);
                        report_progress(step, run.step_count);
                    })?;
                    Ok(())
                })
            }
        }
    }

    pub fn build_evaluation(
        &self,
        partition: PartitionSummary,
        accumulators: Vec<GroupAccumulators>,
    ) -> Result<Evaluation> {
        let baselines = match self.source {
            EvaluationSource::Simulated { .. } => Vec::new(),
            EvaluationSource::Log { timeline, truth } => self.evaluate_baselines(timeline, truth)?,
        };
        let step_count = self.layout.warm_up_step_count + self.layout.step_count;
        let scores = JackknifePartitions::new(accumulators).compute_scores(&self.layout);
        Ok(Evaluation { partition, run_count: self.layout.run_count as u64, step_count, scores, baselines })
    }

    /// Scores `batch_size` groups at a time. Each sums its own runs in order, so results are independent of the
    /// threads.
    fn score_groups(
        &self,
        groups: &[usize],
        batch_size: usize,
        score_run: impl Fn(usize, &mut Scorer) -> Result<()> + Sync,
    ) -> Result<Vec<GroupAccumulators>> {
        let score_group = |&first_run: &usize| {
            let mut scorer = Scorer::new(&self.layout);
            let mut runs = (first_run..self.layout.run_count).step_by(self.layout.group_count());
            runs.try_for_each(|index| score_run(index, &mut scorer)).map(|()| scorer.accumulators)
        };
        groups.chunks(batch_size).flat_map(|batch| batch.par_iter().map(score_group).collect::<Vec<_>>()).collect()
    }

    /// The daily sum is omitted if the model has no step length.
    fn evaluate_baselines(&self, timeline: &Timeline, truth: &GroundTruth) -> Result<Vec<Baseline>> {
        let window_step_count = self.model.step.map(|step_length| (DAY / step_length).max(1) as u64);
        let sensors = Sensors::new(&self.model, &timeline.log.events);
        let groups = Vec::from_iter(0..self.layout.group_count());
        let score_baseline = |score: fn(&AlertBaselines, usize) -> f64, threshold: f64| {
            self.score_groups(&groups, usize::MAX, |index, scorer| {
                let (run, node_count) = (&timeline.runs[index], self.model.nodes.len());
                let mut alerts = AlertBaselines::new(&sensors, node_count, window_step_count.unwrap_or(1));
                let mut steps = timeline.create_cursor(run);
                for step in 1..=run.step_count {
                    interrupt::unwind_if_cancelled();
                    alerts.step(step, &steps.advance());
                    let states = truth.compute_states(index as u32, step, node_count);
                    scorer.score_step(step, run.step_count, &states, |node| {
                        let score = score(&alerts, node);
                        Prediction { probability: (score >= threshold).into(), score }
                    });
                }
                Ok(())
            })
            .map(JackknifePartitions::new)
        };
        let latched = score_baseline(|alerts, node| alerts.latched_score(node), 1.0)?;
        let mut baselines = vec![Baseline::LatchedAlert(latched.compute_overall_row(Metric::BASELINE))];
        if window_step_count.is_some() {
            let score_sums = |threshold| score_baseline(|alerts, node| alerts.sum_score(node), threshold);
            let threshold = score_sums(1.0)?.merge_histograms().find_best_threshold();
            let scores = score_sums(threshold)?.compute_overall_row(Metric::BASELINE);
            baselines.push(Baseline::DailySum { threshold, scores });
        }
        Ok(baselines)
    }
}
