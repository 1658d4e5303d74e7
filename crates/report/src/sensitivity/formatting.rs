//! What the static study and the study of detection share.

use bagwatch_engine::sensitivity::{SummaryStatistics, TrialSettings};
use bagwatch_formats::tabular::Cell;

use crate::Page;
use crate::formatting::{format_number, format_posterior};

/// The row limit of a ranked chart.
pub const MAX_CHART_ROWS: usize = 30;
pub const STATISTICS_COLUMNS: [&str; 5] = ["mean", "sd", "p05", "p50", "p95"];

pub fn build_statistics_cells(SummaryStatistics { mean, sd, p05, p50, p95 }: SummaryStatistics) -> [Cell<'static>; 5] {
    [mean, sd, p05, p50, p95].map(Cell::Number)
}

pub fn add_trial_settings(page: &mut Page, settings: &TrialSettings, trial_count: u64) {
    let noises = Vec::from_iter(settings.noises.iter().map(|noise| noise.name()));
    page.add_setting("Noise", noises.join(", ")).add_setting("Scale", settings.scale);
    page.add_setting("Trials in each study", trial_count).add_setting("Seed", settings.seed);
}

/// A small probability keeps three significant digits, so that its changes are visible.
pub fn format_probability(probability: f64) -> String {
    if (1e-4..0.1).contains(&probability) {
        format_number(100.0 * probability) + "%"
    } else {
        format_posterior(probability)
    }
}

/// From the 5th percentile to the 95th.
pub fn format_interval(statistics: SummaryStatistics) -> String {
    format!("{} to {}", format_probability(statistics.p05), format_probability(statistics.p95))
}
