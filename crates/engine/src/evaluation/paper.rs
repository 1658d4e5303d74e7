//! The experiments of Kazeminajafabadi, Ghoreishi and Imani, as sweeps.

use super::{Breakdown, Metric, Sweep};

/// One experiment of the paper.
pub struct PaperFigure {
    /// The figure's number in the paper.
    pub number: u8,
    /// A description of the plot, in lower case.
    pub title: &'static str,
    /// The plotted metrics.
    pub metrics: &'static [Metric],
    /// The horizontal axis. If `None`, it is the values of the first sweep.
    pub breakdown: Option<Breakdown>,
    /// A sweep with one value fixes its parameter.
    pub sweeps: Vec<Sweep>,
}

/// The experiments of figures 2 to 6.
pub fn build_paper_figures() -> [PaperFigure; 5] {
    let build_figure = |number, title, breakdown, sweeps: &str| PaperFigure {
        number,
        title,
        metrics: &[Metric::ErrorRate],
        breakdown,
        sweeps: sweeps.split(' ').map(|sweep| sweep.parse().expect("each has a name and values")).collect(),
    };
    let (by_step, by_node) = (Some(Breakdown::Step), Some(Breakdown::Node));
    let figure_4_sweeps = "reimage=0,1,2 inspect=2 miss=0.2 reimage_failure=0.2";
    let figure_5_sweeps = "reimage_failure=0,0.25,0.5,0.75,1 reimage_only=all,and,or inspect=2 reimage=1 miss=0.2";
    let figure_6_sweeps = "miss=0,0.25,0.5,0.75,1 inspect=2,4,6,8 reimage=1 reimage_failure=0.4";
    [
        build_figure(2, "error rate by step", by_step, "reimage=2,0 inspect=2,4,6,8 miss=0.2 reimage_failure=0.2"),
        build_figure(3, "error rate by node", by_node, "inspect=2,4,6,8 reimage=2 miss=0.2 reimage_failure=0.2"),
        PaperFigure {
            metrics: &[Metric::CompromisedRate, Metric::DetectedRate],
            ..build_figure(4, "true and detected compromise by node", by_node, figure_4_sweeps)
        },
        build_figure(5, "error rate by how often reimaging fails", None, figure_5_sweeps),
        build_figure(6, "error rate by how often the sensor misses", None, figure_6_sweeps),
    ]
}
