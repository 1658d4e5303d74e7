//! The legend above a chart, graph or heat map.

use askama::Template;
use askama::filters::HtmlSafe;

use crate::figure::WIDTH;
use crate::markup::{estimate_text_width, truncate_middle};

const MARGIN: f64 = 8.0;

/// A legend symbol, 24 pixels wide. `colour` is an index into the palette.
#[derive(Clone, Copy)]
pub(crate) enum Symbol {
    Series { colour: usize, has_line: bool, is_dashed: bool, has_marker: bool },
    Bar { colour: usize },
    ReferenceLine { index: usize },
    Heat { probability: f64 },
    OrNode,
    AndNode,
    Exposure,
    Route,
    Alert,
    Reimage,
}

pub(crate) struct LegendEntry {
    name: String,
    symbol: Symbol,
}

impl LegendEntry {
    pub fn new(name: &str, symbol: Symbol) -> Self {
        Self { name: truncate_middle(name, 70), symbol }
    }

    /// The colour scale of graph nodes and heat maps.
    pub fn build_heat_scale() -> [Self; 3] {
        [0.0, 0.5, 1.0].map(|probability| Self::new(&format!("{}%", 100.0 * probability), Symbol::Heat { probability }))
    }
}

#[derive(Template)]
#[template(path = "legend.svg")]
pub(crate) struct Legend {
    /// Each entry with its position.
    entries: Vec<((f64, f64), LegendEntry)>,
    pub height: f64,
}

impl HtmlSafe for Legend {}

impl Legend {
    /// Lays out `entries` from left to right, and wraps at the figure's width.
    pub fn new(entries: impl IntoIterator<Item = LegendEntry>) -> Self {
        let mut legend = Self { entries: Vec::new(), height: 0.0 };
        let (mut x, mut y) = (MARGIN, 12.0);
        for entry in entries {
            let width = estimate_text_width(&entry.name) + 46.0;
            if x > MARGIN && x + width > WIDTH {
                (x, y) = (MARGIN, y + 22.0);
            }
            legend.entries.push(((x, y), entry));
            legend.height = y + 14.0;
            x += width;
        }
        legend
    }
}
