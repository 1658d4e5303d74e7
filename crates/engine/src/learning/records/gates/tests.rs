use rand::RngExt;

use crate::learning::records::LearnOptions;
use crate::learning::records::component::ModelComponent;
use crate::learning::records::families::{FamilyBuilder, find_family_members};
use crate::learning::records::free_parameters::FreeParameters;
use crate::testing::{assert_close, build_clique, create_rng, generate_random_graph};

/// The record's log-probability, and its derivative with respect to the log-odds of each free parameter.
fn compute_score_and_gradient(
    component: &ModelComponent,
    free_parameters: &FreeParameters,
    cells: &[u16],
) -> (f64, Vec<f64>) {
    let (values, mut counts, mut log_probability) =
        (&free_parameters.positive_initial_values, vec![0.0; free_parameters.positive_initial_values.len()], 0.0);
    component.score_each_record(
        &component.gather_values(values),
        &[],
        cells,
        |record_log_probability, local_counts| {
            log_probability = record_log_probability;
            component.scatter_counts(local_counts, &mut counts);
        },
    );
    assert!(counts.iter().all(|&count| count >= 0.0), "{counts:?}");
    let derivative = |success_index: usize| {
        counts[success_index] * values[success_index + 1] - counts[success_index + 1] * values[success_index]
    };
    (log_probability, free_parameters.rows.iter().map(|row| derivative(row.entry_range.start)).collect())
}

#[test]
fn gate_scorer_matches_family_circuit() {
    let mut max_scc_cost: f64 = 0.0;
    for seed in 0..400 {
        let rng = &mut create_rng(seed);
        let node_count = rng.random_range(2..=8);
        let model = generate_random_graph(node_count, rng.random_range(node_count..=2 * node_count), true, rng);
        let free_parameters = FreeParameters::from_model(&model, &LearnOptions::default());
        let families = FamilyBuilder::new(&free_parameters);
        for members in find_family_members(&model) {
            let (gates, circuit) =
                (families.build_gate_component(&members), families.build_circuit_component(&members).unwrap());
            assert_eq!(gates.nodes, circuit.nodes, "seed {seed}");
            for compromised_fraction in [0.3, 0.6, 0.8, 0.9, 1.0] {
                let cells: Vec<u16> =
                    gates.nodes.iter().map(|_| rng.random_bool(compromised_fraction).into()).collect();
                let [(log_probability, gradient), (expected_log, expected)] =
                    [&gates, &circuit].map(|component| compute_score_and_gradient(component, &free_parameters, &cells));
                assert_eq!(log_probability.is_finite(), expected_log.is_finite(), "seed {seed}: {cells:?}");
                if log_probability.is_finite() {
                    assert_close(&[log_probability], &[expected_log], 1e-10, format!("seed {seed}: {cells:?}"));
                    assert_close(&gradient, &expected, 1e-10, format!("seed {seed}: {cells:?}"));
                    max_scc_cost = max_scc_cost.max(gates.estimate_cost(&cells));
                }
            }
        }
    }
    assert!(max_scc_cost >= super::GateFamily::estimate_scc_cost(7));
}

#[test]
fn scc_likelihood_counts_spanning_trees_at_small_probabilities() {
    let free_parameters = FreeParameters::from_model(&build_clique(9, 1e-12, 1e-12), &LearnOptions::default());
    let component = FamilyBuilder::new(&free_parameters).build_gate_component(&Vec::from_iter(0..9));
    // Cayley's formula, with the external attacker as a tenth node.
    assert_close(
        &[compute_score_and_gradient(&component, &free_parameters, &[1; 9]).0],
        &[(1e8 * 1e-108f64).ln()],
        1e-9,
        "trees",
    );
}
