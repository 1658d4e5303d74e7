//! Derivation of an exploit's success probability and attempt weight from a scanner's finding.

use std::hash::{Hash, Hasher};

use super::threats::ThreatIntelligence;

/// The probability of the easiest exploit. It is below 1, so that observing a clean host has a nonzero likelihood.
const MAX_EXPLOIT_PROBABILITY: f64 = 0.9;
/// The minimum base score at which a finding without a vector counts as exploitable.
const MIN_BASE_SCORE: f64 = 7.0;
/// The attempt rate of a finding without an EPSS score, relative to one in the KEV catalogue.
pub(super) const UNSCORED_ATTEMPT_WEIGHT: f64 = 0.3;
const PUBLIC_EXPLOIT_ATTEMPT_WEIGHT: f64 = 0.5;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Finding {
    /// Such as `Nessus plugin 97833`.
    pub id: String,
    pub name: String,
    pub cves: Vec<String>,
    /// CVSS vectors of any version.
    pub vectors: Vec<String>,
    pub score: Option<Score>,
    pub epss: Option<Score>,
    pub has_public_exploit: bool,
    /// The scanner or its user rates it as information, as a false positive, or as unreliable.
    pub is_ignored: bool,
}

/// A non-negative number, never NaN, which makes `Eq` and `Hash` valid.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Score(pub f64);

impl Score {
    pub fn parse(text: &str, max_value: f64) -> Option<Self> {
        text.parse::<f64>().ok().filter(|number| (0.0..=max_value).contains(number)).map(|number| Self(number.abs()))
    }
}

impl Eq for Score {}

impl Hash for Score {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Exploit {
    pub p: f64,
    /// The relative attempt rate, from 0.1 to 1.
    pub attempt_weight: f64,
    pub is_externally_exploitable: bool,
    /// The edge's `source` text. A later import compares it with the stored model's, so its wording is fixed.
    pub source: String,
}

impl Exploit {
    pub fn weighted_probability(&self) -> f64 {
        self.p * self.attempt_weight
    }
}

impl Finding {
    /// `None` unless network access alone can suffice to compromise the host.
    pub fn derive_exploit(&self, threats: &ThreatIntelligence) -> Option<Exploit> {
        if self.is_ignored {
            return None;
        }
        let kev_cve = self.cves.iter().find(|&cve| threats.exploited_cves.contains(cve));
        let vector =
            self.vectors.iter().filter_map(|text| CvssVector::parse(text)).max_by_key(|vector| vector.version_priority);
        let (exploitability, is_externally_exploitable, basis) = match (vector, self.score) {
            (Some(vector), _) if vector.grants_control || kev_cve.is_some() && vector.has_data_impact => {
                (vector.exploitability?, vector.has_network_vector, vector.text.to_owned())
            }
            (None, Some(Score(score))) if score >= MIN_BASE_SCORE || kev_cve.is_some() && score > 0.0 => {
                (score.ceil() / 10.0, true, format!("base score {score}, with no vector"))
            }
            _ => return None,
        };
        let epss_scores =
            self.cves.iter().filter_map(|cve| Some((*threats.epss_scores.get(cve)?, format!(" of {cve}"))));
        let max_epss = epss_scores.max_by(|a, b| a.0.total_cmp(&b.0));
        let epss = max_epss.or(self.epss.map(|reported| (reported.0, String::new())));
        let (attempt_weight, reason) = match (kev_cve, epss) {
            (Some(cve), _) => (1.0, format!("{cve} in KEV")),
            (_, Some((epss, suffix))) => ((1.0 + 9.0 * epss.sqrt()).round() / 10.0, format!("EPSS {epss}{suffix}")),
            _ if self.has_public_exploit => (PUBLIC_EXPLOIT_ATTEMPT_WEIGHT, "a public exploit".to_owned()),
            _ => (UNSCORED_ATTEMPT_WEIGHT, "no EPSS score".to_owned()),
        };
        let cves = match &self.cves[..] {
            [] => String::new(),
            [only] => format!(", {only}"),
            [first, rest @ ..] => format!(", {first} and {} more", rest.len()),
        };
        let source = format!("{}{cves}; p from {basis}; interest {attempt_weight} from {reason}", self.id);
        let p = (100.0 * MAX_EXPLOIT_PROBABILITY * exploitability).round() / 100.0;
        Some(Exploit { p, attempt_weight, is_externally_exploitable, source })
    }
}

struct CvssVector<'a> {
    text: &'a str,
    /// Version 3 is preferred, since version 4 has no weights of its own.
    version_priority: u8,
    /// CVSS exploitability as a fraction of its maximum; `None` if it needs local access or user interaction.
    exploitability: Option<f64>,
    has_network_vector: bool,
    grants_control: bool,
    has_data_impact: bool,
}

