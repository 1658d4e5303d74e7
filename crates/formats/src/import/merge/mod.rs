//! A three-way merge of the previous import (`base`), the user's version of it (`edited`) and a new import.

mod identity;
mod tree;

use bagwatch_engine::model::Model;
use bagwatch_ingest::InputError;
use foldhash::HashSet;
use serde_json::{Map, Value};
use tree::{JsonObject, ModelTree, SECTION_KEYS};

pub(super) struct MergeResult {
    pub model: Model,
    /// A description of each of the user's edits.
    pub edits: Vec<String>,
}

/// Where `edited` and `incoming` both differ from `base`, `edited` wins. Fails if the result is not a valid model.
pub(super) fn merge_models(mut base: Model, mut edited: Model, mut incoming: Model) -> Result<MergeResult, InputError> {
    let mut edits = identity::align_node_ids(&mut base, &mut edited, &mut incoming);
    let [base, edited, incoming] = [base, edited, incoming].map(|model| ModelTree::from_model(&model));
    describe_edits(&base.root, &edited.root, &incoming.root, &mut edits);
    let mut merged = merge_objects(&base.root, &edited.root, &incoming.root);
    tree::repair_references(&mut merged, &edited.root);
    tree::resolve_address_conflicts(&mut merged, &base.root, &edited.root, &incoming.root);
    Ok(MergeResult { model: tree::into_model(merged, [&incoming, &edited])?, edits })
}

fn merge_values(base: Option<&Value>, edited: Option<&Value>, incoming: Option<&Value>) -> Option<Value> {
    match (edited, incoming) {
        _ if edited == base => incoming.cloned(),
        _ if incoming == base => edited.cloned(),
        (Some(Value::Object(edited)), Some(Value::Object(incoming))) => {
            Some(merge_objects(base.and_then(Value::as_object).unwrap_or(&Map::new()), edited, incoming).into())
        }
        // The lists that importers write are sets: a group's members and a node's addresses.
        (Some(Value::Array(edited)), Some(Value::Array(incoming))) => {
            let base: HashSet<_> = base.and_then(Value::as_array).into_iter().flatten().collect();
            let (edited_items, mut visited) = (edited.iter().collect::<HashSet<_>>(), HashSet::default());
            let items = incoming.iter().filter(|item| edited_items.contains(item) || !base.contains(item));
            let items = items.chain(edited.iter().filter(|item| !base.contains(item)));
            Some(items.filter(|&item| visited.insert(item)).cloned().collect())
        }
        _ => edited.cloned(),
    }
}

fn merge_objects(base: &JsonObject, edited: &JsonObject, incoming: &JsonObject) -> JsonObject {
    let merge_entry =
        |key: &String| Some((key.clone(), merge_values(base.get(key), edited.get(key), incoming.get(key))?));
    iter_key_union(incoming, edited).filter_map(merge_entry).collect()
}

fn iter_key_union<'a>(first: &'a JsonObject, second: &'a JsonObject) -> impl Iterator<Item = &'a String> {
    first.keys().chain(second.keys().filter(|&key| !first.contains_key(key)))
}

fn iter_changed_keys<'a>(base: &'a JsonObject, edited: &'a JsonObject) -> impl Iterator<Item = &'a str> {
    iter_key_union(base, edited).filter(|&key| base.get(key) != edited.get(key)).map(String::as_str)
}

fn describe_edits(base: &JsonObject, edited: &JsonObject, incoming: &JsonObject, edits: &mut Vec<String>) {
    for key in iter_changed_keys(base, edited) {
        let Some(item_kind) = key.strip_suffix('s').filter(|_| SECTION_KEYS.contains(&key)) else {
            edits.push(format!("changed `{key}`"));
            continue;
        };
        let [base, edited, incoming] = [base, edited, incoming].map(|root| tree::get_section(root, key));
        for id in iter_changed_keys(base, edited) {
            let action = match (base.get(id), edited.get(id)) {
                (None, _) => "added".to_owned(),
                (_, None) => "removed".to_owned(),
                (Some(Value::Object(base)), Some(Value::Object(edited))) => {
                    format!("changed `{}` of", iter_changed_keys(base, edited).collect::<Vec<_>>().join("`, `"))
                }
                _ => "changed".to_owned(),
            };
            let is_removed_upstream = base.contains_key(id) && edited.contains_key(id) && !incoming.contains_key(id);
            let suffix = if is_removed_upstream { ", which is no longer in the sources" } else { "" };
            edits.push(format!("{action} {item_kind} `{id}`{suffix}"));
        }
    }
}
