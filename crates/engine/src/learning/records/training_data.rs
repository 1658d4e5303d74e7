//! Records reduced to sufficient statistics: direct counts for full tables, and distinct patterns per component.

use rayon::prelude::*;

use super::component::{ModelComponent, ScoringMethod};
use super::error::{LearnError, RecordError};
use super::expectation::{mark_unselected, matches_selection};
use super::patterns::RecordPatterns;
use super::plan::{FAMILIES_PER_TASK, LearningPlan};
use crate::records::MISSING_STATE;

/// The classification of a record, in ascending order of severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RecordStatus {
    Used,
    /// Used, although it has probability 0 under the initial parameters.
    Contradicting,
    /// Excluded: it has probability 0 for any parameter values.
    Impossible,
    /// Excluded: it does not satisfy the selection.
    Unselected,
}

pub struct TrainingData<'a> {
    pub plan: &'a LearningPlan,
    /// Indexed by parameter: the counts of full tables in complete records.
    pub direct_counts: Vec<f64>,
    /// Indexed by component.
    patterns: Vec<RecordPatterns>,
    statuses: Vec<Vec<RecordStatus>>,
    /// The total weight of the used records.
    pub total_weight: f64,
}

impl<'a> TrainingData<'a> {
    pub fn new(plan: &'a LearningPlan) -> Self {
        let patterns: Vec<_> = plan.iter_component_widths().map(RecordPatterns::new).collect();
        let direct_counts = vec![0.0; plan.free_parameters.initial_values.len()];
        let statuses = vec![Vec::new(); patterns.len()];
        Self { plan, direct_counts, patterns, statuses, total_weight: 0.0 }
    }

    /// Loads `records`, multiplying the weight of each pattern by `factor(pattern index)`.
    pub fn from_patterns(
        plan: &'a LearningPlan,
        records: &RecordPatterns,
        factor: impl Fn(usize) -> f64,
    ) -> Result<Self, LearnError> {
        const BLOCK_SIZE: usize = 2048;
        let mut training_data = Self::new(plan);
        for (cells, start) in records.cells.chunks(BLOCK_SIZE * records.width).zip((0..).step_by(BLOCK_SIZE)) {
            training_data.add_records(cells, |index| factor(start + index) * records.weights[start + index])?;
        }
        Ok(training_data)
    }

    /// Adds a block of records, each with `weight(record index)`, and returns their statuses.
    pub fn add_records(
        &mut self,
        states: &[u16],
        weight: impl Fn(usize) -> f64,
    ) -> Result<Vec<RecordStatus>, RecordError> {
        let (plan, mut matches) = (self.plan, Vec::new());
        plan.split_records(states, |record_index, component, cells| {
            let pattern_index = self.patterns[component].find_or_insert(cells);
            matches.push([record_index, component, pattern_index].map(|index| index as u32));
        })?;
        self.classify_new_patterns();

        let matches = || matches.iter().map(|indices| indices.map(|index| index as usize));
        let records = states.chunks(plan.free_parameters.folded_model.nodes.len());
        let mut statuses = vec![RecordStatus::Used; records.len()];
        for [record_index, component, pattern_index] in matches() {
            statuses[record_index] = statuses[record_index].max(self.statuses[component][pattern_index]);
        }
        let (mut weights, mut entries) = (vec![0.0; records.len()], Vec::new());
        for (record_index, (record, status)) in records.zip(&mut statuses).enumerate() {
            if *status >= RecordStatus::Impossible {
                continue;
            }
            let weight = weight(record_index);
            (weights[record_index], self.total_weight) = (weight, self.total_weight + weight);
            if plan.is_record_separable(record) {
                entries.clear();
                entries.extend(plan.tables.iter().map(|table| table.compute_entry_index(record)));
                entries.iter().for_each(|&entry_index| self.direct_counts[entry_index] += weight);
                if entries.iter().any(|&entry_index| plan.free_parameters.initial_values[entry_index] == 0.0) {
                    *status = RecordStatus::Contradicting;
                }
            }
        }
        matches().for_each(|[record_index, component, pattern_index]| {
            self.patterns[component].weights[pattern_index] += weights[record_index]
        });
        Ok(statuses)
    }

