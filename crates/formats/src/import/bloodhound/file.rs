//! The fields that are read from a collector's JSON file or an OpenGraph file. Any of them may be absent or null.

use std::borrow::Cow;

use bagwatch_ingest::InputError;
use serde::Deserialize;
use serde_json::Value;

const MAX_DEPTH: usize = 64;

/// Borrowed from the file unless it has escapes. Serde never borrows a plain `Option<Cow<str>>`.
#[derive(Deserialize)]
pub(super) struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

pub(super) fn str_or_empty<'a>(string: &'a Option<JsonString>) -> &'a str {
    string.as_ref().map_or("", |string| string.0.trim())
}

pub(super) type OptionalList<T> = Option<Vec<T>>;

#[derive(Deserialize)]
#[serde(bound = "'de: 'a", expecting = "an object with `data` and `meta`, or with `graph`")]
pub(super) struct CollectionFile<'a> {
    pub meta: Option<Meta<'a>>,
    pub data: OptionalList<RawObject<'a>>,
    pub graph: Option<OpenGraph<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub(super) struct Meta<'a> {
    pub r#type: Option<JsonString<'a>>,
    pub version: Option<u32>,
}

/// An object of any type, since `meta` names the type only after the data.
#[derive(Deserialize)]
#[serde(bound = "'de: 'a", rename_all = "PascalCase")]
pub(super) struct RawObject<'a> {
    pub object_identifier: Option<JsonString<'a>>,
    pub properties: Option<Properties<'a>>,
    pub is_deleted: Option<bool>,
    pub aces: OptionalList<Ace<'a>>,
    pub contained_by: Option<Reference<'a>>,
    pub child_objects: OptionalList<Reference<'a>>,
    pub members: OptionalList<Reference<'a>>,
    #[serde(rename = "PrimaryGroupSID")]
    pub primary_group: Option<JsonString<'a>>,
    #[serde(rename = "HasSIDHistory")]
    pub sid_history: OptionalList<Reference<'a>>,
    pub allowed_to_delegate: OptionalList<Delegate<'a>>,
    pub allowed_to_act: OptionalList<Reference<'a>>,
    #[serde(rename = "DumpSMSAPassword")]
    pub service_accounts: OptionalList<Reference<'a>>,
    #[serde(rename = "SPNTargets")]
    pub databases: OptionalList<Session<'a>>,
    pub sessions: Option<CollectionResult<'a, Session<'a>>>,
    pub privileged_sessions: Option<CollectionResult<'a, Session<'a>>>,
    pub registry_sessions: Option<CollectionResult<'a, Session<'a>>>,
    pub local_groups: OptionalList<CollectionResult<'a, Reference<'a>>>,
    // Older collectors write these four instead of `LocalGroups`.
    pub local_admins: Option<CollectionResult<'a, Reference<'a>>>,
    pub remote_desktop_users: Option<CollectionResult<'a, Reference<'a>>>,
    pub dcom_users: Option<CollectionResult<'a, Reference<'a>>>,
    #[serde(rename = "PSRemoteUsers")]
    pub ps_remote_users: Option<CollectionResult<'a, Reference<'a>>>,
    #[serde(rename = "GPOChanges")]
    pub policy_changes: Option<PolicyChanges<'a>>,
    pub links: OptionalList<Reference<'a>>,
    pub trusts: OptionalList<Trust<'a>>,
    // A file of the type `sessions` has only these two.
    #[serde(rename = "ComputerSID")]
    pub computer: Option<JsonString<'a>>,
    #[serde(rename = "UserSID")]
    pub user: Option<JsonString<'a>>,
}

/// Values are left untyped, since collectors and OpenGraph files disagree on their types.
#[derive(Default, Deserialize)]
#[serde(bound = "'de: 'a", default)]
pub(super) struct Properties<'a> {
    pub name: Value,
    pub displayname: Value,
    pub domain: Option<JsonString<'a>>,
    pub domainsid: Option<JsonString<'a>>,
    pub enabled: Value,
    pub highvalue: Value,
    pub isdc: Value,
    pub unconstraineddelegation: Value,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a", rename_all = "PascalCase")]
pub(super) struct Ace<'a> {
    #[serde(rename = "PrincipalSID")]
    pub principal: Option<JsonString<'a>>,
    pub principal_type: Option<JsonString<'a>>,
    pub right_name: Option<JsonString<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a", rename_all = "PascalCase")]
