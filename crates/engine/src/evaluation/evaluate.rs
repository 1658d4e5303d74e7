//! Filters every run under every combination of the sweeps' values, and scores the predictions.

use super::error::Result;
use super::point_evaluator::PointEvaluator;
use super::{EvaluateOptions, EvaluationSource, SweepPoint, sweep};
use crate::detection::FilterPlan;
use crate::model::Model;
use crate::progress::{ProgressCallback, ProgressCounter};
use crate::sharding::{Shard, ShardReaders};

/// Filters one shard of the groups of runs. The groups of all sweep points are assigned round-robin.
pub fn evaluate_shard(
    model: &Model,
    source: &EvaluationSource,
    options: &EvaluateOptions,
    shard: &mut Shard,
) -> Result<()> {
    let (mut ignore_progress, mut group_offset) = (|_, _| {}, 0);
    let progress = ProgressCounter::new(0, &mut ignore_progress);
    for values in sweep::build_grid(&options.sweeps)? {
        let evaluator = PointEvaluator::new(model, source, options, &values)?;
        let (plan, group_count) = (FilterPlan::new(&evaluator.model, evaluator.limit)?, evaluator.layout.group_count());
        let assigned_groups: Vec<_> = (0..group_count).filter(|group| shard.owns_item(group_offset + group)).collect();
        group_offset += group_count;
        shard.write(&[plan.partition.approximated_node_count as u64]);
        for mut accumulators in evaluator.filter_groups(plan, &assigned_groups, &progress)? {
            accumulators.iter_bytes_mut().for_each(|bytes| shard.write(bytes));
        }
    }
    Ok(())
}

/// Returns one point per combination of the sweeps' values, or exactly one if there are no sweeps. If `shards` is set,
/// the runs are read from it. `progress` receives the completed and the total number of steps.
pub fn evaluate(
    model: &Model,
    source: &EvaluationSource,
    options: &EvaluateOptions,
    mut shards: Option<&mut ShardReaders>,
    progress: ProgressCallback,
) -> Result<Vec<SweepPoint>> {
    let grid = sweep::build_grid(&options.sweeps)?;
    // Validate every point before filtering any.
    let mut total_step_count = 0u64;
    for values in &grid {
        let step_count = PointEvaluator::new(model, source, options, values)?.validate_and_count_steps()?;
        total_step_count = total_step_count.saturating_add(step_count);
    }
    let progress = ProgressCounter::new(total_step_count, progress);
    let mut group_offset = 0;
    let evaluate_point = |values: Vec<String>| {
        let evaluator = PointEvaluator::new(model, source, options, &values)?;
        let (plan, group_count) = (FilterPlan::new(&evaluator.model, evaluator.limit)?, evaluator.layout.group_count());
        let partition = plan.partition;
        let accumulators = match &mut shards {
            Some(shards) => {
                shards.verify_common_value(partition.approximated_node_count)?;
                evaluator.read_shard_accumulators(group_offset..group_offset + group_count, shards)?
            }
            None => evaluator.filter_groups(plan, &Vec::from_iter(0..group_count), &progress)?,
        };
        group_offset += group_count;
        Ok(SweepPoint { evaluation: evaluator.build_evaluation(partition, accumulators)?, values })
    };
    // Running inside the thread pool avoids a cross-thread handoff at every parallel step.
    rayon::scope(|_| grid.into_iter().map(evaluate_point).collect())
}
