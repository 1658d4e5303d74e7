//! Resolves ids, addresses and host names to nodes.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use bagwatch_engine::model::{Node, NodeIndex};
use bagwatch_engine::suggest::find_closest_match;
use foldhash::HashMap;

use crate::text::table::fold_case;

/// The canonical form of a name: an address in its shortest form, other names in lower case.
pub fn normalize_name(name: &str) -> String {
    let name = name.trim();
    match name.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().to_string(),
        Err(_) => fold_case(name.strip_suffix('.').unwrap_or(name)),
    }
}

/// `None` marks a normalised name that several nodes share.
type NormalizedNameMap = HashMap<String, Option<NodeIndex>>;

/// The names of a model's nodes. All but the ids are indexed lazily, since most files use only ids.
/// Reuse it where many small logs are read against one model.
#[derive(Clone)]
pub struct NameIndex(Arc<NameTables>);

#[derive(Default)]
struct NameTables {
    ids: HashMap<Box<str>, NodeIndex>,
    normalized_names: OnceLock<NormalizedNameMap>,
    hosts: OnceLock<(HashMap<String, NodeIndex>, NormalizedNameMap)>,
    first_labels: OnceLock<NormalizedNameMap>,
}

impl NameIndex {
    /// Of nodes that share an id, the last is found.
    pub fn new(nodes: &[Node]) -> Self {
        let ids = nodes.iter().map(|node| node.id.as_str().into()).zip(0..).collect();
        Self(Arc::new(NameTables { ids, ..NameTables::default() }))
    }

    /// The node with exactly this id.
    pub fn find_by_id(&self, id: &str) -> Option<NodeIndex> {
        self.0.ids.get(id).copied()
    }
}

/// Looks up nodes by any of their names.
pub struct NodeNameResolver<'a> {
    nodes: &'a [Node],
    index: Arc<NameTables>,
}

impl<'a> NodeNameResolver<'a> {
    /// Builds a new [`NameIndex`] of `nodes`.
    pub fn new(nodes: &'a [Node]) -> Self {
        Self::with_index(nodes, &NameIndex::new(nodes))
    }

    /// `index` must be that of `nodes`.
    pub fn with_index(nodes: &'a [Node], index: &NameIndex) -> Self {
        Self { nodes, index: index.0.clone() }
    }

    /// Whether two nodes share an id.
    pub fn has_duplicate_ids(&self) -> bool {
        self.index.ids.len() < self.nodes.len()
    }

    /// The node with exactly this id.
    #[inline]
    pub fn find_by_id(&self, id: &str) -> Option<NodeIndex> {
        self.index.ids.get(id).copied()
    }

    /// By id, then by address, then by an id in other letter case if only one matches. A port is ignored.
    pub fn find_by_any_name(&self, name: &str) -> Option<NodeIndex> {
        self.find_by_id(name).or_else(|| {
            let normalized_names = self.normalized_names();
            let find_without_port =
                || normalized_names.get(&name.parse::<SocketAddr>().ok()?.ip().to_canonical().to_string());
            *normalized_names.get(&normalize_name(name)).or_else(find_without_port)?
        })
    }

    fn normalized_names(&self) -> &NormalizedNameMap {
        self.index.normalized_names.get_or_init(|| {
            let mut normalized_names = build_normalized_map(self.nodes.iter().map(|node| node.id.as_str()).zip(0..));
            for (node, index) in self.nodes.iter().zip(0..) {
                normalized_names.extend(node.addresses.iter().map(|address| (normalize_name(address), Some(index))));
            }
            normalized_names
        })
    }

    /// [`Self::find_by_any_name`] if `name` is an IPv4 address, which has one spelling and so needs no normalisation.
    #[inline]
    pub fn find_by_ipv4(&self, name: &str) -> Option<Option<NodeIndex>> {
        match self.normalized_names().get(name) {
            Some(&Some(node)) => Some(Some(node)),
            _ => name.parse::<Ipv4Addr>().ok().map(|_| None),
        }
    }

    /// `pc1` for `pc1.example.org` or the reverse, unless the model has `pc1` in another domain or in several.
    pub fn find_by_machine_name(&self, name: &str) -> Option<NodeIndex> {
        let first_labels = self.index.first_labels.get_or_init(|| {
            let mut labels = NormalizedNameMap::default();
            for (name, &node) in self.normalized_names() {
                if let Some(label) = extract_first_label(name) {
                    let owner = labels.entry(label.to_owned()).or_insert(node);
                    *owner = node.filter(|_| *owner == node);
                }
            }
            labels
        });
        let name = normalize_name(name);
        match extract_first_label(&name) {
            Some(label) if first_labels.contains_key(label) => None,
            Some(label) => self.find_by_any_name(label).or_else(|| self.find_by_host(label)),
            None => *first_labels.get(&name)?,
        }
    }

    /// The first node of the host of this name.
    pub fn find_by_host(&self, name: &str) -> Option<NodeIndex> {
        let (exact_names, normalized_names) = self.index.hosts.get_or_init(|| {
            let mut exact_names = HashMap::<String, _>::default();
            for (node, index) in self.nodes.iter().zip(0..) {
                if let Some(host) = &node.host {
                    exact_names.entry(host.clone()).or_insert(index);
                }
            }
            let normalized_names = build_normalized_map(exact_names.iter().map(|(host, &node)| (host.as_str(), node)));
            (exact_names, normalized_names)
        });
        exact_names.get(name).copied().or_else(|| *normalized_names.get(&normalize_name(name))?)
    }

    /// The id or address that an unknown name is most likely a misspelling of.
    /// IP addresses get no suggestion, since a near one is just another machine.
    pub fn suggest_name(&self, name: &str) -> Option<&'a str> {
        if name.parse::<IpAddr>().is_ok() {
            return None;
        }
        let short_name = name.split_once('.').and_then(|(short_name, _)| self.find_by_any_name(short_name));
        let names = self.nodes.iter().flat_map(|node| std::iter::once(&node.id).chain(&node.addresses));
        short_name
            .map(|node| self.nodes[node as usize].id.as_str())
            .or_else(|| find_closest_match(name, names.map(String::as_str)))
    }
}

/// The part of a domain name before its first dot.
pub fn extract_first_label(name: &str) -> Option<&str> {
    name.split_once('.').filter(|_| name.parse::<IpAddr>().is_err()).map(|(label, _)| label)
}

fn build_normalized_map<'a>(names: impl Iterator<Item = (&'a str, NodeIndex)>) -> NormalizedNameMap {
    let mut normalized_names = NormalizedNameMap::default();
    for (name, node) in names {
        normalized_names.entry(normalize_name(name)).and_modify(|owner| *owner = None).or_insert(Some(node));
    }
    normalized_names
}
