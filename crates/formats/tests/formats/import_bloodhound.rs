//! BloodHound collections and OpenGraph files, all synthetic.

use std::io::{Cursor, Write};

use bagwatch_engine::model::{Gate, Model, Node};
use bagwatch_engine::risk::{RiskOptions, compute_posterior};
use bagwatch_formats::import::{ImportOptions, ImportResult, Source, import_sources};
use bagwatch_ingest::InputError;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::import_mulval::is_valid_model;
use crate::make_seeded_config;
use crate::mutation::mutation_strategy;

const DOMAIN_SID: &str = "S-1-5-21-1-2-3";

fn format_sid(rid: u32) -> String {
    format!("{DOMAIN_SID}-{rid}")
}

fn build_reference(rid: u32) -> Value {
    json!({"ObjectIdentifier": format_sid(rid), "ObjectType": "Base"})
}

fn build_ace(rid: u32, right: &str) -> Value {
    json!({"PrincipalSID": format_sid(rid), "PrincipalType": "Group", "RightName": right})
}

fn build_object(rid: u32, name: &str, mut fields: Value) -> Value {
    fields["ObjectIdentifier"] = format_sid(rid).into();
    fields["Properties"] = json!({"name": name, "domainsid": DOMAIN_SID, "enabled": name != "OLD"});
    fields
}

/// ANN administers PC through HELPDESK, BOB is logged on there, and BOB's two groups add up to DCSync.
fn build_collection() -> Vec<String> {
    let build_file =
        |kind: &str, data: Value| json!({"data": data, "meta": {"type": kind, "count": 0, "version": 6}}).to_string();
    let admins =
        json!([{"ObjectIdentifier": format_sid(2000) + "-544", "Collected": true, "Results": [build_reference(3000)]}]);
    let sessions =
        json!({"Collected": true, "Results": [{"ComputerSID": format_sid(2000), "UserSID": format_sid(1001)}]});
    let rights = [build_ace(3001, "GetChanges"), build_ace(3002, "GetChangesAll"), build_ace(512, "GenericAll")];
    vec![
        build_file(
            "computers",
            json!([build_object(2000, "PC.LAB.TEST", json!({"LocalGroups": admins, "Sessions": sessions}))]),
        ),
        build_file(
            "domains",
            json!([{"ObjectIdentifier": DOMAIN_SID, "Properties": {"name": "LAB.TEST"}, "Aces": rights}]),
        ),
        build_file(
            "users",
            json!([
                build_object(
                    1000,
                    "ANN",
                    json!({"Aces": [build_ace(512, "GenericAll"), build_ace(3003, "GenericAll")], "ContainedBy": null})
                ),
                build_object(1001, "BOB", json!({"Aces": [build_ace(1000, "Enroll")]})),
                build_object(1002, "OLD", json!({"PrimaryGroupSID": format_sid(512)})),
            ]),
        ),
        build_file(
            "groups",
            json!([
                build_object(512, "DOMAIN ADMINS", json!({})),
                build_object(3000, "HELPDESK", json!({"Members": [build_reference(1000)]})),
                build_object(3001, "SYNC A", json!({"Members": [build_reference(1001)]})),
                build_object(3002, "SYNC B", json!({"Members": [build_reference(1001)]})),
                build_object(3003, "EMPTY", json!({"Members": []})),
            ]),
        ),
    ]
}

const OPEN_GRAPH: &str = r#"{"graph": {
"nodes": [{"id": "1", "kinds": ["Robot"], "properties": {"name": "A"}}, {"id": "2", "kinds": ["Computer"], "properties": {"name": "B"}}],
"edges": [{"kind": "Drives", "start": {"value": "1"}, "end": {"match_by": "name", "value": "b"}},
{"kind": "HasSession", "start": {"match_by": "property", "property_matchers": [{"key": "objectid", "value": "2"}]}, "end": {"value": "1"}},
{"kind": "Drives", "start": {"value": "1"}, "end": {"match_by": "name", "value": "nobody"}}]}}"#;

