//! The fragments that show the health of the service: banners, sources and rejected records.

use askama::Template;
use bagwatch_engine::units::format_count;
use bagwatch_report::Column::Text;
use bagwatch_report::Table;
use bagwatch_report::formatting::{format_minute, format_name_list};
use bagwatch_report::markup::Markup;

use super::entries::truncate_to_seconds;
use super::fragments::{HtmlFragments, format_error, render_placeholder};
use crate::{RejectedRecord, Service, SourceStatus};

const MAX_REJECTED_ROWS: u32 = 50;

#[derive(Template)]
#[template(path = "banners.html")]
struct Banners<'a> {
    error: Option<String>,
    is_catching_up: bool,
    silent_sources: Vec<&'a str>,
    rejected_count: usize,
    /// The timestamp and location of the latest rejected record.
    latest_rejected: Option<(&'a String, &'a String)>,
}

#[derive(Template)]
#[template(path = "sources.html")]
struct SourceList {
    sources: Vec<SourceStatus>,
}

/// An error in reading the store is shown as a banner, and does not fail the request.
pub fn render_fragments(service: &Service) -> HtmlFragments {
    let (sources, rejected_records) = (service.list_sources(), service.list_rejected_records(MAX_REJECTED_ROWS));
    let error = service.get_error().or(sources.as_ref().err().or(rejected_records.as_ref().err()).cloned());
    let (sources, rejected_records) = (sources.unwrap_or_default(), rejected_records.unwrap_or_default());
    let banners = Banners {
        error: error.as_ref().map(format_error),
        is_catching_up: service.snapshot().is_catching_up,
        silent_sources: sources.iter().filter(|source| source.is_silent).map(|source| &*source.name).collect(),
        rejected_count: rejected_records.len(),
        latest_rejected: rejected_records.iter().map(|record| (&record.timestamp, &record.location)).max(),
    };
    let (banners, sources) = (Markup::render(&banners), Markup::render(&SourceList { sources }));
    [("banners", banners), ("sources", sources), ("set-aside", render_rejected_table(rejected_records))].into()
}

fn render_rejected_table(records: Vec<RejectedRecord>) -> Markup {
    if records.is_empty() {
        return render_placeholder("Nothing was set aside.");
    }
    let rows = records
        .into_iter()
        .map(|record| vec![truncate_to_seconds(&record.timestamp), record.location, record.reason, record.text]);
    Markup::render(&Table::new("Set aside", &["When", "Where", "Why", "Text"].map(Text), rows))
}
