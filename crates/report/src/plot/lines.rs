//! Curves and scattered points over two numeric axes.

use plotters::element::DashedPathElement;
use plotters::prelude::*;

use super::axis::Axis;
use super::frame::{Chart, ChartFrame, DrawResult, ReferenceLine, SERIES_COLOUR_COUNT, get_placeholder_colour};
use super::legend::{LegendEntry, Symbol};
use crate::Figure;

/// A line with more points has no markers, because they would hide it.
const MAX_MARKER_POINTS: usize = 30;

/// A named sequence of `(x, y)` points.
pub struct Series {
    name: String,
    points: Vec<(f64, f64)>,
    band: Vec<(f64, f64, f64)>,
    is_connected: bool,
    is_dashed: bool,
    colour: Option<usize>,
}

impl Series {
    /// Creates a series of connected points. It has no legend entry if `name` is empty.
    pub fn new_line(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points = points.into_iter().collect();
        Self { name: name.into(), points, band: Vec::new(), is_connected: true, is_dashed: false, colour: None }
    }

    /// Creates a series of unconnected markers.
    pub fn new_scatter(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { is_connected: false, ..Self::new_line(name, points) }
    }

    /// Adds `(x, low, high)` intervals: a shaded band on a line, or error bars on a scatter series.
    pub fn with_band(self, band: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        Self { band: band.into_iter().collect(), ..self }
    }

    /// Draws the line dashed.
    pub fn with_dashes(self) -> Self {
        Self { is_dashed: true, ..self }
    }

    /// Sets the palette index, which defaults to the index of the series in its chart.
    pub fn with_colour(self, index: usize) -> Self {
        Self { colour: Some(index), ..self }
    }

    fn has_markers(&self) -> bool {
        !self.is_connected || self.points.len() == 1 || (!self.is_dashed && self.points.len() <= MAX_MARKER_POINTS)
    }

    fn build_legend_entry(&self, index: usize) -> LegendEntry {
        let (colour, has_marker) = (index % SERIES_COLOUR_COUNT, self.has_markers());
        let symbol = Symbol::Series { colour, has_line: self.is_connected, is_dashed: self.is_dashed, has_marker };
        LegendEntry::new(&self.name, symbol)
    }

    fn draw(&self, chart: &mut Chart, index: usize) -> DrawResult {
        let (colour, area) = (get_placeholder_colour(index), chart.plotting_area());
        if !self.is_connected {
            for &(x, low, high) in &self.band {
                area.draw(&PathElement::new([(x, low), (x, high)], colour))?;
            }
        } else if !self.band.is_empty() {
            let lows = self.band.iter().map(|&(x, low, _)| (x, low));
            let highs = self.band.iter().rev().map(|&(x, _, high)| (x, high));
            area.draw(&Polygon::new(lows.chain(highs).collect::<Vec<_>>(), colour.mix(0.2)))?;
        }
        if self.is_connected && self.is_dashed {
            area.draw(&DashedPathElement::new(self.points.clone(), 6, 4, colour.stroke_width(2)))?;
        } else if self.is_connected {
            area.draw(&PathElement::new(self.points.clone(), colour.stroke_width(2)))?;
        }
        for &point in self.points.iter().filter(|_| self.has_markers()) {
            area.draw(&Circle::new(point, 3, colour.filled()))?;
        }
        Ok(())
    }
}

/// A chart of line and scatter series.
pub struct LineChart {
    x: Axis,
    y: Axis,
    series: Vec<Series>,
    reference_lines: Vec<ReferenceLine>,
}

impl LineChart {
    /// Creates a chart without series.
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, series: Vec::new(), reference_lines: Vec::new() }
    }

    /// Adds `series`, without the points that the axes cannot plot.
    pub fn with_series(mut self, mut series: Series) -> Self {
        series.points.retain(|&(x, y)| self.x.can_plot(x) && self.y.can_plot(y));
        series.band.retain(|&(x, low, high)| self.x.can_plot(x) && low.is_finite() && self.y.can_plot(high));
        series.colour.get_or_insert(self.series.len());
        self.series.push(series);
        self
    }

    /// Adds a vertical reference line with a legend entry.
    pub fn with_vertical_line(mut self, position: f64, name: impl Into<String>) -> Self {
        let line = ReferenceLine { is_vertical: true, position, name: name.into() };
        self.reference_lines.extend(self.x.can_plot(position).then_some(line));
        self
    }

    /// Adds a horizontal reference line with a legend entry.
    pub fn with_horizontal_line(mut self, position: f64, name: impl Into<String>) -> Self {
        let line = ReferenceLine { is_vertical: false, position, name: name.into() };
        self.reference_lines.extend(self.y.can_plot(position).then_some(line));
        self
    }

    /// Fits the axes to the data, and draws the chart.
    pub fn render_figure(&self, title: &str, caption: &str) -> Figure {
        let bands = self.series.iter().flat_map(|series| &series.band);
        let points = self.series.iter().flat_map(|series| series.points.iter().copied());
        let points = points.chain(bands.flat_map(|&(x, low, high)| [(x, low), (x, high)]));
        let reference_positions = |is_vertical| {
            self.reference_lines.iter().filter(move |line| line.is_vertical == is_vertical).map(|line| line.position)
        };
        let coloured = self.series.iter().map(|series| (series, series.colour.unwrap_or_default()));
        let named = coloured.clone().filter(|(series, _)| !series.name.is_empty());
        let frame = ChartFrame {
            x: (&self.x, self.x.fit_scale(points.clone().map(|point| point.0).chain(reference_positions(true)))),
            y: (&self.y, self.y.fit_scale(points.map(|point| point.1).chain(reference_positions(false)))),
            height: 380,
            legend_entries: named.map(|(series, index)| series.build_legend_entry(index)).collect(),
            reference_lines: &self.reference_lines,
        };
        frame.render_figure(title, caption, |chart| {
            coloured.clone().try_for_each(|(series, index)| series.draw(chart, index))
        })
    }
}