fn import_files<T: AsRef<[u8]>>(files: &[T]) -> Result<ImportResult, InputError> {
    let sources = files.iter().map(|bytes| Source::from_bytes(bytes.as_ref(), "file"));
    import_sources(sources.collect::<Result<_, _>>()?, &ImportOptions::default())
}

fn build_zip(entries: impl IntoIterator<Item = (String, String)>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in entries {
        let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        archive.start_file(name, options).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn build_collection_archive() -> Vec<u8> {
    let files = build_collection()
        .into_iter()
        .zip(0..)
        .map(|(text, index)| (format!("../{index}.json"), format!("\u{feff}{text}")));
    build_zip(files.chain([("__MACOSX/._0.json".into(), "\0".into())]))
}

fn get_node<'a>(model: &'a Model, id: &str) -> &'a Node {
    model.nodes.iter().find(|node| node.id == id).unwrap()
}

/// The probability that the domain is compromised if only `start` is attacked from outside.
fn compute_domain_risk(mut model: Model, start: &str) -> f64 {
    model.nodes.iter_mut().for_each(|node| node.external = f64::from(node.id == start).into());
    assert_eq!(model.nodes[0].id, "LAB.TEST");
    compute_posterior(&model, &[], RiskOptions::default(), &mut |_, _| {}).unwrap().marginals()[1]
}

#[test]
fn accepts_bare_identifier_as_delegation_target() {
    let import_model = |target: Value| {
        let mut files = build_collection();
        let user = build_object(1003, "SERVICE", json!({"AllowedToDelegate": [target]}));
        files.push(json!({"data": [user], "meta": {"type": "users", "version": 5}}).to_string());
        import_files(&files).unwrap().model
    };
    let bare = import_model(format_sid(2000).into());
    assert_eq!(bare, import_model(build_reference(2000)));
    assert!(
        bare.iter_links().any(|link| bare.node(link.from).id == "SERVICE" && bare.node(link.to).id == "PC.LAB.TEST")
    );
}

#[test]
fn prunes_dead_ends_and_separates_accounts_from_hosts() {
    let ImportResult { model, warnings, .. } = import_files(&build_collection()).unwrap();
    let ids: Vec<_> = model.nodes.iter().map(|node| node.id.as_str()).collect();
    assert_eq!(ids[..7], ["LAB.TEST", "PC.LAB.TEST", "ANN", "BOB", "HELPDESK", "SYNC A", "SYNC B"]);
    assert_eq!(ids[7..], ["GetChanges on LAB.TEST", "GetChangesAll on LAB.TEST", "DCSync on LAB.TEST"]);
    assert_eq!(get_node(&model, "PC.LAB.TEST").addresses, ["PC"]);
    assert_eq!(model.nodes.iter().filter_map(|node| node.host.as_deref()).collect::<Vec<_>>(), ["PC.LAB.TEST"]);
    assert_eq!((get_node(&model, "LAB.TEST").value, get_node(&model, "HELPDESK").value), (Some(100.0), Some(0.0)));
    assert!(warnings.concat().contains("not followed: Enroll (1)") && warnings.concat().contains("ADCS"));
}

#[test]
fn requires_both_rights_for_dcsync() {
    let model = import_files(&build_collection()).unwrap().model;
    assert_eq!(get_node(&model, "DCSync on LAB.TEST").gate, Gate::And);
    assert!((compute_domain_risk(model.clone(), "ANN") - 0.9 * 0.6).abs() < 1e-12);
    assert_eq!(compute_domain_risk(model, "SYNC A"), 0.0);

    let mut files = build_collection();
    files[1] = files[1].replace(&format_sid(3002), &format_sid(3003));
    assert_eq!(compute_domain_risk(import_files(&files).unwrap().model, "BOB"), 0.0);
    files[1] = files[1].replace(&format_sid(3003), &format_sid(3001));
    assert_eq!(compute_domain_risk(import_files(&files).unwrap().model, "SYNC A"), 1.0);
}

