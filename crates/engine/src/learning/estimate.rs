//! A parameter estimate and its credible interval.

use serde::Serialize;
use statrs::function::beta::{beta_reg, ln_beta};
use statrs::function::erf::erf_inv;
use statrs::function::logistic::logistic;

/// The posterior mass of a credible interval.
pub const CREDIBILITY: f64 = 0.95;

/// One learned parameter.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// Its display name, such as `web->db` or `external of web`.
    pub name: String,
    /// Its value before learning.
    pub start: f64,
    /// Its fitted value.
    pub estimate: f64,
    /// The effective number of directly observed trials.
    pub support: f64,
    /// The lower bound of the credible interval.
    pub low: f64,
    /// The upper bound of the credible interval.
    pub high: f64,
    /// False if the data has almost no information about this parameter on its own.
    #[serde(rename = "identified")]
    pub is_identified: bool,
}

/// The equal-tailed credible interval of a Beta distribution. Both shape parameters must be positive.
pub fn compute_beta_interval(successes: f64, failures: f64) -> [f64; 2] {
    [compute_lower_log_odds(successes, failures), -compute_lower_log_odds(failures, successes)].map(logistic)
}

/// The log-odds of the lower bound. The `statrs` inverse CDF may not terminate on very unequal shapes.
fn compute_lower_log_odds(a: f64, b: f64) -> f64 {
    let mut log_odds = (a / b).ln();
    if a.min(b) > 1000.0 {
        // The `statrs` continued fraction is truncated at these sizes, and the log-odds are almost normal.
        return log_odds - erf_inv(CREDIBILITY) * (2.0 / a + 2.0 / b).sqrt();
    }
    // The log-CDF is concave in the log-odds, so Newton's method converges.
    let log_scale = ln_beta(a, b);
    for _ in 0..30 {
        let (x, complement) = (logistic(log_odds), logistic(-log_odds));
        let (tail, density) = (beta_reg(a, b, x), (a * x.ln() + b * complement.ln() - log_scale).exp());
        let step = (2.0 * tail / (1.0 - CREDIBILITY)).ln() * tail / density;
        if !step.is_finite() || step.abs() < 1e-7 {
            break;
        }
        log_odds -= step;
    }
    log_odds
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn intervals_match_closed_forms_at_any_size() {
        for failures in [1.0, 30.0, 1e4, 1e8] {
            let expected = [0.975f64, 0.025].map(|tail| -(tail.ln() / failures).exp_m1() * failures);
            assert_close(
                &compute_beta_interval(1.0, failures).map(|bound| bound * failures),
                &expected,
                1e-4,
                failures,
            );
        }
        assert_close(&compute_beta_interval(0.5, 0.5), &[0.00154133, 0.99845867], 1e-7, "arcsine");
        assert_close(&compute_beta_interval(0.01, 1.0), &[0.0, 0.975f64.powi(100)], 1e-6, "a shape near 0");
        assert_close(
            &compute_beta_interval(3000.0, 1000.001),
            &compute_beta_interval(3000.0, 999.999),
            2e-4,
            "continuity at the normal approximation",
        );
    }
}
