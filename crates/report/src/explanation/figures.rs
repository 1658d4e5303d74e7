//! The figures of an explanation: the route, the smoothed probability and the evidence.

use std::f64::consts::LN_10;
use std::ops::RangeInclusive;

use bagwatch_engine::explanation::{CompromiseOrigin, Explanation, Influence, InfluenceKind};
use bagwatch_engine::model::Model;

use super::origin::format_origin_share;
use crate::graph::{GraphView, NodeAnnotation, Subgraph};
use crate::markup::truncate_middle;
use crate::plot::{Axis, ChartRow, LineChart, RowChart, Series};
use crate::timeline::TimeScale;
use crate::{Figure, timeline};

/// Only the last hops of a longer route are drawn.
const MAX_HOPS: usize = 12;
/// The minimum probability at which an alternative origin of a hop is drawn.
const MIN_ORIGIN_PROBABILITY: f64 = 0.05;
/// The number of downsampling buckets: about one for every two pixels.
const BUCKET_COUNT: usize = 450;

/// `None` if no route is known.
pub fn draw_route(model: &Model, scale: TimeScale, explanation: &Explanation) -> Option<Figure> {
    let hops = &explanation.route[explanation.route.len().saturating_sub(MAX_HOPS)..];
    let single_frame = |text| vec![NodeAnnotation { text, probability: None }];
    let (mut nodes, mut annotations) = (Vec::new(), Vec::new());
    for hop in hops {
        if !nodes.contains(&hop.node) {
            nodes.push(hop.node);
            let entry_time =
                hop.entry_interval.map(|interval| timeline::format_step_start(scale, interval.most_likely));
            annotations.push(single_frame(entry_time.unwrap_or_else(|| scale.describe_start())));
        }
    }
    for (to, &(origin, probability)) in
        hops.iter().flat_map(|hop| hop.origins.iter().take(3).map(|origin| (hop.node, origin)))
    {
        if let CompromiseOrigin::Node { node, .. } = origin
            && probability >= MIN_ORIGIN_PROBABILITY
            && !nodes.contains(&node)
        {
            nodes.push(node);
            annotations.push(single_frame(format!("source: {}", format_origin_share(model, scale, to, probability))));
        }
    }
    let arrows: Vec<_> = hops.windows(2).map(|pair| (pair[0].node, pair[1].node)).collect();
    let mut caption = String::from(
        "The likeliest route if the node was compromised, with the likeliest moment of each break-in. \
         A node off the route shows the probability that it was a source instead, or as well.",
    );
    if hops.len() < explanation.route.len() {
        caption += &format!(" Cut to the last {MAX_HOPS} of {} hops.", explanation.route.len());
    }
    let subgraph = Subgraph::from_nodes(model, nodes, &arrows);
    let graph = GraphView { model, subgraph, annotations, frame_labels: Vec::new() };
    (!hops.is_empty()).then(|| graph.render_figure("Route", &caption))
}

pub fn plot_smoothed(scale: TimeScale, explanation: &Explanation) -> Figure {
    plot_curves("Probability in hindsight", scale, explanation, 1..=explanation.smoothed.len() as u64)
}

/// Plots the steps around the compromise transition. `None` if [`plot_smoothed`] already resolves them.
pub fn plot_compromise_detail(scale: TimeScale, explanation: &Explanation) -> Option<Figure> {
    let (interval, step_count) = (explanation.route.last()?.entry_interval?, explanation.smoothed.len() as u64);
    let margin = (interval.latest - interval.earliest).max(8);
    let step_range = interval.earliest.saturating_sub(margin).max(1)..=(interval.latest + margin).min(step_count);
    (5 * (step_range.end() - step_range.start()) < step_count)
        .then(|| plot_curves("Around the break-in", scale, explanation, step_range))
}

