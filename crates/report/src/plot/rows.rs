//! Named rows along one numeric axis: bar, tornado and interval charts.

use plotters::prelude::*;

use super::axis::Axis;
use super::frame::{
    Chart, ChartFrame, DrawResult, ReferenceLine, SERIES_COLOUR_COUNT, VERTICAL_PADDING, get_placeholder_colour,
};
use super::legend::{LegendEntry, Symbol};
use crate::Figure;
use crate::markup::{estimate_text_width, truncate_middle};

const ROW_HEIGHT: u32 = 26;
/// The height in pixels of each interval in a row that has several.
const INTERVAL_HEIGHT: u32 = 10;

enum RowShape {
    Bar([f64; 2]),
    Tornado([f64; 3]),
    Interval([f64; 3]),
    Intervals(Vec<[f64; 3]>),
}

/// One named row of a [`RowChart`].
pub struct ChartRow {
    name: String,
    shape: RowShape,
    group: Option<String>,
}

impl ChartRow {
    fn new(name: &str, shape: RowShape) -> Self {
        Self { name: truncate_middle(name, 52), shape, group: None }
    }

    /// A bar from zero.
    pub fn bar(name: impl AsRef<str>, value: f64) -> Self {
        Self::new(name.as_ref(), RowShape::Bar([0.0, value]))
    }

    /// Two bars from `base`, in the first two colours, which [`RowChart::with_legend`] names.
    pub fn tornado(name: impl AsRef<str>, first: f64, base: f64, second: f64) -> Self {
        Self::new(name.as_ref(), RowShape::Tornado([first, base, second]))
    }

    /// A line from `low` to `high`, with a marker at `middle`.
    pub fn interval(name: impl AsRef<str>, low: f64, middle: f64, high: f64) -> Self {
        Self::new(name.as_ref(), RowShape::Interval([low, middle, high]))
    }

    /// Stacked `[low, middle, high]` intervals, in the colours that [`RowChart::with_legend`] names.
    pub fn intervals(name: impl AsRef<str>, intervals: impl IntoIterator<Item = [f64; 3]>) -> Self {
        Self::new(name.as_ref(), RowShape::Intervals(intervals.into_iter().collect()))
    }

    /// Rows of one group share a colour and an entry in the legend.
    pub fn with_group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    fn height(&self) -> u32 {
        match &self.shape {
            RowShape::Intervals(intervals) => ROW_HEIGHT.max(INTERVAL_HEIGHT * intervals.len() as u32),
            _ => ROW_HEIGHT,
        }
    }

    fn values(&self) -> &[f64] {
        match &self.shape {
            RowShape::Bar(values) => values,
            RowShape::Tornado(values) | RowShape::Interval(values) => values,
            RowShape::Intervals(values) => values.as_flattened(),
        }
    }

    fn draw(&self, chart: &mut Chart, y: f64, row_colour: RGBColor) -> DrawResult {
        let area = chart.plotting_area();
        let bar = |from, to, half_height: f64, colour: RGBColor| {
            area.draw(&Rectangle::new([(from, y + half_height), (to, y - half_height)], colour.filled()))
        };
        let line = |from, to| area.draw(&PathElement::new([(from, y), (to, y)], row_colour.stroke_width(2)));
        match self.shape {
            RowShape::Bar([from, to]) => bar(from, to, 0.32, row_colour),
            RowShape::Tornado([first, base, second]) => {
                // If both bars have the same direction, the second is thinner so that both are visible.
                let half_height = if (first - base) * (second - base) > 0.0 { 0.16 } else { 0.32 };
                bar(base, first, 0.32, get_placeholder_colour(0))?;
                bar(base, second, half_height, get_placeholder_colour(1))
            }
            RowShape::Interval([low, middle, high]) => {
                line(low, high).and(area.draw(&Circle::new((middle, y), 4, row_colour.filled())))
            }
            RowShape::Intervals(ref intervals) => {
                intervals.iter().enumerate().try_for_each(|(index, &[low, middle, high])| {
                    let y = y + 0.55 * (0.5 - (index as f64 + 0.5) / intervals.len() as f64);
                    area.draw(&PathElement::new([(low, y), (high, y)], get_placeholder_colour(index).stroke_width(2)))?;
                    area.draw(&Circle::new((middle, y), 3, get_placeholder_colour(index).filled()))
                })
            }
        }
    }
}

/// A chart with one horizontal bar or interval for each row.
pub struct RowChart {
    x: Axis,
    y: Axis,
    rows: Vec<ChartRow>,
    groups: Vec<String>,
    reference_lines: Vec<ReferenceLine>,
}

impl RowChart {
    /// Creates a chart without rows. `label` is the label of the vertical axis.
    pub fn new(x: Axis, label: &str) -> Self {
        Self { x, y: Axis::new(label), rows: Vec::new(), groups: Vec::new(), reference_lines: Vec::new() }
    }

    /// Names the first colours, in order. Call it before adding rows.
    pub fn with_legend<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.groups.extend(names.into_iter().map(String::from));
        self
    }

    /// Adds a row below the existing ones.
    pub fn with_row(mut self, row: ChartRow) -> Self {
        self.groups.extend(row.group.clone().filter(|group| !self.groups.contains(group)));
        self.rows.push(row);
        self
    }

    /// Adds rows, from top to bottom.
    pub fn with_rows(self, rows: impl IntoIterator<Item = ChartRow>) -> Self {
        rows.into_iter().fold(self, Self::with_row)
    }

    /// Adds a vertical reference line with a legend entry.
    pub fn with_vertical_line(mut self, position: f64, name: impl Into<String>) -> Self {
        let line = ReferenceLine { is_vertical: true, position, name: name.into() };
        self.reference_lines.extend(self.x.can_plot(position).then_some(line));
        self
    }

    /// Fits the axis to the data, and draws the chart. A row with a non-finite value has only its label.
    pub fn render_figure(&self, title: &str, caption: &str) -> Figure {
        let positioned_rows = self.rows.iter().enumerate().map(|(index, row)| (-(index as f64), row));
        let row_height = self.rows.iter().map(ChartRow::height).max().unwrap_or(ROW_HEIGHT);
        let row_count = self.rows.len().max(1);
        let y = self.y.clone().with_range(0.4 - row_count as f64, 0.6);
        let y = y.with_ticks(positioned_rows.clone().map(|(y, row)| (y, row.name.clone())));
        let values =
            self.rows.iter().flat_map(ChartRow::values).chain(self.reference_lines.iter().map(|line| &line.position));
        let symbols = (0..SERIES_COLOUR_COUNT).cycle().map(|colour| Symbol::Bar { colour });
        let frame = ChartFrame {
            x: (&self.x, self.x.fit_scale(values.copied())),
            y: (&y, y.fit_scale([].into_iter())),
            height: VERTICAL_PADDING + (row_height * row_count as u32).max(estimate_text_width(&y.label) as u32),
            legend_entries: self.groups.iter().zip(symbols).map(|(name, bar)| LegendEntry::new(name, bar)).collect(),
            reference_lines: &self.reference_lines,
        };
        frame.render_figure(title, caption, |chart| {
            for (y, row) in positioned_rows.filter(|(_, row)| row.values().iter().all(|value| value.is_finite())) {
                let group = self.groups.iter().position(|group| Some(group) == row.group.as_ref());
                row.draw(chart, y, get_placeholder_colour(group.unwrap_or(0)))?;
            }
            Ok(())
        })
    }
}
