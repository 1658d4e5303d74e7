//! Selects the parameters to learn, initialises them, and writes fitted values back to a model.

use std::ops::Range;

use foldhash::HashMap;

use super::options::{LearnOptions, NoiseRate, Prior};
use crate::model::{Endpoint, Gate, Model, NodeIndex, TableForm};
use crate::risk::ParameterRow;
use crate::risk::parameters::Parameters;

/// The initial value of an estimated noise rate.
const INITIAL_NOISE_RATE: f64 = 0.05;
/// A row that contains 0, a fixed point of EM, is mixed with the uniform distribution at this weight.
const UNIFORM_MIXTURE_WEIGHT: f64 = 0.01;

#[derive(Clone, Debug)]
pub enum ParameterKind {
    Row(ParameterRow),
    /// The product of these edges into the same AND nodes, stored at the first edge's index.
    Product(Vec<u32>),
    FlipRate,
    JunkRate,
}

/// One distribution that is learned as a whole.
#[derive(Clone, Debug)]
pub struct FreeParameter {
    pub kind: ParameterKind,
    pub entry_range: Range<usize>,
    /// The node whose distribution it parameterises; for an edge to a group, the first member.
    pub node: Option<NodeIndex>,
}

/// Parameter vectors are laid out as [`Parameters`], followed by a row for the flip rate and one for the junk rate.
pub struct FreeParameters {
    /// The model with each product folded into its first edge.
    pub folded_model: Model,
    pub layout: Parameters,
    /// Sorted by node.
    pub rows: Vec<FreeParameter>,
    pub initial_values: Vec<f64>,
    /// `initial_values` with no 0 in any free row.
    pub positive_initial_values: Vec<f64>,
}

impl FreeParameters {
    pub fn from_model(model: &Model, options: &LearnOptions) -> Self {
        let mut folded_model = model.clone();
        let mut kinds: Vec<_> = fold_edge_parameters(&mut folded_model);
        kinds.extend(ParameterRow::iter_all(model).filter(|&row| is_learned(model, row)).map(ParameterKind::Row));
        let layout = Parameters::from_model(&folded_model);
        let locate = |kind: ParameterKind| {
            let row = match &kind {
                ParameterKind::Product(edges) => ParameterRow::Edge(edges[0]),
                ParameterKind::Row(row) => *row,
                _ => unreachable!("the noise rates are added afterwards"),
            };
            FreeParameter {
                kind,
                entry_range: layout.row_range(model, row),
                node: row.target_nodes(model).first().copied(),
            }
        };
        let mut rows: Vec<_> = kinds.into_iter().map(locate).collect();
        rows.sort_by_key(|row| row.node);
        let mut initial_values = layout.values.clone();
        let rates = [(options.flip_rate, ParameterKind::FlipRate), (options.junk_rate, ParameterKind::JunkRate)];
        for (rate, kind) in rates {
            let value = match rate {
                NoiseRate::Fixed(value) => value,
                NoiseRate::Estimated => {
                    let start = initial_values.len();
                    rows.push(FreeParameter { kind, entry_range: start..start + 2, node: None });
                    INITIAL_NOISE_RATE
                }
            };
            initial_values.extend([value, 1.0 - value]);
        }
        let mut positive_initial_values = initial_values.clone();
        for row in rows.iter().filter(|row| initial_values[row.entry_range.clone()].contains(&0.0)) {
            let uniform_mass = UNIFORM_MIXTURE_WEIGHT / row.entry_range.len() as f64;
            for value in &mut positive_initial_values[row.entry_range.clone()] {
                *value = (1.0 - UNIFORM_MIXTURE_WEIGHT) * *value + uniform_mass;
            }
        }
        Self { folded_model, layout, rows, initial_values, positive_initial_values }
    }

