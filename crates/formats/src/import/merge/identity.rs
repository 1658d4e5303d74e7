//! Matching of a host across the three models when the user or a newer scan has changed its id.

use bagwatch_engine::model::{Model, Node};
use bagwatch_ingest::text::names::normalize_name;
use foldhash::{HashMap, HashSet};

/// Gives each host one id in all three models: the user's if they renamed it, else the newer one.
/// Returns a description of each of the user's renames.
pub(super) fn align_node_ids(base: &mut Model, edited: &mut Model, incoming: &mut Model) -> Vec<String> {
    let user_renames = detect_renames(base, edited);
    let mut edits: Vec<_> = user_renames.iter().map(|(old, new)| format!("renamed node `{old}` to `{new}`")).collect();
    edits.sort();
    let scan_renames = detect_renames(base, incoming);
    let inverse_renames = scan_renames.iter().map(|(old, new)| (new.clone(), old.clone()));
    rename_nodes(incoming, &inverse_renames.filter(|(_, old)| user_renames.contains_key(old)).collect());
    rename_nodes(incoming, &user_renames);
    rename_nodes(base, &user_renames);
    let used_ids = collect_node_ids(edited);
    let scan_renames = scan_renames.into_iter().filter(|(_, new)| !used_ids.contains(new.as_str())).collect();
    rename_nodes(base, &scan_renames);
    rename_nodes(edited, &scan_renames);

    // The new import may contain a host that the user added manually.
    let (base_ids, incoming_ids) = (collect_node_ids(base), collect_node_ids(incoming));
    let user_nodes =
        edited.nodes.iter().filter(|node| !base_ids.contains(&*node.id) && !incoming_ids.contains(&*node.id));
    let nodes_by_name = index_nodes_by_name(user_nodes);
    let mut used_ids = HashSet::default();
    let matched_ids = incoming.nodes.iter().filter(|node| !base_ids.contains(&*node.id)).filter_map(|node| {
        let user_node = iter_normalized_names(node).find_map(|name| nodes_by_name.get(&name))?;
        used_ids.insert(&user_node.id).then(|| (node.id.clone(), user_node.id.clone()))
    });
    let matched_ids = matched_ids.collect();
    rename_nodes(incoming, &matched_ids);
    edits
}

fn collect_node_ids(model: &Model) -> HashSet<&str> {
    model.nodes.iter().map(|node| node.id.as_str()).collect()
}

fn iter_normalized_names(node: &Node) -> impl Iterator<Item = String> {
    std::iter::once(&node.id).chain(&node.addresses).map(|name| normalize_name(name))
}

fn index_nodes_by_name<'a>(nodes: impl Iterator<Item = &'a Node>) -> HashMap<String, &'a Node> {
    nodes.flat_map(|node| iter_normalized_names(node).map(move |name| (name, node))).collect()
}

/// A rename requires that one node's id is among the other's names. A shared address is not sufficient, since
/// DHCP reassigns addresses.
fn detect_renames(before: &Model, after: &Model) -> HashMap<String, String> {
    let (old_ids, new_ids) = (collect_node_ids(before), collect_node_ids(after));
    let nodes_by_name = index_nodes_by_name(after.nodes.iter().filter(|node| !old_ids.contains(&*node.id)));
    let mut used_ids = HashSet::default();
    let find_rename = |old: &Node| {
        let new = iter_normalized_names(old).find_map(|name| {
            nodes_by_name.get(&name).filter(|new| name == normalize_name(&old.id) || name == normalize_name(&new.id))
        })?;
        used_ids.insert(&new.id).then(|| (old.id.clone(), new.id.clone()))
    };
    before.nodes.iter().filter(|node| !new_ids.contains(&*node.id)).filter_map(find_rename).collect()
}

/// Skips a node whose new id is already in use.
fn rename_nodes(model: &mut Model, new_ids: &HashMap<String, String>) {
    let used_ids: HashSet<_> = model.nodes.iter().map(|node| node.id.clone()).collect();
    for node in &mut model.nodes {
        if let Some(id) = new_ids.get(&node.id).filter(|&id| !used_ids.contains(id)) {
            node.id.clone_from(id);
        }
    }
}
