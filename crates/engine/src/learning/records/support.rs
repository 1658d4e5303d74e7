//! The *support* of each parameter: its effective number of directly observed trials.
//!
//! Expected counts overstate the information in incomplete data. Each parameter's variance is therefore taken from the
//! inverse of the empirical information matrix, the sum over records of the outer product of the score. The support is
//! the number of direct trials that would give the same variance.

use nalgebra::DMatrix;
use petgraph::unionfind::UnionFind;
use rayon::prelude::*;

use super::component::ModelComponent;
use super::em::EmFit;
use super::free_parameters::FreeParameter;
use super::training_data::TrainingData;
use crate::adjacency::Adjacency;

/// If inverting all matrices costs more than one of this size, they are split into diagonal blocks.
const MAX_MATRIX_SIZE: usize = 1000;
const BLOCK_SIZE: usize = 250;
/// Scores are evaluated at least this far from 0, so that they are finite.
const BOUNDARY_MARGIN: f64 = 1e-7;
/// The information implied by a probability's bounded range, which keeps the matrix invertible.
const RIDGE: f64 = 1.0;

pub struct EffectiveSampleSizes {
    pub by_entry: Vec<f64>,
    /// See [`TrainingData::compute_max_success_counts`].
    pub max_success_counts: Option<Vec<f64>>,
    /// Whether the block-diagonal approximation was used.
    pub is_approximate: bool,
}

/// A row's free coordinates are all its entries except the largest, the reference, which absorbs their changes.
#[derive(Clone, Default)]
struct RowCoordinates {
    block_index: usize,
    block_offset: usize,
    reference_index: usize,
}

impl RowCoordinates {
    /// Each coordinate's index in the block and in the parameter vector.
    fn iter_indices(&self, row: &FreeParameter) -> impl Iterator<Item = (usize, usize)> + Clone {
        (self.block_offset..).zip(row.entry_range.clone().filter(|&entry| entry != self.reference_index))
    }
}

struct InformationMatrix<'a> {
    rows: &'a [FreeParameter],
    /// Indexed by parameter.
    row_by_entry: Vec<Option<u32>>,
    values: Vec<f64>,
    coordinates: Vec<RowCoordinates>,
    /// Only the lower triangles are filled.
    blocks: Vec<DMatrix<f64>>,
    is_block_approximation: bool,
}

pub fn compute_effective_sample_sizes(training_data: &TrainingData, fit: &EmFit) -> EffectiveSampleSizes {
    let rows = &training_data.plan.free_parameters.rows;
    let mut by_entry = vec![0.0; fit.values.len()];
    for row in rows {
        by_entry[row.entry_range.clone()].fill(fit.counts[row.entry_range.clone()].iter().sum());
    }
    if training_data.iter_components().next().is_none() {
        return EffectiveSampleSizes { by_entry, max_success_counts: None, is_approximate: false };
    }
    let mut information = InformationMatrix::new(training_data, &fit.values);
    information.add_records(training_data);
    let is_approximate = information.is_block_approximation;
    let inverses: Vec<_> = information.blocks.par_drain(..).map(|block| Some(block.cholesky()?.inverse())).collect();
    let observed = training_data.compute_observed_counts();
    for (row, coords) in rows.iter().zip(&information.coordinates) {
        let (entry_count, observed) = (row.entry_range.len(), observed[row.entry_range.clone()].iter().sum::<f64>());
        let inverse = inverses[coords.block_index].as_ref();
        let variances = coords.iter_indices(row).map(|(i, entry)| (entry, inverse.map(|inverse| inverse[(i, i)])));
        let (offset, size) = (coords.block_offset, entry_count - 1);
        let reference_variance = inverse.map(|inverse| inverse.view((offset, offset), (size, size)).sum());
        for (entry, variance) in variances.chain([(coords.reference_index, reference_variance)]) {
            let ridge = RIDGE * entry_count as f64 / (entry_count - 1) as f64;
            let precision = variance.map_or(0.0, |variance| (1.0 / variance - ridge).max(0.0));
            // Within one standard deviation of 0 or 1, the estimate is a poor guide to the variance of a trial.
            let deviation = precision.sqrt().recip().min(0.5);
            let probability = fit.values[entry].clamp(deviation, 1.0 - deviation);
            by_entry[entry] = (precision * probability * (1.0 - probability)).max(observed).min(by_entry[entry]);
        }
    }
    EffectiveSampleSizes { by_entry, max_success_counts: training_data.compute_max_success_counts(), is_approximate }
}

fn iter_component_rows(component: &ModelComponent, row_by_entry: &[Option<u32>]) -> impl Iterator<Item = u32> {
    component.parameter_indices.iter().filter_map(|&entry| row_by_entry[entry])
}

/// Partitions the rows into sets that share no component. The information matrix is block-diagonal in these sets.
fn group_connected_rows(training_data: &TrainingData, row_by_entry: &[Option<u32>]) -> Adjacency<u32> {
    let row_count = training_data.plan.free_parameters.rows.len();
    let mut sets = UnionFind::new(row_count);
    for (component, _) in training_data.iter_components() {
        let mut rows = iter_component_rows(component, row_by_entry);
        let Some(first) = rows.next() else { continue };
        rows.for_each(|row| _ = sets.union(first, row));
    }
    let labels = sets.into_labeling();
    Adjacency::from_pairs(row_count, || labels.iter().copied().zip(0..))
}

