//! A model as JSON objects keyed by id, so that one recursive merge handles every key.

use bagwatch_engine::model::Model;
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::names::normalize_name;
use foldhash::{HashMap, HashSet};
use serde_json::Value;

use crate::model::{self, Format};

pub(super) type JsonObject = serde_json::Map<String, Value>;

/// The top-level keys whose values are objects keyed by id.
pub(super) const SECTION_KEYS: [&str; 4] = ["nodes", "edges", "sensors", "groups"];
/// The sections that are lists in the file.
const LIST_KEYS: [&str; 3] = ["nodes", "edges", "sensors"];

pub(super) struct ModelTree {
    pub root: JsonObject,
    /// The ids in each of [`LIST_KEYS`], in the model's order.
    id_order: [Vec<String>; 3],
}

impl ModelTree {
    pub fn from_model(model: &Model) -> Self {
        let json = model::to_bytes(model, Format::Json);
        let mut root: JsonObject = serde_json::from_slice(&json).expect("a model is written as a JSON object");
        let nodes = model.nodes.iter().map(|node| node.id.clone()).collect();
        let id_order: [Vec<_>; 3] =
            [nodes, model.generate_edge_ids(), model.sensors.iter().map(|sensor| sensor.id.clone()).collect()];
        for (key, ids) in LIST_KEYS.into_iter().zip(&id_order) {
            let items = if let Some(Value::Array(items)) = root.remove(key) { items } else { Vec::new() };
            root.insert(key.into(), ids.iter().cloned().zip(items).collect());
        }
        root.entry("groups").or_insert(JsonObject::new().into());
        Self { root, id_order }
    }
}

pub(super) fn get_section<'a>(root: &'a JsonObject, key: &str) -> &'a JsonObject {
    root[key].as_object().expect("every tree has every section")
}

fn get_section_mut<'a>(root: &'a mut JsonObject, key: &str) -> &'a mut JsonObject {
    root[key].as_object_mut().expect("every tree has every section")
}

/// Lists come in the order of the first tree, and then of the second.
pub(super) fn into_model(mut root: JsonObject, trees: [&ModelTree; 2]) -> Result<Model, InputError> {
    for (index, key) in LIST_KEYS.into_iter().enumerate() {
        let mut items = std::mem::take(get_section_mut(&mut root, key));
        root[key] = trees.iter().flat_map(|tree| &tree.id_order[index]).filter_map(|id| items.remove(id)).collect();
    }
    model::parse(&Value::from(root).to_string(), "the merged model")
}

/// Yields a string, or the strings in a list.
fn iter_strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}

/// Restores the nodes and groups that the new import lacks but an edit refers to, and removes references to those
/// that the user deleted.
pub(super) fn repair_references(merged: &mut JsonObject, edited: &JsonObject) {
    let items = |key| get_section(merged, key).values();
    let ignored = merged.get("ignore").and_then(Value::as_array).into_iter().flatten();
    let references = (items("edges").flat_map(|edge| [&edge["from"], &edge["to"]]))
        .chain(items("nodes").map(|node| &node["parents"]))
        .chain(items("groups"))
        .chain(items("sensors").chain(merged.get("graded")).map(|sensor| &sensor["watches"]))
        .chain(ignored.flat_map(|rule| [&rule["node"], &rule["source"]]));
    let mut pending_names: Vec<_> = references.flat_map(iter_strings).map(str::to_owned).collect();
    while let Some(name) = pending_names.pop() {
        for key in ["nodes", "groups"] {
            let is_missing = !get_section(merged, key).contains_key(&name);
            if is_missing && let Some(item) = get_section(edited, key).get(&name) {
                pending_names.extend(iter_strings(item).map(str::to_owned));
                get_section_mut(merged, key).insert(name.clone(), item.clone());
            }
        }
    }
    let defined_names: HashSet<_> =
        ["nodes", "groups"].iter().flat_map(|key| get_section(merged, key).keys().cloned()).collect();
    let is_defined = |name: &Value| iter_strings(name).all(|name| defined_names.contains(name));
    get_section_mut(merged, "edges").retain(|_, edge| is_defined(&edge["from"]) && is_defined(&edge["to"]));
    let groups = get_section_mut(merged, "groups").values_mut();
    groups.filter_map(Value::as_array_mut).for_each(|members| members.retain(is_defined));
}

/// If two nodes have the same address, the user's assignment wins, and otherwise the new import's.
pub(super) fn resolve_address_conflicts(
    merged: &mut JsonObject,
    base: &JsonObject,
    edited: &JsonObject,
    incoming: &JsonObject,
) {
    let collect_assignments = |root| -> Vec<(String, String)> {
        let nodes = get_section(root, "nodes").iter();
        nodes
            .flat_map(|(id, node)| iter_strings(&node["addresses"]).map(move |name| (normalize_name(name), id.clone())))
            .collect()
    };
    let imported = HashSet::from_iter(collect_assignments(base));
    let assignments = HashSet::from_iter(collect_assignments(merged));
    let user_assignments = collect_assignments(edited).into_iter().filter(|assignment| !imported.contains(assignment));
    // Later assignments overwrite earlier ones.
    let candidates = collect_assignments(incoming).into_iter().chain(user_assignments);
    let owners: HashMap<_, _> = candidates.filter(|assignment| assignments.contains(assignment)).collect();
    let ids: HashSet<_> = get_section(merged, "nodes").keys().cloned().collect();
    for (id, node) in get_section_mut(merged, "nodes") {
        let is_owned = |name: &str| {
            (name == id || !ids.contains(name)) && owners.get(&normalize_name(name)).is_none_or(|owner| owner == id)
        };
        if let Some(Value::Array(addresses)) = node.get_mut("addresses") {
            addresses.retain(|name| iter_strings(name).all(is_owned));
        }
    }
}
