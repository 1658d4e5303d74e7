//! Derivation of relations from a file's objects, since collectors write no edge list.

use bagwatch_ingest::text::error::sanitize_text;
use serde_json::Value;

use super::directory::{Directory, EdgeEndpoint, ObjectIndex, ObjectKind};
use super::file::{
    self, CollectionResult, Delegate, OpenGraph, OpenGraphEndpoint, OptionalList, PolicyChanges, Properties, Reference,
    str_or_empty,
};
use super::rights::{self, MEMBER_OF};

/// The edge kinds of the four local groups, in the order of their fields.
const LOCAL_GROUP_EDGE_KINDS: [&str; 4] = ["AdminTo", "CanRDP", "ExecuteDCOM", "CanPSRemote"];

fn slice_or_empty<T>(list: &OptionalList<T>) -> &[T] {
    list.as_deref().unwrap_or_default()
}

fn get_results<'a, T>(collection: &'a Option<CollectionResult<T>>) -> &'a [T] {
    collection.as_ref().map_or(&[], |collection| slice_or_empty(&collection.results))
}

fn format_scalar(value: &Value) -> Option<String> {
    let text = value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))?;
    Some(sanitize_text(&text).trim().to_owned()).filter(|text| !text.is_empty())
}

impl Directory {
    /// `file_type` is the file's `meta.type`.
    pub fn add_object(&mut self, object: &file::RawObject, file_type: &str) {
        let kind = ObjectKind::from_name(file_type).unwrap_or_default();
        self.add_session(str_or_empty(&object.computer), str_or_empty(&object.user));
        let Some(index) = self.upsert_object(str_or_empty(&object.object_identifier), kind, &object.properties) else {
            return;
        };
        self.counts.object_count += 1;
        *self.counts.object_counts_by_kind.entry(kind).or_default() += 1;
        self.counts.ace_count += slice_or_empty(&object.aces).len();
        self.objects[index as usize].is_deleted |= object.is_deleted == Some(true);

        let object_index = Some(index);
        for ace in slice_or_empty(&object.aces) {
            let kind = ObjectKind::from_name(str_or_empty(&ace.principal_type)).unwrap_or_default();
            let principal = self.intern_object(str_or_empty(&ace.principal), kind);
            self.add_relation(principal, str_or_empty(&ace.right_name), object_index);
        }
        let group = self.intern_object(str_or_empty(&object.primary_group), ObjectKind::Group);
        self.add_relation(object_index, MEMBER_OF, group);
        self.add_incoming_relations(slice_or_empty(&object.members), MEMBER_OF, object_index);
        self.add_incoming_relations(object.contained_by.as_slice(), "Contains", object_index);
        self.add_incoming_relations(slice_or_empty(&object.links), "GPLink", object_index);
        self.add_incoming_relations(slice_or_empty(&object.allowed_to_act), "AllowedToAct", object_index);
        self.add_outgoing_relations(object_index, "Contains", slice_or_empty(&object.child_objects));
        self.add_outgoing_relations(object_index, "HasSIDHistory", slice_or_empty(&object.sid_history));
        for delegate in slice_or_empty(&object.allowed_to_delegate) {
            let target = match delegate {
                Delegate::Bare(id) => self.intern_object(str_or_empty(id), ObjectKind::Computer),
                Delegate::Typed(reference) => self.intern_reference(reference),
            };
            self.add_relation(object_index, "AllowedToDelegate", target);
        }
        self.add_outgoing_relations(object_index, "DumpSMSAPassword", slice_or_empty(&object.service_accounts));
        for database in slice_or_empty(&object.databases) {
            let computer = self.intern_object(str_or_empty(&database.computer), ObjectKind::Computer);
            self.add_relation(object_index, "SQLAdmin", computer);
        }
        if kind == ObjectKind::Computer {
            self.add_computer(object, object_index);
        }
        if let Some(changes) = &object.policy_changes {
            self.add_policy_changes(changes, index);
        }
        for trust in slice_or_empty(&object.trusts) {
            let (sid, name) = (str_or_empty(&trust.target_domain_sid), str_or_empty(&trust.target_domain_name));
            let trusted_domain = self.add_domain(sid, name);
            let kind = format_scalar(&trust.trust_type).unwrap_or_default();
            if ["ParentChild", "TreeRoot", "CrossLink", "0", "1"].contains(&kind.as_str()) {
                self.add_relation(object_index, "SameForestTrust", trusted_domain);
                self.add_relation(trusted_domain, "SameForestTrust", object_index);
            } else {
                self.add_relation(object_index, "CrossForestTrust", trusted_domain);
            }
        }
    }

    fn upsert_object(&mut self, id: &str, kind: ObjectKind, properties: &Option<Properties>) -> Option<ObjectIndex> {
        let index = self.intern_object(id, kind)?;
        let object = &mut self.objects[index as usize];
        // Files repeat objects, sometimes with only the identifier.
        object.kind = if object.is_collected { object.kind.min(kind) } else { kind };
        object.is_collected = true;
        let Some(properties) = properties else { return Some(index) };
        let name = format_scalar(&properties.name).or_else(|| format_scalar(&properties.displayname));
        object.name = name.or(object.name.take());
        object.is_disabled |= properties.enabled == false;
        object.is_high_value |= properties.highvalue == true;
        let domain = self.add_domain(str_or_empty(&properties.domainsid), str_or_empty(&properties.domain));
        let object = &mut self.objects[index as usize];
        object.domain = domain.or(object.domain);
        if properties.isdc == true {
            self.add_relation(Some(index), "DCFor", domain);
        }
        if properties.unconstraineddelegation == true {
            self.add_relation(Some(index), "CoerceToTGT", domain);
        }
        Some(index)
    }

