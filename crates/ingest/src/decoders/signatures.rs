//! Classifies a Suricata or Snort rule by its message, class and priority.

use bagwatch_engine::events::{Category, Severity};
use bagwatch_engine::model::TrafficEnd;

use crate::alert::{AlertSubject, DecodedAlert, Text, Traffic};
use crate::record::Record;

/// A rule that fired on a packet.
pub(super) struct Signature<'a> {
    pub message: Text<'a>,
    pub generator: Text<'a>,
    pub id: Text<'a>,
    /// The description of its `classtype`.
    pub class: Text<'a>,
    pub severity: Option<Severity>,
    pub is_blocked: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum SignatureKind {
    /// A malformed packet.
    Anomaly,
    /// A matter of policy or of an address's reputation, whatever its priority.
    Informational,
    Probe,
    Exploit,
    /// An exploit that a server sends to a browser or a reader.
    ClientExploit,
    /// An implant's command-and-control traffic.
    Implant,
    /// A reply that only a compromised host sends.
    AttackResponse,
    Unknown,
}

/// By the Snort preprocessor that raised the alert. Such alerts have no family, and often no class.
fn classify_by_generator(generator: &str) -> Option<SignatureKind> {
    match generator {
        // The packet decoder, and the reassembly of fragments and of streams.
        "116" | "123" | "129" => Some(SignatureKind::Anomaly),
        "122" => Some(SignatureKind::Probe),
        _ => None,
    }
}

/// By the rule's family: the word after `ET`, `ETPRO` or `GPL`, or Snort's first word.
fn classify_by_family(message: &str, is_reply: bool) -> Option<SignatureKind> {
    let mut tokens = message.split(' ');
    let family = tokens.next().and_then(|first| match first {
        "ET" | "ETPRO" | "GPL" => tokens.next(),
        _ => Some(first),
    })?;
    Some(match family {
        "SURICATA" => SignatureKind::Anomaly,
        "SCAN" | "INDICATOR-SCAN" => SignatureKind::Probe,
        // Older rule sets file these probes of databases under policy.
        "POLICY" if message.contains(" Suspicious inbound to ") => SignatureKind::Probe,
        // Shellcode targets its receiver.
        "SHELLCODE" | "INDICATOR-SHELLCODE" if is_reply => SignatureKind::ClientExploit,
        "EXPLOIT" | "SHELLCODE" | "INDICATOR-SHELLCODE" => SignatureKind::Exploit,
        "WEB_CLIENT" | "EXPLOIT_KIT" | "EXPLOIT-KIT" | "ACTIVEX" | "PHISHING" => SignatureKind::ClientExploit,
        "ATTACK_RESPONSE" | "ATTACK-RESPONSES" => SignatureKind::AttackResponse,
        "CNC" | "MALWARE-CNC" | "COINMINER" => SignatureKind::Implant,
        "POLICY" | "INFO" | "HUNTING" | "CHAT" | "GAMES" | "P2P" | "ADWARE_PUP" | "ICMP_INFO" | "APP-DETECT"
        | "CINS" | "DROP" | "COMPROMISED" | "TOR" | "3CORESec" | "DYN_DNS" | "FILE_SHARING" | "REMOTE_ACCESS"
        | "FILE-IDENTIFY" | "USER_AGENTS" | "JA3" => SignatureKind::Informational,
        _ if family.starts_with("POLICY-") || family.starts_with("PUA-") => SignatureKind::Informational,
        _ if family.starts_with("BROWSER-") || family.starts_with("FILE-") => SignatureKind::ClientExploit,
        _ => return None,
    })
}

const TROJAN_CLASSES: [&str; 2] = ["A Network Trojan was detected", "A Network Trojan was Detected"];

