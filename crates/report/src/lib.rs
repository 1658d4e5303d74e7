//! Renders the results of `bagwatch_api` as terminal text, JSON, CSV, a self-contained HTML page or SVG figures.
//! Every result implements [`Render`]. Nothing here opens a file.
//!
//! ```
//! use bagwatch_report::plot::{Axis, LineChart, Series};
//! use bagwatch_report::{Column, Page, Table};
//!
//! let chart = LineChart::new(Axis::new("Records").with_log_scale(), Axis::new("Error").with_percent_labels())
//!     .with_series(Series::new_line("Simulated", [(10.0, 0.3), (100.0, 0.1), (1000.0, 0.03)]));
//! let mut page = Page::new("Records needed", "About 100 records bring the error down to 10%.");
//! page.add_figure(chart.render_figure("Error by records", "Each point is the mean of 50 trials."));
//! page.add_table(Table::new("Trials", &[Column::Number("Records")], [vec!["100".to_string()]]));
//! page.add_setting("Seed", 1);
//! assert!(page.render_html().contains("<h2>Error by records</h2>"));
//! ```

pub mod advice;
mod check;
pub mod detection;
mod evaluation;
pub mod explanation;
mod figure;
pub mod formatting;
mod graph;
mod import;
mod learning;
pub mod markup;
pub mod notebook;
mod page;
pub mod plot;
mod render;
pub mod risk;
mod samples;
mod sensitivity;
mod simulation;
mod summary;
mod table;
pub mod text;
pub mod timeline;

pub use figure::Figure;
pub use page::{Page, SCRIPT, STYLE};
pub use render::{Format, Render, WriteJson, build_annotated_page};
pub use summary::{Block, Summary};
pub use table::{Column, MAX_ROWS, Table};
