//! The arithmetic circuit: a tree of pairwise table products, each summing out the variables that no other table uses.
//!
//! Its root is the probability of the evidence. The backward pass gives the posterior probability of every factor
//! entry, from which all marginals, expected counts and derivatives follow.

use std::ops::Range;

use super::factors::{Factor, FactorGraph, Variable};
use super::offsets::Offsets;
use super::query::{Budget, Query, TooLarge};
use super::{domains, ordering};
use crate::model::{Model, NodeIndex};
use crate::risk::parameters::{ONE_INDEX, Parameters, ZERO_INDEX};

/// Products with at most this many terms store their offsets explicitly.
const MAX_LISTED_TERMS: f64 = 400.0;
/// A bucket with more tables multiplies the smallest first, without searching for the cheapest pair.
const MAX_PAIR_SEARCH_TABLES: usize = 24;

/// One variable of a product, with its stride in the two operands and the result; 0 where it is absent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub size: u32,
    pub strides: [u32; 3],
}

#[derive(Clone, Debug)]
pub(super) struct Product {
    /// The operands' ranges in the table buffer, the larger first.
    pub operands: [Range<usize>; 2],
    pub result: Range<usize>,
    pub axes: Vec<Axis>,
    /// A range of [`Circuit::terms`]; empty if the product has more than `MAX_LISTED_TERMS`.
    pub terms: Range<usize>,
}

/// The axis of a node's own factor, along which its marginal is read and likelihoods are applied.
#[derive(Clone, Debug)]
pub(super) struct NodeAxis {
    pub table: Range<usize>,
    pub stride: usize,
    /// The state at each index of the axis.
    pub states: Vec<u32>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Circuit {
    /// The parameter index of each factor entry. The factors are the first tables in the buffer.
    pub(super) parameter_indices: Vec<u32>,
    pub(super) products: Vec<Product>,
    pub(super) terms: Vec<[u32; 3]>,
    /// `None` for nodes that the query does not need.
    pub(super) node_axes: Vec<Option<NodeAxis>>,
    /// The length of the table buffer, whose last entry is the root.
    pub(super) len: usize,
    /// The number of multiplications in one forward pass.
    pub work: f64,
}

/// A table whose variables are identified by elimination rank. The lowest rank comes first and varies slowest.
struct PendingTable {
    scope: Vec<u32>,
    range: Range<usize>,
}

impl Circuit {
    /// Compiles `query`. Parameters that are 0 here must be 0 in every evaluation.
    pub fn compile(model: &Model, parameters: &Parameters, query: Query, budget: Budget) -> Result<Self, TooLarge> {
        let network = FactorGraph::build(model, parameters, &query.find_relevant_nodes(model))?;
        let mut circuit = Self { node_axes: vec![None; model.nodes.len()], len: 1, ..Self::default() };
        let Some(domains) = domains::prune_domains(&network, &parameters.values, query.observations) else {
            circuit.parameter_indices.push(ZERO_INDEX);
            return Ok(circuit);
        };
        let sizes: Vec<u32> = domains.iter().map(|domain| domain.len() as u32).collect();
        let free_variables =
            |factor: &Factor| factor.scope.iter().copied().filter(|&v| sizes[v as usize] > 1).collect();
        let scopes: Vec<Vec<Variable>> = network.factors.iter().map(free_variables).collect();
        let scope_slices = scopes.iter().map(Vec::as_slice);
        let order = ordering::find_elimination_order(&sizes, scope_slices, budget.work, query.expected_evaluations)
            .ok_or(TooLarge)?;
        let mut elimination_rank = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&variable, index)| elimination_rank[variable as usize] = index);

