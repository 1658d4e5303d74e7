//! Charts. Each has labelled axes and a caption, and takes its colours from the stylesheet.
//!
//! Values that cannot be plotted (not finite, or not positive on a logarithmic axis) are omitted.

mod axis;
mod frame;
mod legend;
mod lines;
mod rows;

pub use axis::Axis;
pub(crate) use legend::{Legend, LegendEntry, Symbol};
pub use lines::{LineChart, Series};
pub use rows::{ChartRow, RowChart};