#[test]
fn ignores_archiving_file_order_and_legacy_layout() {
    let expected = import_files(&build_collection()).unwrap().model;
    assert_eq!(import_files(&[build_collection_archive()]).unwrap().model, expected);
    let mut files = build_collection();
    let mut computers: Value = serde_json::from_str(&files[0]).unwrap();
    computers["data"][0]["LocalAdmins"] = computers["data"][0]["LocalGroups"].take()[0].take();
    files[0] = computers.to_string();
    files.reverse();
    assert_eq!(import_files(&files).unwrap().model, expected);
}

#[test]
fn bounds_total_attempt_rate_per_node() {
    let model = import_files(&build_collection()).unwrap().model;
    let mut rates = vec![0.0; model.nodes.len()];
    for link in model.iter_links() {
        rates[link.from as usize] += model.edges[link.edge as usize].probability.per_day.unwrap_or(0.0);
    }
    assert!(rates.iter().all(|&rate| rate < 0.101) && rates[0] > 0.099, "{rates:?}");
}

#[test]
fn resolves_opengraph_endpoints_by_id_or_name() {
    let ImportResult { model, warnings, .. } = import_files(&[OPEN_GRAPH]).unwrap();
    let edges: Vec<_> =
        model.generate_edge_ids().into_iter().zip(model.edges.iter().map(|edge| edge.probability.p)).collect();
    assert_eq!(edges, [("B->A".to_owned(), 0.6), ("A->B".to_owned(), 0.5)]);
    assert!(warnings.concat().contains("Drives (1)") && warnings.concat().contains("left out 1 OpenGraph edge"));
}

#[test]
fn rejects_oversized_or_truncated_input() {
    let mut oversized_archive = build_zip([("users.json".to_owned(), "{}".to_owned())]);
    let size_offset = oversized_archive.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap() + 24;
    oversized_archive[size_offset..size_offset + 4].copy_from_slice(&(2u32 << 30).to_le_bytes());
    let users = &build_collection()[2];
    for (bytes, message) in [
        (oversized_archive, "passes a limit"),
        (build_zip((0..10_001).map(|index| (format!("{index}.json"), String::new()))), "passes a limit"),
        (build_collection_archive()[..200].to_vec(), "cannot read the zip archive"),
        (users.replace("null", &"[".repeat(100)).into(), "more than 64 levels"),
        (users[..users.len() - 9].into(), "EOF"),
        (users.replace("\"version\":6", "\"version\":3").into(), "too old"),
        (br#"{"users":[{"ObjectIdentifier":"S-1"}],"meta":{"type":"users","version":3}}"#.into(), "too old"),
        (build_collection().remove(3).into(), "no enabled account or computer"),
    ] {
        let error = import_files(&[bytes]).unwrap_err();
        assert!(error.message().contains(message), "{error}");
    }
}

fn is_valid_or_has_help(result: Result<ImportResult, InputError>) -> bool {
    result.map_or_else(|error| error.to_string().contains("help: "), |imported| is_valid_model(&imported.model))
}

proptest! {
    #![proptest_config(make_seeded_config(1500))]

    #[test]
    fn mutated_json_gives_valid_model_or_error_with_help(
        bytes in mutation_strategy(proptest::sample::select([build_collection(), vec![OPEN_GRAPH.to_owned()]].concat()))
    ) {
        let files: Vec<_> = build_collection().into_iter().map(String::into_bytes).chain([bytes]).collect();
        prop_assert!(is_valid_or_has_help(import_files(&files)));
    }

    #[test]
    fn mutated_archive_gives_valid_model_or_error_with_help(index: Index, byte: u8) {
        let mut bytes = build_collection_archive();
        *index.get_mut(&mut bytes) = byte;
        prop_assert!(is_valid_or_has_help(import_files(&[bytes])));
    }
}

#[test]
fn omits_self_loop_of_object_that_is_its_own_domain() {
    let users = r#"{"data":[{"ObjectIdentifier":"S-1-5-21-1","Properties":{"name":"BOB","domainsid":"S-1-5-21-1","enabled":true}}],"meta":{"type":"users","version":6}}"#;
    let sources = vec![Source::from_bytes(users, "users.json").unwrap()];
    let model = import_sources(sources, &ImportOptions::default()).unwrap().model;
    assert_eq!((model.nodes.len(), model.edges.len()), (1, 0));
}
