//! Threat intelligence: EPSS scores and the KEV catalogue.

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::table::is_missing;
use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::csv_schema::{Cell, CsvSchema};
use crate::import::Source;

const MAX_KEV_BYTES: usize = 256 << 20;

const EPSS_SCHEMA: CsvSchema<2> = CsvSchema {
    description: "EPSS scores",
    example_header: "cve,epss,percentile",
    column_aliases: [&["cve", "cveid"], &["epss", "epssscore"]],
    required_column_count: 2,
};

const KEV_SCHEMA: CsvSchema<2> = CsvSchema {
    description: "the KEV catalogue",
    example_header: "cveID,dateAdded",
    column_aliases: [&["cveid"], &["dateadded"]],
    required_column_count: 2,
};

#[derive(Default)]
pub(super) struct ThreatIntelligence {
    pub epss_scores: HashMap<String, f64>,
    pub exploited_cves: HashSet<String>,
}

#[derive(Deserialize)]
struct KevCatalogue {
    vulnerabilities: Vec<KevEntry>,
}

#[derive(Deserialize)]
struct KevEntry {
    #[serde(rename = "cveID")]
    cve: String,
}

fn is_json(source: &Source) -> bool {
    source.head.trim_start().starts_with('{')
}

/// Scanners' CSV exports have these columns too, among many others.
pub(super) fn is_epss(source: &Source) -> bool {
    EPSS_SCHEMA.match_header(source).is_some_and(|names| names.iter().filter(|name| !name.is_empty()).count() <= 5)
}

pub(super) fn is_kev(source: &Source) -> bool {
    let has_keys = ["\"vulnerabilities\"", "\"cveID\""].iter().all(|key| source.head.contains(key));
    is_json(source) && has_keys || KEV_SCHEMA.match_header(source).is_some()
}

impl ThreatIntelligence {
    pub fn read_epss(&mut self, source: &Source) -> Result<(), InputError> {
        EPSS_SCHEMA.read_rows(source, |[id, score]| {
            let id = parse_cve_cell(&id)?;
            if !is_missing(score.text) {
                let number = score.parse_number().filter(|&number| number <= 1.0);
                let create_error = || score.invalid_value_error("an EPSS score", "write a number from 0 to 1");
                self.epss_scores.insert(id, number.ok_or_else(create_error)?);
            }
            Ok(())
        })?;
        let empty_file_error =
            || InputError::new(&source.name, "the file has no EPSS score").with_line(1).with_help("download it again");
        if self.epss_scores.is_empty() { Err(empty_file_error()) } else { Ok(()) }
    }

    /// Reads either format that CISA publishes, JSON or CSV.
    pub fn read_kev(&mut self, source: &Source) -> Result<(), InputError> {
        if !is_json(source) {
            return KEV_SCHEMA
                .read_rows(source, |[id, _]| parse_cve_cell(&id).map(|id| _ = self.exploited_cves.insert(id)))
                .map(drop);
        }
        let catalogue: KevCatalogue =
            serde_json::from_str(&source.open()?.read_text(MAX_KEV_BYTES)?).map_err(|error| {
                InputError::new(&source.name, format!("this is not the KEV catalogue: {error}"))
                    .with_line(error.line())
                    .with_help("download known_exploited_vulnerabilities.json from CISA again")
            })?;
        self.exploited_cves.extend(catalogue.vulnerabilities.iter().filter_map(|entry| parse_cve_id(&entry.cve)));
        Ok(())
    }
}

/// Validates an id such as `CVE-2017-0144`, and converts it to upper case.
pub(super) fn parse_cve_id(text: &str) -> Option<String> {
    let id = text.trim().to_ascii_uppercase();
    let (year, number) = id.strip_prefix("CVE-")?.split_once('-')?;
    let is_number = |digits: &str| digits.len() >= 4 && digits.bytes().all(|byte| byte.is_ascii_digit());
    (is_number(year) && is_number(number)).then_some(id)
}

fn parse_cve_cell(cell: &Cell) -> Result<String, InputError> {
    let help = "write an id such as CVE-2021-44228, or remove the row";
    parse_cve_id(cell.text).ok_or_else(|| cell.invalid_value_error("a CVE", help))
}
