//! The axes, grid, reference lines and colours that all charts share.

use askama::Template;
use plotters::coord::ranged1d::Ranged;
use plotters::prelude::*;

use super::axis::{Axis, AxisScale};
use super::legend::{Legend, LegendEntry, Symbol};
use crate::figure::{Figure, WIDTH};
use crate::markup::{Markup, estimate_text_width};

/// The height of the margins and the horizontal axis together.
pub const VERTICAL_PADDING: u32 = 62;
pub const SERIES_COLOUR_COUNT: usize = 7;
const AXIS_COLOUR: RGBColor = RGBColor(1, 0, 0);
const GRID_COLOUR: RGBColor = RGBColor(2, 0, 0);

pub type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<AxisScale, AxisScale>>;
pub type DrawResult<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

/// plotters supports only RGB colours, so it draws with placeholders that [`apply_theme`] replaces.
pub fn get_placeholder_colour(series: usize) -> RGBColor {
    RGBColor(0, 1, (series % SERIES_COLOUR_COUNT) as u8)
}

/// Replaces the placeholder colours with CSS variables.
fn apply_theme(plot: &mut Markup) {
    let series = (0..SERIES_COLOUR_COUNT).map(|index| (get_placeholder_colour(index), format!("series-{index}")));
    let fixed = [(AXIS_COLOUR, "faint"), (GRID_COLOUR, "rule")].map(|(colour, name)| (colour, name.into()));
    for (RGBColor(red, green, blue), name) in series.chain(fixed) {
        plot.replace_attribute_value(&format!("#{red:02X}{green:02X}{blue:02X}"), &format!("var(--{name})"));
    }
}

/// A labelled line across the chart.
pub struct ReferenceLine {
    pub is_vertical: bool,
    pub position: f64,
    pub name: String,
}

pub struct ChartFrame<'a> {
    pub x: (&'a Axis, AxisScale),
    pub y: (&'a Axis, AxisScale),
    pub height: u32,
    pub legend_entries: Vec<LegendEntry>,
    pub reference_lines: &'a [ReferenceLine],
}

/// The endpoints of a line, in pixels.
type LineSegment = [(i32, i32); 2];

#[derive(Template)]
#[template(path = "chart.svg")]
struct ChartSvg {
    legend: Legend,
    plot: Markup,
    reference_lines: Vec<LineSegment>,
}

impl ChartFrame<'_> {
    pub fn render_figure(self, title: &str, caption: &str, draw: impl FnOnce(&mut Chart) -> DrawResult) -> Figure {
        let mut svg = String::new();
        let reference_lines = self.draw(&mut svg, draw).expect("drawing into a string cannot fail");
        let children = svg.split_once('>').map_or("", |(_, rest)| rest).trim_end().trim_end_matches("</svg>");
        let mut plot = Markup::from_trusted(children);
        apply_theme(&mut plot);
        let lines = self.reference_lines.iter().enumerate();
        let line_entries = lines.map(|(index, line)| LegendEntry::new(&line.name, Symbol::ReferenceLine { index }));
        let legend = Legend::new(self.legend_entries.into_iter().chain(line_entries));
        let size = (WIDTH, f64::from(self.height) + legend.height);
        Figure::new(title, caption, size, &ChartSvg { legend, plot, reference_lines })
    }

    /// Draws the axes and the data into `svg`, and returns the coordinates of the reference lines.
    fn draw(&self, svg: &mut String, draw: impl FnOnce(&mut Chart) -> DrawResult) -> DrawResult<Vec<LineSegment>> {
        let ((x_axis, x), (y_axis, y)) = (&self.x, &self.y);
        let max_label_width = y.ticks.iter().map(|tick| estimate_text_width(&tick.1)).fold(0.0, f64::max);
        let area = SVGBackend::with_string(svg, (WIDTH as u32, self.height)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(8)
            .margin_right(x.ticks.last().map_or(0, |tick| estimate_text_width(&tick.1) as u32 / 2 + 4).max(20))
            .x_label_area_size(VERTICAL_PADDING - 16)
            .y_label_area_size(max_label_width as u32 + 40)
            .build_cartesian_2d(x.clone(), y.clone())?;
        chart
            .configure_mesh()
            .axis_style(AXIS_COLOUR)
            .bold_line_style(GRID_COLOUR)
            .light_line_style(TRANSPARENT)
            .x_desc(&x_axis.label)
            .y_desc(&y_axis.label)
            .x_label_formatter(&|&value| x.get_tick_label(value))
            .y_label_formatter(&|&value| y.get_tick_label(value))
            .draw()?;
        draw(&mut chart)?;
        area.present()?;
        let (x, y) = (x.range(), y.range());
        let get_endpoints = |&ReferenceLine { is_vertical, position, .. }: &ReferenceLine| match is_vertical {
            true => [(position, y.start), (position, y.end)],
            false => [(x.start, position), (x.end, position)],
        };
        Ok(self.reference_lines.iter().map(|line| get_endpoints(line).map(|end| chart.backend_coord(&end))).collect())
    }
}
