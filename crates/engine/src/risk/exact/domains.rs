//! Removes the values that evidence and zero parameters rule out (arc consistency), which shrinks the tables.

use std::collections::VecDeque;

use super::factors::{Factor, FactorGraph};
use super::offsets::Offsets;
use crate::adjacency::Adjacency;
use crate::risk::Observation;

/// The remaining values of each variable, ascending; `None` if a domain is empty.
pub(super) fn prune_domains(
    network: &FactorGraph,
    parameters: &[f64],
    observations: &[Observation],
) -> Option<Vec<Vec<u32>>> {
    let mut domains: Vec<Vec<u32>> = network.sizes.iter().map(|&size| (0..size).collect()).collect();
    for observation in observations {
        domains[observation.node as usize].retain(|&state| state == observation.state);
        domains[observation.node as usize].first()?;
    }
    let factors_by_variable = Adjacency::from_pairs(domains.len(), || {
        network.factors.iter().zip(0u32..).flat_map(|(factor, index)| factor.scope.iter().map(move |&v| (v, index)))
    });
    let mut queue: VecDeque<u32> = (0..network.factors.len() as u32).collect();
    let mut is_queued = vec![true; queue.len()];
    let mut scanner = SupportScanner::default();
    while let Some(index) = queue.pop_front() {
        let factor = &network.factors[index as usize];
        if !scanner.check_support(factor, &network.sizes, &domains, parameters) {
            let mut supported = scanner.supported.iter();
            for &variable in &factor.scope {
                let domain = &mut domains[variable as usize];
                let previous_len = domain.len();
                domain.retain(|_| supported.next() == Some(&true));
                domain.first()?;
                if domain.len() < previous_len {
                    let mark_queued = |&&other: &&u32| !std::mem::replace(&mut is_queued[other as usize], true);
                    queue.extend(factors_by_variable[variable].iter().filter(mark_queued));
                }
            }
        }
        is_queued[index as usize] = false;
    }
    Some(domains)
}

#[derive(Default)]
struct SupportScanner {
    /// For each variable of the factor in turn, whether each remaining value has a positive entry.
    supported: Vec<bool>,
    rows: Offsets<1>,
    digits: Vec<usize>,
}

impl SupportScanner {
    /// Fills `supported`, and returns whether every value is supported.
    fn check_support(&mut self, factor: &Factor, sizes: &[u32], domains: &[Vec<u32>], parameters: &[f64]) -> bool {
        let domain = |variable: &u32| &domains[*variable as usize];
        let (child, parents) = factor.scope.split_last().expect("a factor has a variable");
        self.supported.clear();
        self.supported.resize(factor.scope.iter().map(|variable| domain(variable).len()).sum(), false);
        let mut unsupported_count = self.supported.len();
        let (parent_support, child_support) = self.supported.split_at_mut(unsupported_count - domain(child).len());
        self.rows.reset();
        let mut stride = sizes[*child as usize];
        for parent in parents.iter().rev() {
            self.rows.add_outer_axis(domain(parent).iter().map(|value| [value * stride]));
            stride *= sizes[*parent as usize];
        }
        self.digits.clear();
        self.digits.resize(parents.len(), 0);
        for &[row] in self.rows.iter() {
            let mut is_possible = false;
            for (supported, value) in child_support.iter_mut().zip(domain(child)) {
                let is_positive = parameters[factor.entries.parameter_index((row + value) as usize) as usize] > 0.0;
                unsupported_count -= usize::from(is_positive & !*supported);
                *supported |= is_positive;
                is_possible |= is_positive;
            }
            let (mut start, mut carry) = (parent_support.len(), true);
            for (digit, parent) in self.digits.iter_mut().zip(parents).rev() {
                start -= domain(parent).len();
                unsupported_count -= usize::from(is_possible & !parent_support[start + *digit]);
                parent_support[start + *digit] |= is_possible;
                *digit += usize::from(carry);
                carry = *digit == domain(parent).len();
                *digit = if carry { 0 } else { *digit };
            }
            if unsupported_count == 0 {
                return true;
            }
        }
        false
    }
}