fn classify_by_class(class: &str) -> SignatureKind {
    match class {
        _ if TROJAN_CLASSES.contains(&class) => SignatureKind::Implant,
        "Malware Command and Control Activity Detected"
        | "Domain Observed Used for C2 Detected"
        | "Targeted Malicious Activity was Detected"
        | "Crypto Currency Mining Activity Detected"
        | "Known malware command and control traffic" => SignatureKind::Implant,
        "Attempted Administrator Privilege Gain"
        | "Attempted User Privilege Gain"
        | "Successful Administrator Privilege Gain"
        | "Successful User Privilege Gain"
        | "Web Application Attack"
        | "Executable code was detected"
        | "Executable Code was Detected"
        | "Attempt to login by a default username and password" => SignatureKind::Exploit,
        "Exploit Kit Activity Detected" => SignatureKind::ClientExploit,
        "Detection of a Network Scan" | "Attempted Information Leak" => SignatureKind::Probe,
        "Potential Corporate Privacy Violation"
        | "Possibly Unwanted Program Detected"
        | "Device Retrieving External IP Address Detected"
        | "Inappropriate Content was Detected"
        | "Not Suspicious Traffic" => SignatureKind::Informational,
        _ => SignatureKind::Unknown,
    }
}

pub(super) fn parse_priority(priority: &str) -> Option<Severity> {
    match priority.parse::<u8>().ok()? {
        0 => None,
        1 => Some(Severity::High),
        2 => Some(Severity::Medium),
        3 => Some(Severity::Low),
        _ => Some(Severity::Info),
    }
}

/// Where the log gives no direction, a packet from a service port to an ephemeral port counts as a reply.
pub(super) fn is_likely_reply(source_port: &str, destination_port: &str) -> bool {
    const FIRST_CLIENT_PORT: u16 = 32_768;
    match (source_port.parse::<u16>(), destination_port.parse::<u16>()) {
        (Ok(source @ 1..), Ok(destination)) => {
            destination >= 1024 && source < 1024 || destination >= FIRST_CLIENT_PORT && source < 10_000
        }
        _ => false,
    }
}

impl<'a> Signature<'a> {
    pub fn into_alert(self, time: Text<'a>, mut traffic: Traffic<'a>) -> DecodedAlert<'a> {
        let kind = classify_by_generator(&self.generator)
            .or_else(|| classify_by_family(&self.message, traffic.is_reply))
            .unwrap_or_else(|| classify_by_class(&self.class));
        let max_severity = match kind {
            SignatureKind::Anomaly => Severity::Info,
            // Tools such as PsExec are filed under policy, with this class.
            SignatureKind::Informational if TROJAN_CLASSES.contains(&&*self.class) => Severity::Medium,
            SignatureKind::Informational => Severity::Low,
            _ => Severity::Critical,
        };
        let default_severity = (max_severity < Severity::Critical).then_some(max_severity);
        let severity = self.severity.map(|severity| severity.min(max_severity)).or(default_severity);
        let category = match kind {
            SignatureKind::Probe => Some(Category::Reconnaissance),
            // A blocked attempt is evidence about its source, and not about its target.
            SignatureKind::Exploit | SignatureKind::ClientExploit if self.is_blocked => Some(Category::Reconnaissance),
            SignatureKind::Exploit | SignatureKind::ClientExploit => Some(Category::Exploit),
            SignatureKind::Implant | SignatureKind::AttackResponse => Some(Category::Compromise),
            SignatureKind::Anomaly | SignatureKind::Informational | SignatureKind::Unknown => None,
        };
        traffic.victim = traffic.victim.or(match kind {
            SignatureKind::AttackResponse => Some(TrafficEnd::Source),
            SignatureKind::ClientExploit if traffic.is_reply => Some(TrafficEnd::Destination),
            SignatureKind::ClientExploit => Some(TrafficEnd::Source),
            _ => None,
        });
        let rule_number = match &*self.generator {
            "" | "1" => self.id,
            generator => format!("{generator}:{}", self.id).into(),
        };
        let record = Record { rule: self.message, severity, category, ..Record::default() };
        DecodedAlert::new(record, time, rule_number, AlertSubject::Traffic(traffic))
    }
}
