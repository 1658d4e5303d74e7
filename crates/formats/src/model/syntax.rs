//! Deserialisation of a [`ModelFile`], and translation of the parser's errors.

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::{format_suggestion, quote_text};
use serde_saphyr::{Error, NonFiniteFloatPolicy, Options};

use super::error::{self, PathSegment};
use super::file::{ModelFile, VERSION, build_version_error};

/// Aliases may replay one event per byte of the file, plus this many.
const EXTRA_ALIAS_EVENTS: usize = 1_000_000;
const EXTRA_SCALAR_BYTES: usize = 64 << 20;

pub(super) fn parse<'a>(text: &'a str, name: &str) -> Result<ModelFile<'a>, InputError> {
    // Fast path. JSON is valid YAML, so the YAML parser below locates any error.
    if text.trim_start().starts_with('{')
        && let Ok(file) = serde_json::from_str(text)
    {
        return Ok(file);
    }
    serde_saphyr::from_str_with_options(text, build_parser_options(text.len())).map_err(|error| {
        // A version mismatch is the likely cause of any other error.
        let version = error::locate_value(text, &[PathSegment::Key("version")]).scalar;
        match version.and_then(|version| version.parse::<f64>().ok()) {
            Some(version) if version != VERSION => build_version_error(version).locate(text, name),
            _ => convert_parser_error(&error, text, name),
        }
    })
}

/// The limits scale with the file size, so they reject only alias expansion and deep nesting.
fn build_parser_options(byte_count: usize) -> Options {
    let mut options = Options::default();
    options.with_snippet = false;
    options.strict_booleans = true;
    options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
    options.alias_limits.max_total_replayed_events = byte_count + EXTRA_ALIAS_EVENTS;
    if let Some(budget) = &mut options.budget {
        budget.max_events = usize::MAX;
        budget.max_nodes = usize::MAX;
        budget.max_aliases = usize::MAX;
        budget.max_anchors = usize::MAX;
        budget.max_merge_keys = usize::MAX;
        budget.enforce_alias_anchor_ratio = false;
        budget.max_total_scalar_bytes = 4 * byte_count + EXTRA_SCALAR_BYTES;
        budget.max_depth = 16;
    }
    options
}

fn convert_parser_error(error: &Error, text: &str, name: &str) -> InputError {
    let location = error.location();
    let start = location.map_or(0, |location| {
        let span = location.span();
        let by_characters = || text.char_indices().nth(span.offset() as usize).map_or(text.len(), |(offset, _)| offset);
        span.byte_offset().map_or_else(by_characters, |offset| offset as usize)
    });
    let length = location.and_then(|location| location.span().byte_len()).unwrap_or(1) as usize;
    let (message, help) = if text.lines().all(|line| line.trim().is_empty() || line.starts_with('#')) {
        ("the model is empty".to_owned(), "`bagwatch init DIRECTORY` writes one to start from".to_owned())
    } else {
        describe_error(error.original_error(), text, text.floor_char_boundary(start))
    };
    InputError::new(name, message).with_excerpt(text, 1, start..start + length).with_label("here").with_help(help)
}

/// The message and the help for an error at byte `start`.
fn describe_error(error: &Error, text: &str, start: usize) -> (String, String) {
    let (message, help) = match error {
        Error::SerdeUnknownField { field, expected, .. } => {
            let artifact_help =
                get_paste_artifact_help(text, start).filter(|_| !field.is_ascii() || field.starts_with("//"));
            let help = artifact_help.map_or_else(|| format_unknown_key_help(field, expected), str::to_owned);
            return (format!("unknown key {}", quote_text(field)), help);
        }
        Error::SerdeMissingField { field, .. } => (format!("`{field}` is missing"), get_missing_key_help(field)),
        Error::DuplicateMappingKey { key, .. } => (
            format!("the key {} appears twice", quote_text(key.as_deref().unwrap_or_default())),
            "keep one; each item of a list starts with its own `-`",
        ),
        Error::NullIntoString { .. } => {
            ("a value is missing".into(), "write one, in quotes if it is `null` or starts with `#`")
        }
        Error::SerdeInvalidType { expected, .. } => {
            (format!("expected {expected}"), "write the value, or remove its key")
        }
        Error::Unexpected { expected, .. } => describe_type_mismatch(expected, text, start),
        Error::MultipleDocuments { .. } => {
            ("the file holds more than one YAML document".into(), "join them, and remove the `---` between")
        }
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => (
            "the file nests too deeply, or its aliases repeat too much".into(),
            "write the values out, and use `groups` for lists of nodes that repeat",
        ),
        _ => {
            let help = get_paste_artifact_help(text, start)
                .unwrap_or("check the indentation, brackets and quotes here and on the line above");
            let parser_message = error.to_string();
            let parser_message = parser_message.split(" at line ").next().unwrap_or_default();
            (format!("the file is not valid YAML or JSON: {parser_message}"), help)
        }
    };
    (message, help.to_owned())
}

