//! The weighted estimator: record weights decay with the Mahalanobis distance from the mean record.

use nalgebra::DMatrix;

use super::error::LearnError;
use super::patterns::RecordPatterns;
use super::plan::LearningPlan;
use super::training_data::TrainingData;
use crate::model::Model;
use crate::records::MISSING_STATE;

/// The covariance matrix takes quadratic memory and cubic time in the total state count.
const MAX_STATES: usize = 1500;
const BLOCK_SIZE: usize = 2048;

pub fn check_state_count(model: &Model) -> Result<(), LearnError> {
    let states = model.compute_state_offsets()[model.nodes.len()];
    if states > MAX_STATES { Err(LearnError::TooManyTotalStates { states, limit: MAX_STATES }) } else { Ok(()) }
}

/// The squared Mahalanobis distance of each pattern, with one-hot states and mean imputation of missing cells.
pub fn compute_squared_distances(model: &Model, records: &RecordPatterns) -> Vec<f64> {
    let state_offsets = model.compute_state_offsets();
    let state_count = state_offsets[model.nodes.len()];
    let mut mean = vec![0.0; state_count];
    for (record, weight) in records.iter() {
        let observed_cells = record.iter().zip(&state_offsets).filter(|&(&cell, _)| cell != MISSING_STATE);
        observed_cells.for_each(|(&cell, start)| mean[start + usize::from(cell)] += weight);
    }
    for bounds in state_offsets.windows(2) {
        let total = mean[bounds[0]..bounds[1]].iter().sum::<f64>().max(1.0);
        mean[bounds[0]..bounds[1]].iter_mut().for_each(|frequency| *frequency /= total);
    }
    // One column per record.
    let centre_records = |cells: &[u16]| {
        let mut columns = DMatrix::<f64>::zeros(state_count, cells.len() / records.width);
        for (column, record) in columns.as_mut_slice().chunks_mut(state_count).zip(cells.chunks(records.width)) {
            let cells = record.iter().zip(state_offsets.windows(2));
            for (&cell, bounds) in cells.filter(|&(&cell, _)| cell != MISSING_STATE) {
                (bounds[0]..bounds[1]).for_each(|state| column[state] = -mean[state]);
                column[bounds[0] + usize::from(cell)] += 1.0;
            }
        }
        columns
    };
    let blocks = || records.cells.chunks(BLOCK_SIZE * records.width).map(centre_records);
    let degrees_of_freedom = (records.weights.iter().sum::<f64>() - 1.0).max(1.0);
    let mut covariance = DMatrix::<f64>::zeros(state_count, state_count);
    for (mut columns, weights) in blocks().zip(records.weights.chunks(BLOCK_SIZE)) {
        columns.column_iter_mut().zip(weights).for_each(|(mut column, weight)| column *= weight.sqrt());
        covariance.gemm(1.0 / degrees_of_freedom, &columns, &columns.transpose(), 1.0);
    }
    // The covariance is singular, so directions with no variance are dropped (a pseudo-inverse).
    let eigen = covariance.symmetric_eigen();
    let (min_eigenvalue, mut whitening) = (1e-11 * eigen.eigenvalues.max(), eigen.eigenvectors.transpose());
    for (mut direction, &variance) in whitening.row_iter_mut().zip(&eigen.eigenvalues) {
        direction *= if variance > min_eigenvalue { variance.sqrt().recip() } else { 0.0 };
    }
    let compute_squared_norms = |columns: DMatrix<f64>| {
        (&whitening * columns).column_iter().map(|column| column.norm_squared()).collect::<Vec<_>>()
    };
    blocks().flat_map(compute_squared_norms).collect()
}

/// The training data with each record weighted by `exp(-eta * d^2)`.
///
/// A common factor such as `1 / sd(d)` changes no estimate, so the weights are scaled to sum to the effective
/// sample size, as the intervals require.
pub fn reweight_records<'a>(
    plan: &'a LearningPlan,
    records: &RecordPatterns,
    eta: f64,
) -> Result<TrainingData<'a>, LearnError> {
    let distances = compute_squared_distances(&plan.free_parameters.folded_model, records);
    let min_distance = distances.iter().copied().fold(f64::INFINITY, f64::min);
    let weights: Vec<f64> = distances.iter().map(|distance| (-eta * (distance - min_distance)).exp()).collect();
    let moment = |power| weights.iter().zip(&records.weights).map(|(w, count)| count * w.powi(power)).sum::<f64>();
    let scale = moment(1) / moment(2);
    TrainingData::from_patterns(plan, records, |index| scale * weights[index])
}
