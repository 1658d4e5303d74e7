//! The objects of a collection and their relations, merged from all files.

use std::collections::BTreeMap;

use bagwatch_ingest::text::error::sanitize_text;
use foldhash::HashMap;

use super::rights::MEMBER_OF;

/// An index into [`Directory::objects`].
pub(super) type ObjectIndex = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ObjectKind {
    Domain,
    Computer,
    User,
    /// An OpenGraph node of a custom kind.
    Custom,
    Group,
    /// A container, a policy, a certificate services object, or an unknown type.
    #[default]
    Other,
    /// A synthetic AND node for holding two rights at once.
    Conjunction,
}

impl ObjectKind {
    /// Accepts an object's type, or a file's type, which is its plural.
    pub fn from_name(type_name: &str) -> Option<Self> {
        let kinds = [
            ("domain", Self::Domain),
            ("computer", Self::Computer),
            ("user", Self::User),
            ("group", Self::Group),
            ("ou", Self::Other),
            ("gpo", Self::Other),
            ("container", Self::Other),
        ];
        let singular = type_name.strip_suffix('s').unwrap_or(type_name);
        kinds.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(singular)).map(|(_, kind)| kind)
    }
}

#[derive(Default)]
pub(super) struct DirectoryObject {
    /// A SID or a GUID, in upper case.
    pub id: String,
    pub name: Option<String>,
    pub kind: ObjectKind,
    /// Whether a file describes it, as opposed to only referencing it.
    pub is_collected: bool,
    pub domain: Option<ObjectIndex>,
    pub is_disabled: bool,
    pub is_deleted: bool,
    pub is_high_value: bool,
}

impl DirectoryObject {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id)
    }
}

/// An edge in the direction of attack.
#[derive(Clone, Copy)]
pub(super) struct Relation {
    pub from: ObjectIndex,
    pub to: ObjectIndex,
    /// An index into [`Directory::edge_kinds`].
    pub kind: u32,
}

/// Totals over all files, before duplicate objects are merged.
#[derive(Default)]
pub(super) struct CollectionCounts {
    pub object_count: usize,
    pub object_counts_by_kind: BTreeMap<ObjectKind, usize>,
    pub ace_count: usize,
    pub opengraph_node_count: usize,
    pub opengraph_edge_count: usize,
    pub unmatched_edge_count: usize,
    pub missing_sessions_count: usize,
    pub missing_local_groups_count: usize,
}

#[derive(Default)]
pub(super) struct Directory {
    pub objects: Vec<DirectoryObject>,
    pub relations: Vec<Relation>,
    /// The name of each kind of edge, and whether an OpenGraph file used it.
    pub edge_kinds: Vec<(String, bool)>,
    /// OpenGraph edges, whose endpoints may name objects of a later file.
    pub unresolved_edges: Vec<([EdgeEndpoint; 2], u32)>,
    pub counts: CollectionCounts,
    object_indices: HashMap<String, ObjectIndex>,
    edge_kind_indices: HashMap<String, u32>,
}

pub(super) enum EdgeEndpoint {
    Object(ObjectIndex),
    Named(String),
}

impl Directory {
    pub fn find_object(&self, id: &str) -> Option<ObjectIndex> {
        self.object_indices.get(id).copied()
    }

    pub fn object(&self, index: ObjectIndex) -> &DirectoryObject {
        &self.objects[index as usize]
    }

    /// Finds or adds the object `id`. `kind` is provisional until a file describes the object.
    pub fn intern_object(&mut self, id: &str, kind: ObjectKind) -> Option<ObjectIndex> {
        if id.is_empty() {
            return None;
        }
        let index = self.find_object(id).unwrap_or_else(|| {
            let id = sanitize_text(id).to_uppercase();
            *self.object_indices.entry(id.clone()).or_insert_with(|| {
                self.objects.push(DirectoryObject { id, ..DirectoryObject::default() });
                self.objects.len() as ObjectIndex - 1
            })
        });
        let object = &mut self.objects[index as usize];
        if !object.is_collected {
            object.kind = object.kind.min(kind);
        }
        Some(index)
    }

    pub fn intern_edge_kind(&mut self, name: &str) -> u32 {
        self.edge_kind_indices.get(name).copied().unwrap_or_else(|| {
            self.edge_kind_indices.insert(name.to_owned(), self.edge_kinds.len() as u32);
            self.edge_kinds.push((sanitize_text(name), false));
            self.edge_kinds.len() as u32 - 1
        })
    }

    pub fn add_relation(&mut self, from: Option<ObjectIndex>, kind: &str, to: Option<ObjectIndex>) {
        if let Some((from, to)) = from.zip(to) {
            let kind = self.intern_edge_kind(kind);
            self.relations.push(Relation { from, to, kind });
        }
    }

    /// Resolves edges by name, each principal's domain and implicit memberships. Call it after the last file.
    pub fn resolve_references(&mut self) {
        self.resolve_named_edges();
        let domains: HashMap<String, ObjectIndex> = (self.objects.iter().zip(0..))
            .filter(|(object, _)| object.kind == ObjectKind::Domain)
            .flat_map(|(domain, index)| [(domain.id.clone(), index), (domain.name().to_uppercase(), index)])
            .collect();
        for (object, index) in self.objects.iter_mut().zip(0..) {
            // A well-known SID is prefixed with its domain's name, and any other SID with its domain's SID.
            let prefix = object.id.split_once("-S-1-").or_else(|| object.id.rsplit_once('-'));
            let prefix_domain = prefix.and_then(|(prefix, _)| domains.get(prefix).copied());
            object.domain =
                if object.kind == ObjectKind::Domain { Some(index) } else { prefix_domain.or(object.domain) };
        }
        for index in 0..self.objects.len() {
            let domain = &self.objects[index];
            if domain.kind == ObjectKind::Domain {
                let members = ["513", "515"].map(|group| self.find_object(&format!("{}-{group}", domain.id)));
                let name = domain.name().to_uppercase();
                let implicit_groups = ["S-1-5-11", "S-1-1-0"].map(|sid| self.find_object(&format!("{name}-{sid}")));
                for implicit_group in implicit_groups {
                    members.into_iter().for_each(|group| self.add_relation(group, MEMBER_OF, implicit_group));
                }
            }
        }
    }

    fn resolve_named_edges(&mut self) {
        if self.unresolved_edges.is_empty() {
            return;
        }
        let mut indices_by_name = HashMap::<String, Option<ObjectIndex>>::default();
        for (object, index) in self.objects.iter().zip(0..) {
            let entry = indices_by_name.entry(object.name().to_uppercase());
            entry.and_modify(|unique_index| *unique_index = None).or_insert(Some(index));
        }
        for (endpoints, kind) in std::mem::take(&mut self.unresolved_edges) {
            let endpoints = endpoints.map(|endpoint| match endpoint {
                EdgeEndpoint::Object(index) => Some(index),
                EdgeEndpoint::Named(name) => indices_by_name.get(&name.to_uppercase()).copied().flatten(),
            });
            match endpoints {
                [Some(from), Some(to)] => self.relations.push(Relation { from, to, kind }),
                _ => self.counts.unmatched_edge_count += 1,
            }
        }
    }
}