fn describe_type_mismatch(expected: &str, text: &str, start: usize) -> (String, &'static str) {
    let is_top_level = !text[..start].contains(':');
    let (message, help) = if is_top_level {
        ("this is not a model", "a model is YAML or JSON with a list of `nodes`; it comes before any log")
    } else if expected.contains("mapping") {
        ("expected keys with values", "write a node as `- {id: web}` and a group as `office: [pc1, pc2]`")
    } else if expected.contains("sequence") {
        ("expected a list", "start each item with `- `, or write the items as `[a, b]`")
    } else {
        ("expected a single value", "write one name; a group can stand for several nodes")
    };
    (message.to_owned(), get_paste_artifact_help(text, start).unwrap_or(help))
}

fn format_unknown_key_help(key: &str, expected: &[&str]) -> String {
    const KEY_SYNONYMS: [(&str, &[&str]); 7] = [
        ("id", &["name"]),
        ("p", &["probability", "prob", "weight"]),
        ("to", &["target", "dst"]),
        ("from", &["src"]),
        ("gate", &["type"]),
        ("addresses", &["ip", "ips"]),
        ("nodes", &["hosts"]),
    ];
    let synonym = KEY_SYNONYMS.iter().find(|(name, synonyms)| expected.contains(name) && synonyms.contains(&key));
    if let Some((name, _)) = synonym {
        format!("did you mean `{name}`?")
    } else if key.starts_with(|c: char| c.is_ascii_digit()) {
        "a comma ends a value: write decimals with a point, and put text with commas in quotes".to_owned()
    } else if key.contains(':') {
        "put a space after the colon".to_owned()
    } else {
        let keys: Vec<_> = expected.iter().copied().filter(|key| !key.starts_with('$')).collect();
        format_suggestion(key, &keys)
    }
}

fn get_missing_key_help(key: &str) -> &'static str {
    match key {
        "p" => "add the probability that the exploit works, such as `p: 0.2`; `per_day` does not replace it",
        "false_alarm" => "add the probability per step of an alert on a clean node, such as `false_alarm: 0.01`",
        "miss" => "add the probability per step of no alert on a compromised node, such as `miss: 0.9`",
        "from" | "to" => "an edge looks like `- {from: web, to: db, p: 0.2}`",
        "nodes" => "list the nodes, as in `nodes: [{id: web}, {id: db}]`",
        _ => "give each node and sensor a name, such as `id: web`",
    }
}

/// The help for characters that copying from a web page or document leaves on the line containing byte `start`.
fn get_paste_artifact_help(text: &str, start: usize) -> Option<&'static str> {
    let line_start = text[..start].rfind('\n').map_or(0, |offset| offset + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    if line.trim_start_matches(' ').starts_with('\t') {
        Some("indent with spaces, not tabs")
    } else if line.contains(['\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}', '\u{a0}', '\u{2013}']) {
        Some("replace the typographic quotes, dashes or no-break spaces on this line with plain ones")
    } else if line.starts_with("```") {
        Some("remove the lines of backticks around the model")
    } else {
        line.trim_start().starts_with("//").then_some("start comments with `#`")
    }
}
