use rand::RngExt;

use super::blocked::BlockedContractor;
use super::circuit::Axis;
use super::*;
use crate::risk::oracle::{enumerate_posterior, generate_random_model, generate_random_observations};
use crate::risk::parameters::Parameters;
use crate::simd::Level;
use crate::testing::{assert_close, create_rng};

#[test]
fn blocked_products_match_term_by_term_sums() {
    let mut contractors = [BlockedContractor::new(Level::new()), BlockedContractor::new(Level::baseline())];
    for seed in 0..600 {
        let rng = &mut create_rng(seed);
        let (mut axes, mut lens, mut term_count) = (Vec::new(), [1; 3], 1);
        while term_count < [3, 300, 5_000, 600_000][if seed < 8 { 3 } else { seed as usize % 3 }] {
            let (size, table_mask) = ([2, 2, 3, 5, 11][rng.random_range(0..5)], rng.random_range(1..8));
            let strides = std::array::from_fn(|table| if table_mask >> table & 1 == 1 { lens[table] } else { 0 });
            (0..3).filter(|&table| strides[table] > 0).for_each(|table| lens[table] *= size);
            axes.insert(0, Axis { size, strides });
            term_count *= size;
        }
        let [a, b, mut out] = lens.map(|len| (0..len).map(|_| rng.random_range(0..9u8).into()).collect::<Vec<f64>>());
        let mut expected = vec![0.0; out.len()];
        for mut term in 0..term_count {
            let mut offsets = [0; 3];
            for axis in &axes {
                (0..3).for_each(|table| offsets[table] += (term % axis.size * axis.strides[table]) as usize);
                term /= axis.size;
            }
            expected[offsets[2]] += a[offsets[0]] * b[offsets[1]];
        }
        contractors[seed as usize % 2].contract(&axes, [0, 1, 2], [&a, &b], &mut out);
        assert!(out == expected, "seed {seed}: {axes:?}");
    }
}

#[test]
fn log_space_evaluation_of_pruned_query_matches_enumeration() {
    for seed in 0..200 {
        let rng = &mut create_rng(seed);
        let model = generate_random_model(rng);
        let (observations, node) =
            (generate_random_observations(&model, rng), rng.random_range(0..model.nodes.len() as u32));
        let (evidence, marginals) = enumerate_posterior(&model, &observations);
        let (parameters, query) =
            (Parameters::from_model(&model), Query { nodes: Some(&[node]), ..Query::all_marginals(&observations) });
        let circuit = Circuit::compile(&model, &parameters, query, Budget::default()).unwrap();
        let mut evaluator = Evaluator::new(&circuit);
        assert_eq!(evaluator.is_possible(&parameters.values, &[]), evidence > 0.0, "seed {seed}");
        if evidence > 0.0 {
            assert_close(&[evaluator.evaluate_in_log_space(&parameters.values, &[])], &[evidence.ln()], 1e-10, seed);
            let mut marginal = vec![0.0; model.node(node).state_count()];
            evaluator.read_marginal(node, &mut marginal);
            assert_close(
                &marginal,
                &marginals[model.compute_state_offsets()[node as usize]..][..marginal.len()],
                1e-10,
                seed,
            );
        }
    }
}
