//! The names by which results refer to edges.

use foldhash::{HashMap, HashSet};

use super::{Endpoint, Model};

impl Model {
    /// The id of a node, or the name of a group.
    pub fn endpoint_name(&self, endpoint: Endpoint) -> &str {
        match endpoint {
            Endpoint::Node(node) => &self.node(node).id,
            Endpoint::Group(group) => &self.groups[group as usize].name,
        }
    }

    /// Each edge's explicit id, or else the first unused of `FROM->TO`, `FROM->TO#2` and so on.
    pub fn generate_edge_ids(&self) -> Vec<String> {
        let explicit_ids: HashSet<&str> = self.edges.iter().filter_map(|edge| edge.id.as_deref()).collect();
        let mut counts_by_pair = HashMap::<_, u32>::default();
        let mut generate_id = |from, to| loop {
            let count = *counts_by_pair.entry((from, to)).and_modify(|count| *count += 1).or_insert(1);
            let suffix = if count > 1 { format!("#{count}") } else { String::new() };
            let id = format!("{}->{}{suffix}", self.endpoint_name(from), self.endpoint_name(to));
            if !explicit_ids.contains(id.as_str()) {
                break id;
            }
        };
        self.edges.iter().map(|edge| edge.id.clone().unwrap_or_else(|| generate_id(edge.from, edge.to))).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::build_graph;

    #[test]
    fn generated_ids_skip_explicit_ids() {
        let mut model = build_graph(&[0.0; 2], &[(0, 1, 0.1); 4]);
        model.edges[3].id = Some("n0->n1#2".into());
        assert_eq!(model.generate_edge_ids(), ["n0->n1", "n0->n1#3", "n0->n1#4", "n0->n1#2"]);
    }
}