impl<'a> InformationMatrix<'a> {
    fn new(training_data: &'a TrainingData, values: &[f64]) -> Self {
        let rows = &training_data.plan.free_parameters.rows;
        let mut row_by_entry = vec![None; values.len()];
        rows.iter().zip(0..).for_each(|(row, index)| row_by_entry[row.entry_range.clone()].fill(Some(index)));
        let (mut values, mut coordinates) = (values.to_vec(), vec![RowCoordinates::default(); rows.len()]);
        let sets = group_connected_rows(training_data, &row_by_entry);
        let (mut sizes, mut is_block_approximation) = (Vec::new(), false);
        let size = |set: &[u32]| set.iter().map(|&row| rows[row as usize].entry_range.len() - 1).sum::<usize>();
        let cost = |size: usize| (size as f64).powi(3);
        let needs_blocks = sets.iter_lists().map(size).map(cost).sum::<f64>() > cost(MAX_MATRIX_SIZE);
        for (position, &index) in sets.iter_lists().flat_map(|set| set.iter().enumerate()) {
            let row = &rows[index as usize];
            let row_values = &mut values[row.entry_range.clone()];
            row_values.iter_mut().for_each(|value| *value = value.max(BOUNDARY_MARGIN));
            let total: f64 = row_values.iter().sum();
            row_values.iter_mut().for_each(|value| *value /= total);
            if position == 0 || needs_blocks && sizes[sizes.len() - 1] >= BLOCK_SIZE {
                is_block_approximation |= position > 0;
                sizes.push(0);
            }
            let largest = row.entry_range.clone().max_by(|&a, &b| values[a].total_cmp(&values[b]));
            let (reference_index, block_index) = (largest.expect("a row is not empty"), sizes.len() - 1);
            coordinates[index as usize] =
                RowCoordinates { block_index, block_offset: sizes[block_index], reference_index };
            sizes[block_index] += row.entry_range.len() - 1;
        }
        let mut blocks: Vec<_> = sizes.iter().map(|&size| DMatrix::zeros(size, size)).collect();
        let curvature = |entry: usize| RIDGE + training_data.direct_counts[entry] / values[entry].powi(2);
        let counts = training_data.compute_expected_counts(&values).1;
        let derivative = |entry: usize| counts[entry] / values[entry];
        for (row, coords) in rows.iter().zip(&coordinates) {
            let (block, reference) = (&mut blocks[coords.block_index], coords.reference_index);
            let (offset, size) = (coords.block_offset, row.entry_range.len() - 1);
            block.view_mut((offset, offset), (size, size)).fill(curvature(reference));
            for (i, entry) in coords.iter_indices(row) {
                // An entry with no count is on the boundary, where its standard error is the inverse of the gradient.
                let gradient =
                    if counts[entry] < 0.5 { (derivative(reference) - derivative(entry)).max(0.0) } else { 0.0 };
                block[(i, i)] += curvature(entry) + gradient.powi(2);
            }
        }
        Self { rows, row_by_entry, values, coordinates, blocks, is_block_approximation }
    }

    fn add_records(&mut self, training_data: &TrainingData) {
        let truncated_counts = training_data.compute_truncated_counts(&self.values).map(|(_, counts)| counts);
        let (mut counts, mut score) = (vec![0.0; self.values.len()], Vec::new());
        for (component, patterns) in training_data.iter_components() {
            let mut row_indices: Vec<_> = iter_component_rows(component, &self.row_by_entry).collect();
            row_indices.sort_unstable();
            row_indices.dedup();
            let (values, mut weights) = (component.gather_values(&self.values), patterns.weights.iter());
            component.score_each_record(&values, &training_data.plan.selection, &patterns.cells, |_, local_counts| {
                let Some(&weight) = weights.next().filter(|&&weight| weight > 0.0) else { return };
                for &entry in &component.parameter_indices {
                    counts[entry] = truncated_counts.as_ref().map_or(0.0, |truncated| truncated[entry]);
                }
                component.scatter_counts(local_counts, &mut counts);
                score.clear();
                for &row in &row_indices {
                    self.append_row_score(row as usize, &counts, &mut score);
                }
                self.add_outer_product(&score, weight);
            });
        }
    }

    /// Appends one record's score for the coordinates of a row, as `(block, index in block, derivative)`.
    fn append_row_score(&self, row: usize, counts: &[f64], score: &mut Vec<(usize, usize, f64)>) {
        let (coords, row) = (&self.coordinates[row], &self.rows[row]);
        if counts[row.entry_range.clone()].iter().all(|&row_count| row_count == 0.0) {
            return;
        }
        let derivative = |entry: usize| counts[entry] / self.values[entry];
        let reference = derivative(coords.reference_index);
        let derivatives =
            coords.iter_indices(row).map(|(i, entry)| (coords.block_index, i, derivative(entry) - reference));
        score.extend(derivatives.filter(|&(_, _, slope)| slope.abs() > 1e-6));
    }

    fn add_outer_product(&mut self, score: &[(usize, usize, f64)], weight: f64) {
        for block_scores in score.chunk_by(|a, b| a.0 == b.0) {
            let block = &mut self.blocks[block_scores[0].0];
            let size = block.nrows();
            for (index, &(_, column, derivative)) in block_scores.iter().enumerate() {
                let (column, scale) = (&mut block.as_mut_slice()[column * size..][..size], weight * derivative);
                block_scores[index..].iter().for_each(|&(_, i, other)| column[i] += scale * other);
            }
        }
    }
}