        let count_entries =
            |scope: &Vec<Variable>| scope.iter().map(|&v| sizes[v as usize] as usize).product::<usize>();
        circuit.parameter_indices.reserve_exact(scopes.iter().map(count_entries).sum::<usize>() + order.len() + 1);
        let mut offsets = Offsets::default();
        let mut tables = Vec::with_capacity(scopes.len());
        for (factor, mut scope) in network.factors.iter().zip(scopes) {
            scope.sort_unstable_by_key(|&variable| elimination_rank[variable as usize]);
            let range = circuit.add_factor(factor, &scope, &network.sizes, &domains, &mut offsets);
            scope.iter_mut().for_each(|variable| *variable = elimination_rank[*variable as usize]);
            tables.push(PendingTable { scope, range });
        }
        // A variable that occurs in only one table is summed out by multiplying with a constant 1, one per bucket.
        let ones = circuit.parameter_indices.len()..circuit.parameter_indices.len() + order.len() + 1;
        circuit.parameter_indices.resize(ones.end, ONE_INDEX);
        circuit.len = ones.end;
        let sizes = order.iter().map(|&variable| sizes[variable as usize]).collect();
        let (reference_counts, offsets) = (vec![0; order.len()], Offsets::default());
        let mut builder = CircuitBuilder { circuit, sizes, reference_counts, ones, budget, offsets };
        builder.eliminate_all_variables(tables)?;
        Ok(builder.circuit)
    }

    /// Appends `factor`, restricted to `domains`, with its axes in the order of `layout`.
    fn add_factor(
        &mut self,
        factor: &Factor,
        layout: &[Variable],
        sizes: &[u32],
        domains: &[Vec<u32>],
        offsets: &mut Offsets<1>,
    ) -> Range<usize> {
        let stride = |variable: Variable| -> u32 {
            let inner = factor.scope.iter().rev().take_while(|&&other| other != variable);
            inner.map(|&other| sizes[other as usize]).product()
        };
        let fixed = factor.scope.iter().filter(|&&variable| domains[variable as usize].len() == 1);
        let first: u32 = fixed.map(|&variable| domains[variable as usize][0] * stride(variable)).sum();
        let child = factor.scope[factor.scope.len() - 1];
        let mut child_stride = None;
        offsets.reset();
        for &variable in layout.iter().rev() {
            child_stride = child_stride.or((variable == child).then_some(offsets.len()));
            let stride = stride(variable);
            offsets.add_outer_axis(domains[variable as usize].iter().map(|value| [value * stride]));
        }
        let table = self.parameter_indices.len()..self.parameter_indices.len() + offsets.len();
        self.parameter_indices
            .extend(offsets.iter().map(|[offset]| factor.entries.parameter_index((first + offset) as usize)));
        if let Some(node_axis) = self.node_axes.get_mut(child as usize) {
            let (stride, states) = (child_stride.unwrap_or(table.len()), domains[child as usize].clone());
            *node_axis = Some(NodeAxis { table: table.clone(), stride, states });
        }
        table
    }

    pub fn estimate_bytes(&self) -> f64 {
        estimate_table_bytes(self.len, self.products.iter().map(|product| product.result.len()).max().unwrap_or(0))
    }

    pub(super) fn node_axis(&self, node: NodeIndex) -> Option<&NodeAxis> {
        self.node_axes[node as usize].as_ref()
    }
}

/// The table buffer plus scratch space for transposing the operands of the largest product.
fn estimate_table_bytes(entry_count: usize, largest_table: usize) -> f64 {
    (entry_count as f64 + 3.0 * largest_table as f64) * size_of::<f64>() as f64
}

struct CircuitBuilder {
    circuit: Circuit,
    sizes: Vec<u32>,
    /// The number of pending tables that contain each variable.
    reference_counts: Vec<u32>,
    ones: Range<usize>,
    budget: Budget,
    offsets: Offsets<3>,
}

