//! The order in which a step updates the nodes of one component.
//!
//! Children precede parents, so that each update is conditioned on its parents' previous states. A cycle is broken by
//! *deferring* one node: its entries are split off first, the rest of the cycle is updated given its previous state,
//! and its entries are merged afterwards. Each deferral multiplies the cost of the tasks inside it by 1.5, so the
//! search minimises their number and nesting depth.

use foldhash::HashMap;

/// A set of the component's nodes, as a bit mask.
type NodeSet = u64;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Task {
    /// Updates the node on this bit.
    Update(u32),
    /// Splits the node on this bit, runs the inner tasks, then merges it.
    Defer(u32, Vec<Task>),
}

impl Task {
    pub fn node(&self) -> u32 {
        match self {
            Self::Update(node) | Self::Defer(node, _) => *node,
        }
    }
}

/// The cost of `tasks`, in passes over the block that they act on.
pub(super) fn count_passes(tasks: &[Task]) -> f64 {
    let count_task_passes = |task: &Task| match task {
        Task::Update(_) => 1.0,
        Task::Defer(_, inner) => count_deferred_passes(count_passes(inner)),
    };
    tasks.iter().map(count_task_passes).sum()
}

fn count_deferred_passes(inner_passes: f64) -> f64 {
    2.0 + 1.5 * inner_passes
}

/// Orders the nodes, given the parent set of each. Returns the tasks and the node on each bit. Tasks identify a node by
/// its bit in the belief, which is its index in the order of completion.
pub(super) fn plan_tasks(parents: &[NodeSet]) -> (Vec<Task>, Vec<u32>) {
    let mut children = vec![0; parents.len()];
    for (child, &set) in parents.iter().enumerate() {
        iterate_members(set).for_each(|parent| children[parent as usize] |= 1 << child);
    }
    let mut search = OrderSearch { parents, children, greedy_pass_cache: HashMap::default(), order: Vec::new() };
    let tasks = search.build_tasks((1 << parents.len()) - 1);
    (tasks, search.order)
}

fn iterate_members(mut set: NodeSet) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let member = (set != 0).then(|| set.trailing_zeros())?;
        set &= set - 1;
        Some(member)
    })
}

fn find_reachable(start: u32, neighbours: &[NodeSet], allowed_nodes: NodeSet) -> NodeSet {
    let (mut visited, mut frontier) = (1 << start, 1 << start);
    while frontier != 0 {
        frontier =
            iterate_members(frontier).fold(0, |next, node| next | neighbours[node as usize]) & allowed_nodes & !visited;
        visited |= frontier;
    }
    visited
}

struct OrderSearch<'a> {
    parents: &'a [NodeSet],
    children: Vec<NodeSet>,
    /// The pass count of each strongly connected component when the node with the most paths is always deferred.
    greedy_pass_cache: HashMap<NodeSet, f64>,
    order: Vec<u32>,
}

impl OrderSearch<'_> {
    /// The strongly connected components of `set`, children first. Single nodes come as early as possible, because
    /// deferral is most expensive on the lowest bits.
    fn find_components(&self, mut set: NodeSet) -> Vec<NodeSet> {
        let mut components = Vec::new();
        while set != 0 {
            let leaf = iterate_members(set).find(|&node| self.children[node as usize] & set == 0);
            let mut node = leaf.unwrap_or(set.trailing_zeros());
            let sink_component = loop {
                let descendants = find_reachable(node, &self.children, set);
                match descendants & !find_reachable(node, self.parents, descendants) {
                    0 => break descendants,
                    downstream => node = downstream.trailing_zeros(),
                }
            };
            components.push(sink_component);
            set &= !sink_component;
        }
        components
    }

    fn count_greedy_passes(&mut self, set: NodeSet) -> f64 {
        let mut total = 0.0;
        for component in self.find_components(set) {
            total += if component.is_power_of_two() {
                1.0
            } else if let Some(&cached) = self.greedy_pass_cache.get(&component) {
                cached
            } else {
                let degree = |sets: &[NodeSet], node: u32| (sets[node as usize] & component).count_ones();
                let count_paths = |&node: &u32| degree(self.parents, node) * degree(&self.children, node);
                let hub = iterate_members(component).max_by_key(count_paths).expect("a component has members");
                let pass_count = count_deferred_passes(self.count_greedy_passes(component & !(1 << hub)));
                self.greedy_pass_cache.insert(component, pass_count);
                pass_count
            };
        }
        total
    }

    fn build_tasks(&mut self, set: NodeSet) -> Vec<Task> {
        self.find_components(set).into_iter().map(|component| self.build_task(component)).collect()
    }

    fn build_task(&mut self, component: NodeSet) -> Task {
        let scored = iterate_members(component).map(|node| (self.count_greedy_passes(component & !(1 << node)), node));
        let (_, node) = scored.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a component has members");
        let inner = self.build_tasks(component & !(1 << node));
        let bit = self.order.len() as u32;
        self.order.push(node);
        if inner.is_empty() { Task::Update(bit) } else { Task::Defer(bit, inner) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn updates_chain_from_last_node() {
        let (tasks, order) = plan_tasks(&[0b000, 0b001, 0b010]);
        assert_eq!(tasks, [Task::Update(0), Task::Update(1), Task::Update(2)]);
        assert_eq!(order, [2, 1, 0]);
    }

    #[test]
    fn one_deferral_breaks_two_cycles_with_common_node() {
        // 0 -> 1 -> 2 -> 0 and 2 -> 3 -> 4 -> 2
        let (tasks, order) = plan_tasks(&[0b00100, 0b00001, 0b10010, 0b00100, 0b01000]);
        assert_eq!(tasks, [Task::Defer(4, (0..4).map(Task::Update).collect())]);
        assert_eq!(order[4], 2);
    }
}
