//! Varadhan and Roland's squared extrapolation (SQUAREM), which accelerates expectation-maximisation.

/// Extrapolates from three successive iterates of each parameter. Returns the new parameters and the step length,
/// which is between 1 (the third iterate itself) and `max_step`.
pub(super) fn extrapolate_parameters(points: impl Iterator<Item = [f64; 3]> + Clone, max_step: f64) -> (Vec<f64>, f64) {
    // As in the paper, `r` is the first difference and `v` the second.
    let differences = points.map(|[first, second, third]| (first, second - first, third - 2.0 * second + first));
    let add_squares = |(r_sum, v_sum), (_, r, v): (f64, f64, f64)| (r_sum + r * r, v_sum + v * v);
    let (r_squared_norm, v_squared_norm) = differences.clone().fold((0.0, f64::MIN_POSITIVE), add_squares);
    let length = f64::sqrt(r_squared_norm / v_squared_norm).clamp(1.0, max_step);
    (differences.map(|(first, r, v)| first + 2.0 * length * r + length * length * v).collect(), length)
}
