//! Resolution of node and group names.

use bagwatch_engine::model::{Endpoint, Group, Node, NodeIndex, SensorCoverage};
use bagwatch_engine::suggest::find_closest_match;
use bagwatch_ingest::text::error::quote_text;
use bagwatch_ingest::text::names::{NodeNameResolver, normalize_name};
use foldhash::HashMap;

use super::error::{ErrorPath, PathSegment, ValidationError, convert_items, find_first_duplicate};
use super::values::{Groups, Names, OneOrMany};

pub(super) struct Scope<'a> {
    pub nodes: &'a [Node],
    pub names: NodeNameResolver<'a>,
    groups: HashMap<String, u32>,
}

impl<'a> Scope<'a> {
    /// Fails unless each id and each address belongs to one node.
    pub fn new(nodes: &'a [Node]) -> Result<Self, ValidationError> {
        let scope = Self { nodes, names: NodeNameResolver::new(nodes), groups: HashMap::default() };
        if scope.names.has_duplicate_ids()
            && let Some((index, id)) = find_first_duplicate(nodes.iter().map(|node| node.id.as_str()))
        {
            return Err(ValidationError::duplicate("node", id).with_path("id").with_path(index));
        }
        scope.check_addresses()?;
        Ok(scope)
    }

    fn check_addresses(&self) -> Result<(), ValidationError> {
        let mut owners = HashMap::default();
        for (index, node) in self.nodes.iter().enumerate() {
            for (address_index, address) in node.addresses.iter().enumerate() {
                let first_owner = *owners.entry(normalize_name(address)).or_insert(index);
                let id_owner = self.names.find_by_id(address).map(|node| node as usize);
                if let Some(other) = [Some(first_owner), id_owner].into_iter().flatten().find(|&other| other != index) {
                    let (address, other) = (quote_text(address), quote_text(&self.nodes[other].id));
                    let help = "keep it on the node that its alerts are about; nodes of one machine can share a `host`";
                    let error = ValidationError::new(format!("the address {address} already belongs to {other}"), help);
                    return Err(error.with_path(address_index).with_path("addresses").with_path(index));
                }
            }
        }
        Ok(())
    }

    pub fn read_groups(&mut self, Groups(entries): Groups) -> Result<Vec<Group>, ValidationError> {
        let mut names = Vec::new();
        for (index, (name, _)) in entries.iter().enumerate() {
            if self.names.find_by_id(name).is_some() {
                let message = format!("{} names both a node and a group", quote_text(name));
                return Err(ValidationError::new(message, "rename one").with_path(PathSegment::KeyOf(index)));
            }
            if self.groups.insert(name.to_string(), index as u32).is_some() {
                return Err(ValidationError::duplicate("group", name).with_path(PathSegment::KeyOf(index)));
            }
            names.push(name.to_string());
        }
        convert_items(names.into_iter().zip(entries).collect(), |(name, (_, members))| {
            Ok(Group { name, members: self.resolve_distinct_nodes(members, "member")? })
        })
    }

    /// Rejects groups and duplicates. `role` is the noun for error messages, such as `parent`.
    pub fn resolve_distinct_nodes(&self, names: Names, role: &str) -> Result<Vec<NodeIndex>, ValidationError> {
        let names = names.into_vec();
        if let Some((index, name)) = find_first_duplicate(names.iter().map(|name| &**name)) {
            return Err(ValidationError::duplicate(role, name).with_path(index));
        }
        convert_items(names, |name| match self.resolve_endpoint(&name)? {
            Endpoint::Node(node) => Ok(node),
            Endpoint::Group(_) => Err(ValidationError::new(
                format!("{} is a group, but a {role} must be a node", quote_text(&name)),
                "list the group's nodes instead",
            )),
        })
    }

    pub fn find_endpoint(&self, name: &str) -> Option<Endpoint> {
        let group = || self.groups.get(name).copied().map(Endpoint::Group);
        self.names.find_by_id(name).map(Endpoint::Node).or_else(group)
    }

    /// The node or group of this name.
    pub fn resolve_endpoint(&self, name: &str) -> Result<Endpoint, ValidationError> {
        self.find_endpoint(name).ok_or_else(|| {
            let mut groups: Vec<_> = self.groups.keys().map(String::as_str).collect();
            groups.sort_unstable();
            let ids = self.nodes.iter().map(|node| node.id.as_str());
            let owner = self.names.find_by_any_name(name).map(|node| self.nodes[node as usize].id.as_str());
            let help = match owner.or_else(|| find_closest_match(name, ids.chain(groups))) {
                Some(suggestion) => format!("did you mean {}?", quote_text(suggestion)),
                None => "add it under `nodes`, or correct the name".to_owned(),
            };
            ValidationError::new(format!("no node or group is called {}", quote_text(name)), help)
        })
    }

    pub fn resolve_watches(
        &self,
        names: Option<Names>,
        default: SensorCoverage,
    ) -> Result<SensorCoverage, ValidationError> {
        let names = match names {
            None => return Ok(default),
            Some(OneOrMany::One(word)) if word.eq_ignore_ascii_case("all") => return Ok(SensorCoverage::All),
            Some(OneOrMany::One(word)) if word.eq_ignore_ascii_case("none") => Vec::new(),
            Some(names) => names.into_vec(),
        };
        if names.len() == 1 && &*names[0] == "all" && self.find_endpoint("all").is_none() {
            return Ok(SensorCoverage::All);
        }
        convert_items(names, |name| self.resolve_endpoint(&name)).map(SensorCoverage::Only)
    }
}