impl CircuitBuilder {
    fn eliminate_all_variables(&mut self, tables: Vec<PendingTable>) -> Result<(), TooLarge> {
        // The last bucket takes the tables with no variable left.
        let last = self.sizes.len();
        let mut buckets: Vec<Vec<PendingTable>> = (0..=last).map(|_| Vec::new()).collect();
        let find_bucket = |table: &PendingTable| table.scope.first().map_or(last, |&first| first as usize);
        for table in tables {
            table.scope.iter().for_each(|&variable| self.reference_counts[variable as usize] += 1);
            buckets[find_bucket(&table)].push(table);
        }
        for bucket_index in 0..=last {
            let mut bucket = std::mem::take(&mut buckets[bucket_index]);
            if bucket.len() == 1 || bucket_index == last {
                let one = self.ones.next().expect("there is a 1 for each bucket");
                bucket.push(PendingTable { scope: Vec::new(), range: one..one + 1 });
            }
            bucket.sort_by(|a, b| (b.range.len(), &b.scope).cmp(&(a.range.len(), &a.scope)));
            while bucket.len() > 1 {
                let (earlier, later) = self.find_cheapest_pair(&bucket);
                let second = bucket.remove(later);
                bucket[earlier] = self.multiply(&bucket[earlier], &second)?;
            }
            if let Some(result) = bucket.pop().filter(|_| bucket_index < last) {
                buckets[find_bucket(&result)].push(result);
            }
        }
        Ok(())
    }

    fn find_cheapest_pair(&self, bucket: &[PendingTable]) -> (usize, usize) {
        if !(3..=MAX_PAIR_SEARCH_TABLES).contains(&bucket.len()) {
            return (bucket.len() - 2, bucket.len() - 1);
        }
        let terms = |&(a, b): &(usize, usize)| {
            let only_in_b = bucket[b].scope.iter().filter(|variable| !bucket[a].scope.contains(variable));
            only_in_b.fold(bucket[a].range.len(), |terms, &variable| {
                terms.saturating_mul(self.sizes[variable as usize] as usize)
            })
        };
        let pairs = (1..bucket.len()).rev().flat_map(|b| (0..b).rev().map(move |a| (a, b)));
        pairs.min_by_key(terms).expect("the bucket has a pair")
    }

    fn multiply(&mut self, first: &PendingTable, second: &PendingTable) -> Result<PendingTable, TooLarge> {
        let operands = if first.range.len() >= second.range.len() { [first, second] } else { [second, first] };
        let mut scope = [first.scope.as_slice(), &second.scope].concat();
        scope.sort_unstable();
        scope.dedup();
        let terms: f64 = scope.iter().map(|&variable| f64::from(self.sizes[variable as usize])).product();
        let mut axes = vec![Axis { size: 0, strides: [0; 3] }; scope.len()];
        let mut lens = [1usize; 3];
        for (axis, &variable) in axes.iter_mut().zip(&scope).rev() {
            let [in_first, in_second] = operands.map(|operand| operand.scope.contains(&variable));
            let reference_count = &mut self.reference_counts[variable as usize];
            *reference_count -= u32::from(in_first) + u32::from(in_second);
            let is_retained = *reference_count > 0;
            *reference_count += u32::from(is_retained);
            axis.size = self.sizes[variable as usize];
            let is_present = [in_first, in_second, is_retained];
            for table in (0..3).filter(|&table| is_present[table]) {
                axis.strides[table] = lens[table] as u32;
                lens[table] = lens[table].saturating_mul(axis.size as usize);
            }
        }
        scope.retain(|&variable| self.reference_counts[variable as usize] > 0);
        let circuit = &mut self.circuit;
        circuit.work += terms;
        if lens[2] > 1 << 30 || estimate_table_bytes(circuit.len + lens[2], lens[2]) > self.budget.bytes {
            return Err(TooLarge);
        }
        let first_term = circuit.terms.len();
        if terms <= MAX_LISTED_TERMS {
            self.offsets.set_axes(axes.iter().map(|axis| (axis.size, axis.strides)));
            circuit.terms.extend_from_slice(&self.offsets);
        }
        let result = circuit.len..circuit.len + lens[2];
        circuit.len = result.end;
        let (operands, terms) = (operands.map(|operand| operand.range.clone()), first_term..circuit.terms.len());
        circuit.products.push(Product { operands, result: result.clone(), axes, terms });
        Ok(PendingTable { scope, range: result })
    }
}