impl<'a> CvssVector<'a> {
    /// Infers the version from the metrics, since scanners write the prefix inconsistently or omit it.
    fn parse(text: &'a str) -> Option<Self> {
        let get_metric = |key: &str| {
            let mut pairs = text.split(['/', '#', '(', ')']).filter_map(|pair| pair.trim().split_once(':'));
            pairs.find(|&(candidate, _)| candidate == key).map(|(_, value)| value)
        };
        let (access, complexity) = (get_metric("AV")?, get_metric("AC")?);
        let get_impact = |key| get_metric(key).or_else(|| get_metric(&format!("V{key}")));
        let (confidentiality, integrity, availability) = (get_impact("C")?, get_impact("I")?, get_impact("A")?);
        let (version_priority, exploitability, grants_control) = if let Some(authentication) = get_metric("Au") {
            let weights = [
                get_relative_weight(access, &[("N", 1.0), ("A", 0.646)]),
                get_relative_weight(complexity, &[("L", 0.71), ("M", 0.61), ("H", 0.35)]),
                get_relative_weight(authentication, &[("N", 0.704), ("S", 0.56), ("M", 0.45)]),
            ];
            // Version 2 rates code that runs as an ordinary user as partial on all three.
            let is_partial = ![confidentiality, integrity, availability].contains(&"N");
            (0, weights.into_iter().product(), is_partial || [confidentiality, integrity] == ["C"; 2])
        } else {
            let (low, high) = if get_metric("S") == Some("C") { (0.68, 0.5) } else { (0.62, 0.27) };
            let complexity = if get_metric("AT") == Some("P") { "H" } else { complexity };
            let weights = [
                get_relative_weight(access, &[("N", 0.85), ("A", 0.62)]),
                get_relative_weight(complexity, &[("L", 0.77), ("H", 0.44)]),
                get_relative_weight(get_metric("PR")?, &[("N", 0.85), ("L", low), ("H", high)]),
                get_relative_weight(get_metric("UI")?, &[("N", 1.0)]),
            ];
            let version_priority = if get_metric("AT").is_some() { 1 } else { 2 };
            (version_priority, weights.into_iter().product(), [confidentiality, integrity] == ["H"; 2])
        };
        let has_data_impact = [confidentiality, integrity] != ["N"; 2];
        let has_network_vector = access == "N";
        Some(Self { text, version_priority, exploitability, has_network_vector, grants_control, has_data_impact })
    }
}

/// The weight of `value` divided by the first weight, which is the highest.
fn get_relative_weight(value: &str, weights: &[(&str, f64)]) -> Option<f64> {
    weights.iter().find(|(candidate, _)| *candidate == value).map(|(_, weight)| weight / weights[0].1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derives_exploit_only_for_remote_compromise() {
        let compute_probability = |vector: &str| {
            let finding = Finding { vectors: vec![vector.into()], ..Finding::default() };
            finding.derive_exploit(&ThreatIntelligence::default()).map(|exploit| exploit.p)
        };
        for (vector, expected) in [
            ("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H", Some(0.9)),
            // Exploitability 2.2 and 3.1, of 3.9.
            ("CVSS:3.0/AV:N/AC:H/PR:N/UI:N/S:U/C:H/I:H/A:H", Some(0.51)),
            ("CVSS:3.1/AV:N/AC:L/PR:L/UI:N/S:C/C:H/I:H/A:H", Some(0.72)),
            ("CVSS:4.0/AV:N/AC:L/AT:P/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N", Some(0.51)),
            // Exploitability 8.6 of 10.
            ("CVSS2#AV:N/AC:M/Au:N/C:P/I:P/A:P", Some(0.77)),
            ("(AV:N/AC:L/Au:N/C:C/I:C/A:N)", Some(0.9)),
            ("CVSS2#AV:N/AC:L/Au:N/C:P/I:P/A:N", None),
            ("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:H", None),
            ("CVSS:3.1/AV:L/AC:L/PR:L/UI:N/S:U/C:H/I:H/A:H", None),
            ("CVSS:3.1/AV:N/AC:L/PR:N/UI:R/S:U/C:H/I:H/A:H", None),
            ("CVSS:3.1/AV:N/AC:L", None),
        ] {
            assert_eq!(compute_probability(vector), expected, "{vector}");
        }
    }
}