    fn classify_new_patterns(&mut self) {
        let LearningPlan { free_parameters, selection, .. } = self.plan;
        for (index, (patterns, statuses)) in self.patterns.iter().zip(&mut self.statuses).enumerate() {
            let new_cells = &patterns.cells[statuses.len() * patterns.width..];
            if new_cells.is_empty() {
                continue;
            }
            let component = self.plan.get_component(index);
            let check = |values| component.compute_possibility_flags(values, selection, new_cells);
            let is_possible_initially = check(&free_parameters.initial_values);
            let recheck =
                is_possible_initially.contains(&false).then(|| check(&free_parameters.positive_initial_values));
            let is_possible = recheck.as_ref().unwrap_or(&is_possible_initially);
            statuses.extend(new_cells.chunks(patterns.width).enumerate().map(|(pattern_index, record)| {
                let may_match_selection = || selection.iter().any(|item| record[item.node as usize] == MISSING_STATE);
                match (is_possible_initially[pattern_index], is_possible[pattern_index]) {
                    _ if !matches_selection(selection, record) && !may_match_selection() => RecordStatus::Unselected,
                    (true, _) => RecordStatus::Used,
                    (false, true) => RecordStatus::Contradicting,
                    (false, false) => RecordStatus::Impossible,
                }
            }));
        }
    }

    /// The components that have records, each with its patterns.
    pub fn iter_components(&self) -> impl Iterator<Item = (&ModelComponent, &RecordPatterns)> {
        let used = self.patterns.iter().enumerate().filter(|(_, patterns)| !patterns.weights.is_empty());
        used.map(|(index, patterns)| (self.plan.get_component(index), patterns))
    }

    /// Indexed by parameter: the counts of full tables whose node and parents were all observed without noise.
    pub fn compute_observed_counts(&self) -> Vec<f64> {
        let mut counts = self.direct_counts.clone();
        let Some(patterns) = self.patterns.last().filter(|_| self.plan.is_separable) else { return counts };
        for (record, weight) in patterns.iter() {
            let observed_tables = self.plan.tables.iter().filter(|table| table.is_observed(record));
            observed_tables.for_each(|table| counts[table.compute_entry_index(record)] += weight);
        }
        counts
    }

    /// Indexed by parameter: the counts of OR and AND nodes if every attempt not known to have failed had succeeded.
    /// `None` unless every record factorises over families.
    pub fn compute_max_success_counts(&self) -> Option<Vec<f64>> {
        let mut counts = vec![0.0; self.direct_counts.len()];
        for (index, patterns) in self.patterns.iter().enumerate().filter(|(_, used)| !used.weights.is_empty()) {
            let family = self.plan.get_family(index)?;
            let ScoringMethod::Gates(gates) = &family.method else { continue };
            let mut local_counts = vec![0.0; family.parameter_indices.len()];
            for (record, weight) in patterns.iter() {
                gates.add_max_success_counts(record, weight, &mut local_counts);
            }
            family.scatter_counts(&local_counts, &mut counts);
        }
        Some(counts)
    }

    /// The log-likelihood of `values`, and the expected counts under them.
    ///
    /// Records that the selection discarded are treated as missing data, so their expected counts are included.
    pub fn compute_expected_counts(&self, values: &[f64]) -> (f64, Vec<f64>) {
        let mut counts = self.direct_counts.clone();
        let mut log_likelihood = compute_log_product(values, &counts);
        let components: Vec<_> = self.iter_components().collect();
        let expected: Vec<_> = (components.par_iter().with_min_len(FAMILIES_PER_TASK))
            .map(|(component, patterns)| component.compute_local_counts(values, &self.plan.selection, patterns))
            .collect();
        for ((component, _), (log, local_counts)) in components.iter().zip(&expected) {
            log_likelihood += log;
            component.scatter_counts(local_counts, &mut counts);
        }
        if let Some((selection_probability, truncated_counts)) = self.compute_truncated_counts(values) {
            let conditional = log_likelihood - self.total_weight * selection_probability.ln();
            log_likelihood = if selection_probability > 0.0 { conditional } else { f64::NEG_INFINITY };
            for (count, truncated) in counts.iter_mut().zip(truncated_counts) {
                *count = (*count + self.total_weight * truncated).max(0.0);
            }
        }
        (log_likelihood, counts)
    }

    /// The probability that a record is selected, and the expected counts of discarded records per selected record.
    /// `None` if there is no selection.
    pub fn compute_truncated_counts(&self, values: &[f64]) -> Option<(f64, Vec<f64>)> {
        self.plan.selection.first()?;
        let (component, _) = self.iter_components().next()?;
        let (mut record, mut counts) = (vec![MISSING_STATE; component.nodes.len()], vec![0.0; values.len()]);
        mark_unselected(&self.plan.selection, &mut record);
        let log_discarded = component.add_expected_counts(values, &RecordPatterns::from_record(&record), &mut counts);
        let selection_probability = -log_discarded.exp_m1();
        counts.iter_mut().for_each(|count| *count *= log_discarded.exp() / selection_probability);
        Some((selection_probability, counts))
    }
}

/// The sum of `count * ln(value)` over the positive counts.
pub fn compute_log_product(values: &[f64], counts: &[f64]) -> f64 {
    counts.iter().zip(values).filter(|&(&count, _)| count > 0.0).map(|(count, value)| count * value.ln()).sum()
}