    fn add_domain(&mut self, sid: &str, name: &str) -> Option<ObjectIndex> {
        let index = self.intern_object(sid, ObjectKind::Domain)?;
        let domain = &mut self.objects[index as usize];
        if domain.name.is_none() && !name.is_empty() {
            domain.name = Some(sanitize_text(name));
        }
        Some(index)
    }

    fn add_computer(&mut self, object: &file::RawObject, object_index: Option<ObjectIndex>) {
        let sessions = [&object.sessions, &object.privileged_sessions, &object.registry_sessions];
        for session in sessions.into_iter().flat_map(get_results) {
            self.add_session(str_or_empty(&session.computer), str_or_empty(&session.user));
        }
        let legacy_groups =
            [&object.local_admins, &object.remote_desktop_users, &object.dcom_users, &object.ps_remote_users];
        for (group, kind) in legacy_groups.into_iter().zip(LOCAL_GROUP_EDGE_KINDS) {
            self.add_incoming_relations(get_results(group), kind, object_index);
        }
        for group in slice_or_empty(&object.local_groups) {
            if let Some(kind) = rights::get_local_group_edge_kind(str_or_empty(&group.object_identifier)) {
                self.add_incoming_relations(slice_or_empty(&group.results), kind, object_index);
            }
        }
        let mut groups = legacy_groups.into_iter().flatten().chain(slice_or_empty(&object.local_groups));
        self.counts.missing_local_groups_count += usize::from(!groups.any(|group| group.collected == Some(true)));
        let has_sessions = sessions.into_iter().flatten().any(|result| result.collected == Some(true));
        self.counts.missing_sessions_count += usize::from(!has_sessions);
    }

    fn add_session(&mut self, computer: &str, user: &str) {
        let computer = self.intern_object(computer, ObjectKind::Computer);
        let user = self.intern_object(user, ObjectKind::User);
        self.add_relation(computer, "HasSession", user);
    }

    /// Links members to computers through a synthetic group, so that the edge count is their sum and not their product.
    fn add_policy_changes(&mut self, changes: &PolicyChanges, container: ObjectIndex) {
        let groups =
            [&changes.local_admins, &changes.remote_desktop_users, &changes.dcom_users, &changes.ps_remote_users];
        let groups = groups.map(slice_or_empty).into_iter().zip(LOCAL_GROUP_EDGE_KINDS);
        for (members, kind) in groups.filter(|(members, _)| !members.is_empty()) {
            let container = self.object(container);
            let (name, domain) = (format!("{kind} by policy in {}", container.name()), container.domain);
            let Some(group) = self.intern_object(&format!("{kind}:{}:", container.id), ObjectKind::Group) else {
                continue;
            };
            let object = &mut self.objects[group as usize];
            (object.name, object.domain) = (Some(name), domain);
            self.add_incoming_relations(members, MEMBER_OF, Some(group));
            self.add_outgoing_relations(Some(group), kind, slice_or_empty(&changes.affected_computers));
        }
    }

    fn intern_reference(&mut self, reference: &Reference) -> Option<ObjectIndex> {
        let kind = ObjectKind::from_name(str_or_empty(&reference.object_type)).unwrap_or_default();
        self.intern_object(str_or_empty(&reference.object_identifier), kind)
    }

    fn add_incoming_relations(&mut self, sources: &[Reference], kind: &str, to: Option<ObjectIndex>) {
        for source in sources {
            let from = self.intern_reference(source);
            self.add_relation(from, kind, to);
        }
    }

    fn add_outgoing_relations(&mut self, from: Option<ObjectIndex>, kind: &str, targets: &[Reference]) {
        for target in targets {
            let to = self.intern_reference(target);
            self.add_relation(from, kind, to);
        }
    }

    pub fn add_open_graph(&mut self, graph: &OpenGraph) {
        for node in slice_or_empty(&graph.nodes) {
            let kind = slice_or_empty(&node.kinds).iter().find_map(|kind| ObjectKind::from_name(str_or_empty(kind)));
            let id = format_scalar(&node.id).unwrap_or_default();
            self.upsert_object(&id, kind.unwrap_or(ObjectKind::Custom), &node.properties);
            self.counts.opengraph_node_count += 1;
        }
        for edge in slice_or_empty(&graph.edges) {
            let kind = self.intern_edge_kind(str_or_empty(&edge.kind));
            self.edge_kinds[kind as usize].1 = true;
            self.counts.opengraph_edge_count += 1;
            match self.parse_endpoint(&edge.start).zip(self.parse_endpoint(&edge.end)) {
                Some(endpoints) => self.unresolved_edges.push((endpoints.into(), kind)),
                None => self.counts.unmatched_edge_count += 1,
            }
        }
    }

    fn parse_endpoint(&mut self, endpoint: &OpenGraphEndpoint) -> Option<EdgeEndpoint> {
        let (key, value) = match slice_or_empty(&endpoint.property_matchers) {
            [matcher] => (str_or_empty(&matcher.key), format_scalar(&matcher.value)?),
            _ => (str_or_empty(&endpoint.match_by), format_scalar(&endpoint.value)?),
        };
        match key {
            "" | "id" | "objectid" => self.intern_object(&value, ObjectKind::Custom).map(EdgeEndpoint::Object),
            "name" => Some(EdgeEndpoint::Named(value)),
            _ => None,
        }
    }
}
