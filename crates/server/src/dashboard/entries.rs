//! Lists of stored events, with a button to withdraw or restore each.

use askama::Template;
use bagwatch_engine::units::format_count;
use bagwatch_report::markup::Markup;
use serde_json::Value;

use crate::error::Result;
use crate::{EventEntry, EventOrigin, Service};

const MAX_JOURNAL_ROWS: u32 = 200;
const MAX_NODE_ROWS: u32 = 15;
/// Events have no index by node, which would slow every write, so a search for alerts scans only this many.
const MAX_SEARCHED_EVENTS: u32 = 500_000;

#[derive(Template)]
#[template(path = "entries.html")]
struct EntryList<'a> {
    entries: Vec<EntryRow<'a>>,
    max_rows: u32,
    shows_node: bool,
    empty_message: &'static str,
    /// Whether the search stopped at [`MAX_SEARCHED_EVENTS`].
    is_search_limited: bool,
}

struct EntryRow<'a> {
    id: &'a str,
    is_withdrawn: bool,
    timestamp: String,
    node: &'a str,
    description: &'a str,
    severity: Option<&'a str>,
    details: Vec<String>,
}

/// Renders the verdicts on `node`, or on all nodes.
pub fn render_verdicts(service: &Service, node: Option<&str>) -> Result<Markup> {
    let max_rows = if node.is_some() { MAX_NODE_ROWS } else { MAX_JOURNAL_ROWS };
    let verdicts = service.list_entries(node, EventOrigin::People, max_rows)?;
    let entries = verdicts.iter().map(build_row).collect();
    let (shows_node, empty_message) = (node.is_none(), "Nothing has been recorded.");
    Ok(Markup::render(&EntryList { entries, max_rows, shows_node, empty_message, is_search_limited: false }))
}

pub fn render_alerts(service: &Service, node: &str) -> Result<Markup> {
    let max_rows = MAX_NODE_ROWS;
    let (alerts, has_earlier) = service.list_recent_alerts(node, max_rows, MAX_SEARCHED_EVENTS)?;
    let entries = alerts.iter().map(build_row).collect();
    let is_search_limited = has_earlier && alerts.len() < max_rows as usize;
    let empty_message =
        if is_search_limited { "This host has no recent alert." } else { "No alert is stored for this host." };
    Ok(Markup::render(&EntryList { entries, max_rows, shows_node: false, empty_message, is_search_limited }))
}

/// Formats an RFC 3339 time to the second. Other text, such as `step 3`, is unchanged.
pub fn truncate_to_seconds(time: &str) -> String {
    time.split(['.', 'Z']).next().unwrap_or_default().replace('T', " ")
}

fn format_timestamp(value: &Value) -> Option<String> {
    match value {
        Value::String(time) => Some(truncate_to_seconds(time)),
        step => step.as_i64().map(|step| format!("step {step}")),
    }
}

fn build_row(EventEntry { id, withdrawn, row }: &EventEntry) -> EntryRow<'_> {
    let text = |column: &str| row[column].as_str();
    let description = match text("event").unwrap_or_default() {
        "reimage" => "Reimaged",
        "clear" => "Inspected, clean",
        "confirmed" => "Confirmed compromised",
        "dismiss" => "False positive",
        "outage" => "Sensor down",
        _ => text("rule").unwrap_or("Alert"),
    };
    let details = [
        text("rule").filter(|&rule| rule != description).map(|rule| format!("rule {rule}")),
        text("source").map(|source| format!("from {source}")),
        text("sensor").map(|sensor| format!("sensor {sensor}")),
        format_timestamp(&row["since"]).map(|since| format!("since {since}")),
    ];
    EntryRow {
        id,
        is_withdrawn: *withdrawn,
        timestamp: format_timestamp(&row["time"]).or(format_timestamp(&row["step"])).unwrap_or_default(),
        node: text("node").unwrap_or_default(),
        description,
        severity: text("severity"),
        details: details.into_iter().flatten().collect(),
    }
}