fn plot_curves(title: &str, scale: TimeScale, explanation: &Explanation, step_range: RangeInclusive<u64>) -> Figure {
    let (step_offset, last) = (step_range.start() - 1, *step_range.end());
    let smoothed = &explanation.smoothed[step_offset as usize..last as usize];
    let curve = |series_index: usize| {
        let points = downsample(&smoothed.iter().map(|pair| pair[series_index]).collect::<Vec<_>>());
        points.into_iter().map(|(step, probability)| (step_offset as f64 + step, probability))
    };
    let y_axis = Axis::new("Probability").with_percent_labels().with_range(0.0, 1.0);
    let mut chart = LineChart::new(timeline::build_axis(scale, step_offset..=last), y_axis)
        .with_series(Series::new_line("Broken into in that step", curve(1)))
        .with_series(Series::new_line("Compromised", curve(0)));
    if let Some(step) = explanation.route.last().and_then(|hop| Some(hop.entry_interval?.most_likely)) {
        let name = format!("Likeliest break-in: {}", timeline::format_step_range(scale, step..=step));
        chart = chart.with_vertical_line(step as f64, name);
    }
    let mut caption = String::from("Each step is judged on all the evidence, later evidence included.");
    if smoothed.len() > 2 * BUCKET_COUNT {
        caption += " The curves are thinned, keeping their peaks and troughs.";
    }
    chart.render_figure(title, &caption)
}

/// The minimum and maximum of each bucket, as `(step, value)` with steps counted from 1.
fn downsample(values: &[f64]) -> Vec<(f64, f64)> {
    let size = values.len().div_ceil(BUCKET_COUNT).max(1);
    let extremes = |start: usize| {
        let bucket = start..values.len().min(start + size);
        let order = |a: &usize, b: &usize| values[*a].total_cmp(&values[*b]);
        [bucket.clone().min_by(order), bucket.max_by(order)]
    };
    let mut indices: Vec<_> = (0..values.len()).step_by(size).flat_map(extremes).flatten().collect();
    indices.sort_unstable();
    indices.dedup();
    indices.into_iter().map(|index| (index as f64 + 1.0, values[index])).collect()
}

/// `None` if no evidence changed the node's probability.
pub fn plot_influences(model: &Model, scale: TimeScale, influences: &[Influence]) -> Option<Figure> {
    let exponents =
        influences.iter().map(|influence| influence.log_odds_change / LN_10).filter(|exponent| exponent.is_finite());
    let max_exponent = exponents.fold(1.0, |max_exponent: f64, exponent| max_exponent.max(exponent.abs())).ceil();
    let row = |influence: &Influence| {
        let description = match influence.kind {
            InfluenceKind::Alerts => "alerts",
            InfluenceKind::Confirmed => "confirmed",
            InfluenceKind::Clear => "clear",
            InfluenceKind::Quiet => "quiet",
            InfluenceKind::Reimage => "reimaged",
        };
        let node = truncate_middle(&model.node(influence.node).id, 22);
        let from = timeline::format_step_start(scale, *influence.steps.start());
        let group = if influence.log_odds_change > 0.0 { "Points to compromise" } else { "Points to clean" };
        let exponent = (influence.log_odds_change / LN_10).clamp(-max_exponent, max_exponent);
        ChartRow::bar(format!("{node}: {description}, {from}"), exponent).with_group(group)
    };
    let format_tick = |exponent: i32| match (if exponent < 0 { '÷' } else { '×' }, exponent.unsigned_abs()) {
        (sign, size @ ..5) => format!("{sign}{}", 10u32.pow(size)),
        (sign, size) => format!("{sign}1e{size}"),
    };
    let tick_interval = (max_exponent / 4.0).ceil() as i32;
    let exponents =
        (-4..=4).map(|index| index * tick_interval).filter(|exponent| f64::from(exponent.abs()) <= max_exponent);
    let axis = Axis::new("Effect on the odds of compromise").with_range(-max_exponent, max_exponent);
    let chart =
        RowChart::new(axis.with_ticks(exponents.map(|exponent| (exponent.into(), format_tick(exponent)))), "Evidence")
            .with_legend(["Points to clean", "Points to compromise"])
            .with_rows(influences.iter().map(row));
    let caption = "Each bar compares the odds with and without one interval of evidence, named by its start. \
                   Evidence that settles the matter reaches the edge.";
    (!influences.is_empty()).then(|| chart.render_figure("What moved it most", caption))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn downsampling_keeps_isolated_extremes() {
        let mut values = vec![0.5; 100_000];
        (values[777], values[778]) = (1.0, 0.0);
        let downsampled = downsample(&values);
        assert!(downsampled.len() <= 2 * BUCKET_COUNT);
        assert!(downsampled.contains(&(778.0, 1.0)) && downsampled.contains(&(779.0, 0.0)));
    }
}