pub(super) struct Reference<'a> {
    #[serde(alias = "GUID", alias = "Guid")]
    pub object_identifier: Option<JsonString<'a>>,
    pub object_type: Option<JsonString<'a>>,
}

/// BloodHound.py used to write the identifier alone.
#[derive(Deserialize)]
#[serde(bound = "'de: 'a", untagged, expecting = "expected an identifier, or an object with `ObjectIdentifier`")]
pub(super) enum Delegate<'a> {
    Bare(Option<JsonString<'a>>),
    Typed(Reference<'a>),
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub(super) struct Session<'a> {
    #[serde(rename = "ComputerSID")]
    pub computer: Option<JsonString<'a>>,
    #[serde(rename = "UserSID")]
    pub user: Option<JsonString<'a>>,
}

/// The result of querying a computer.
#[derive(Deserialize)]
#[serde(bound = "'de: 'a, T: Deserialize<'de>", rename_all = "PascalCase")]
pub(super) struct CollectionResult<'a, T> {
    pub object_identifier: Option<JsonString<'a>>,
    pub collected: Option<bool>,
    pub results: OptionalList<T>,
}

/// The members that group policy puts into local groups.
#[derive(Deserialize)]
#[serde(bound = "'de: 'a", rename_all = "PascalCase")]
pub(super) struct PolicyChanges<'a> {
    pub local_admins: OptionalList<Reference<'a>>,
    pub remote_desktop_users: OptionalList<Reference<'a>>,
    pub dcom_users: OptionalList<Reference<'a>>,
    #[serde(rename = "PSRemoteUsers")]
    pub ps_remote_users: OptionalList<Reference<'a>>,
    pub affected_computers: OptionalList<Reference<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a", rename_all = "PascalCase")]
pub(super) struct Trust<'a> {
    pub target_domain_sid: Option<JsonString<'a>>,
    pub target_domain_name: Option<JsonString<'a>>,
    /// A name, or a number from older collectors.
    #[serde(default)]
    pub trust_type: Value,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub(super) struct OpenGraph<'a> {
    pub nodes: OptionalList<OpenGraphNode<'a>>,
    pub edges: OptionalList<OpenGraphEdge<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub(super) struct OpenGraphNode<'a> {
    pub id: Value,
    pub kinds: OptionalList<Option<JsonString<'a>>>,
    pub properties: Option<Properties<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub(super) struct OpenGraphEdge<'a> {
    pub kind: Option<JsonString<'a>>,
    pub start: OpenGraphEndpoint<'a>,
    pub end: OpenGraphEndpoint<'a>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub(super) struct OpenGraphEndpoint<'a> {
    pub match_by: Option<JsonString<'a>>,
    #[serde(default)]
    pub value: Value,
    pub property_matchers: OptionalList<PropertyMatcher<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub(super) struct PropertyMatcher<'a> {
    pub key: Option<JsonString<'a>>,
    #[serde(default)]
    pub value: Value,
}

pub(super) fn parse_collection_file<'a>(json: &'a str, name: &str) -> Result<CollectionFile<'a>, InputError> {
    if let Some(offset) = find_excess_nesting(json) {
        let error = InputError::new(name, format!("the JSON is nested more than {MAX_DEPTH} levels deep"));
        return Err(error.with_excerpt(json, 1, offset..offset + 1).with_help("check that this is the file you meant"));
    }
    serde_json::from_str(json).map_err(|error| {
        let preceding_lines = json.split_inclusive('\n').take(error.line().saturating_sub(1));
        let offset = preceding_lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let message = error.to_string();
        let reason = message.rsplit_once(" at line ").map_or(&*message, |(reason, _)| reason);
        let help = match error.is_eof() {
            true => "the file is cut off; copy it again, or let the collector finish",
            false => "use the file as SharpHound or another collector wrote it, in version 4, 5 or 6",
        };
        let reason = &reason[..reason.floor_char_boundary(200)];
        InputError::new(name, format!("this is not a BloodHound file: {reason}"))
            .with_excerpt(json, 1, offset..offset + 1)
            .with_help(help)
    })
}

/// The offset at which nesting exceeds [`MAX_DEPTH`]. `serde_json` has no depth limit in ignored fields.
fn find_excess_nesting(json: &str) -> Option<usize> {
    let (mut depth, mut is_in_string, mut is_escaped) = (0usize, false, false);
    json.bytes().position(|byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_DEPTH
    })
}
