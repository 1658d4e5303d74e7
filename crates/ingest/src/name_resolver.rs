//! Cached resolution of the host and sensor names in a log.

use bagwatch_engine::events::SensorRef;
use bagwatch_engine::model::{Model, NodeIndex, Sensor};
use foldhash::HashMap;

use crate::diagnostics::{MAX_SUGGESTED_HOSTS, UnknownHost};
use crate::text::names::{NameIndex, NodeNameResolver};

/// How many names of each kind are cached, which bounds the memory that external addresses can use.
const MAX_CACHED_NAMES: usize = 100_000;

/// Which kinds of name a lookup accepts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LookupScope {
    /// An id or an address.
    Node,
    /// Also a host, as in a `reimage`.
    Host,
    /// Also a host, or a machine's name with or without its domain, as a tool's agent gives it.
    Machine,
}

/// Resolves the `node` and `source` columns, and counts what the model lacks.
pub(super) struct HostResolver<'a> {
    model: &'a Model,
    names: NodeNameResolver<'a>,
    /// The node of each name that is not an id, by [`LookupScope`].
    cache: HashMap<Box<str>, [Option<Option<NodeIndex>>; 3]>,
    unmatched_row_counts: HashMap<Box<str>, usize>,
    pub overflow_row_count: usize,
}

impl<'a> HostResolver<'a> {
    pub fn new(model: &'a Model, index: &NameIndex) -> Self {
        let names = NodeNameResolver::with_index(&model.nodes, index);
        let (cache, unmatched_row_counts) = Default::default();
        Self { model, names, cache, unmatched_row_counts, overflow_row_count: 0 }
    }

    #[inline]
    pub fn find(&mut self, name: &str, scope: LookupScope) -> Option<NodeIndex> {
        self.names.find_by_id(name).or_else(|| self.find_by_alias(name, scope))
    }

    fn find_by_alias(&mut self, name: &str, scope: LookupScope) -> Option<NodeIndex> {
        if scope == LookupScope::Node
            && let Some(found) = self.names.find_by_ipv4(name)
        {
            return found;
        }
        if let Some(found) = self.cache.get(name).and_then(|cached_nodes| cached_nodes[scope as usize]) {
            return found;
        }
        let found = (self.names.find_by_any_name(name))
            .or_else(|| self.names.find_by_host(name).filter(|_| scope != LookupScope::Node))
            .or_else(|| (scope == LookupScope::Machine).then(|| self.names.find_by_machine_name(name))?);
        if self.cache.len() >= MAX_CACHED_NAMES + self.model.nodes.len() {
            self.cache.clear();
        }
        self.cache.entry(name.into()).or_default()[scope as usize] = Some(found);
        found
    }

    /// Counts a row whose name [`Self::find`] did not resolve.
    pub fn record_unmatched(&mut self, name: &str) {
        if let Some(row_count) = self.unmatched_row_counts.get_mut(name) {
            *row_count += 1;
        } else if self.unmatched_row_counts.len() < MAX_CACHED_NAMES {
            self.unmatched_row_counts.insert(name.into(), 1);
        } else {
            self.overflow_row_count += 1;
        }
    }

    /// Most rows first.
    pub fn list_unknown_hosts(&self) -> Vec<UnknownHost> {
        let mut unknown_hosts: Vec<_> =
            self.unmatched_row_counts.iter().map(|(name, &row_count)| (&**name, row_count)).collect();
        unknown_hosts.sort_unstable_by_key(|&(name, row_count)| (std::cmp::Reverse(row_count), name));
        let make_unknown_host = |(rank, (name, row_count)): (usize, (&str, usize))| {
            let host_node_id = self.names.find_by_host(name).map(|node| self.model.node(node).id.as_str());
            let suggestion =
                host_node_id.or_else(|| self.names.suggest_name(Some(name).filter(|_| rank < MAX_SUGGESTED_HOSTS)?));
            UnknownHost { name: name.to_string(), row_count, suggestion: suggestion.map(str::to_owned) }
        };
        unknown_hosts.into_iter().enumerate().map(make_unknown_host).collect()
    }
}

/// Resolves the `sensor` column.
pub(super) struct SensorResolver {
    /// The listed sensors, `inspection` and `graded`.
    ids: Vec<(String, SensorRef)>,
    by_exact_id: HashMap<String, SensorRef>,
}

impl SensorResolver {
    pub fn new(model: &Model) -> Self {
        let listed_sensors = model.sensors_with_inspection().into_iter().zip(0..);
        let mut ids: Vec<_> = listed_sensors.map(|(sensor, index)| (sensor.id, SensorRef::Listed(index))).collect();
        ids.push((Sensor::GRADED.to_owned(), SensorRef::Graded));
        Self { by_exact_id: ids.iter().cloned().collect(), ids }
    }

    /// By id, or in other letter case if only one matches.
    #[inline]
    pub fn find(&self, name: &str) -> Option<SensorRef> {
        self.by_exact_id.get(name).copied().or_else(|| {
            let mut candidates = self.ids.iter().filter(|(id, _)| id.eq_ignore_ascii_case(name));
            candidates.next().filter(|_| candidates.next().is_none()).map(|&(_, sensor)| sensor)
        })
    }

    pub fn list_ids(&self) -> Vec<&str> {
        self.ids.iter().map(|(id, _)| id.as_str()).collect()
    }
}