    /// The pseudo-count of each parameter under `prior`. The noise rates have none.
    pub fn compute_pseudo_counts(&self, prior: Prior) -> Vec<f64> {
        let mut counts = vec![0.0; self.initial_values.len()];
        for (row, node) in self.rows.iter().filter_map(|row| Some((row, row.node?))) {
            for index in row.entry_range.clone() {
                counts[index] = match prior {
                    Prior::None => 0.0,
                    Prior::Flat(weight) => weight,
                    Prior::Bdeu(weight) => weight / self.layout.node_range(node).len() as f64,
                    Prior::Centred(weight) => weight * self.initial_values[index],
                };
            }
        }
        counts
    }

    /// A copy of `model` with `values`. A product is distributed so that each edge keeps its fraction of the logarithm.
    pub fn build_model(&self, model: &Model, values: &[f64]) -> Model {
        let mut learned = model.clone();
        for row in &self.rows {
            let (row_values, initial) = (&values[row.entry_range.clone()], self.initial_values[row.entry_range.start]);
            match &row.kind {
                ParameterKind::Row(row) => row.set_values(&mut learned, row_values),
                ParameterKind::Product(edges) if row_values[0] != initial => {
                    for &edge in edges {
                        let p = &mut learned.edges[edge as usize].probability.p;
                        let exponent = if initial > 0.0 { p.ln() / initial.ln() } else { 1.0 / edges.len() as f64 };
                        *p = row_values[0].powf(exponent);
                    }
                }
                _ => {}
            }
        }
        learned
    }
}

impl FreeParameter {
    pub fn format_name(&self, model: &Model, edge_ids: &[String], entry: usize) -> String {
        match &self.kind {
            ParameterKind::Row(row) => row.describe_entry(model, edge_ids, entry),
            ParameterKind::Product(edges) => {
                edges.iter().map(|&edge| edge_ids[edge as usize].as_str()).collect::<Vec<_>>().join(" * ")
            }
            ParameterKind::FlipRate => "flip rate".into(),
            ParameterKind::JunkRate => "junk rate".into(),
        }
    }
}

/// Whether a node's row is free. An `external` of 0 and a deterministic noisy-max row are structural.
fn is_learned(model: &Model, row: ParameterRow) -> bool {
    match row {
        ParameterRow::Edge(_) => false,
        ParameterRow::External(node) => model.node(node).external.p > 0.0,
        ParameterRow::Table(node, row) => model.node(node).table.as_ref().is_some_and(|table| {
            let width = table.states.len();
            width > 1 && (table.form == TableForm::Full || !table.rows[row as usize * width..][..width].contains(&1.0))
        }),
    }
}

/// The free edge parameters (`p < 1`). Edges that are identifiable only as a product are folded into one.
fn fold_edge_parameters(model: &mut Model) -> Vec<ParameterKind> {
    let (mut edge_groups, mut group_by_target) = (Vec::<Vec<u32>>::new(), HashMap::<Endpoint, usize>::default());
    for (edge, index) in model.edges.iter().zip(0..).filter(|(edge, _)| edge.probability.p < 1.0) {
        let is_single_and_input = |&to: &NodeIndex| {
            model.node(to).gate == Gate::And && matches!(model.members(&edge.from), &[from] if from != to)
        };
        let mut group_index = edge_groups.len();
        if model.members(&edge.to).iter().all(is_single_and_input) {
            group_index = *group_by_target.entry(edge.to).or_insert(group_index);
        }
        edge_groups.resize_with(edge_groups.len().max(group_index + 1), Vec::new);
        edge_groups[group_index].push(index);
    }
    let fold = |edges: Vec<u32>| {
        let probabilities =
            edges.iter().map(|&edge| std::mem::replace(&mut model.edges[edge as usize].probability.p, 1.0));
        model.edges[edges[0] as usize].probability.p = probabilities.product();
        match edges[..] {
            [edge] => ParameterKind::Row(ParameterRow::Edge(edge)),
            _ => ParameterKind::Product(edges),
        }
    };
    edge_groups.into_iter().map(fold).collect()
}
