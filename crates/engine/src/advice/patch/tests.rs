use rand::RngExt;

use super::*;
use crate::model::Group;
use crate::risk::oracle::{enumerate_posterior, generate_random_model};
use crate::risk::sampling::sample_posterior;
use crate::testing::{assert_close, build_edge, build_graph, create_rng, generate_random_graph};

fn build_settings(seed: u64) -> SampleSettings {
    SampleSettings { seed, samples: None }
}

fn apply_patches(model: &Model, edges: &[u32]) -> Model {
    let mut model = model.clone();
    edges.iter().for_each(|&edge| model.edges[edge as usize].probability.p = 0.0);
    model
}

fn compute_loss_by_enumeration(model: &Model, edges: &[u32]) -> f64 {
    let marginals = enumerate_posterior(&apply_patches(model, edges), &[]).1;
    let gates = model.nodes.iter().zip(model.compute_state_offsets()).filter(|(node, _)| node.table.is_none());
    gates.map(|(node, start)| node.value.unwrap_or(1.0) * marginals[start + 1]).sum()
}

fn enumerate_sets(max_size: usize, edge_count: usize) -> Vec<PatchSet> {
    let mut sets = vec![PatchSet::new()];
    for edge in 0..edge_count as u32 {
        let extended: Vec<_> =
            sets.iter().filter(|set| set.len() < max_size).map(|set| [set, &[edge][..]].concat()).collect();
        sets.extend(extended);
    }
    sets
}

fn assign_random_values(mut model: Model, seed: u64) -> Model {
    let rng = &mut create_rng(seed);
    model.nodes.iter_mut().for_each(|node| node.value = Some(rng.random_range(0.0..3.0f64).powi(3)));
    model
}

fn collect_patched_edges(advice: &PatchAdvice) -> PatchSet {
    advice.patches.iter().map(|patch| patch.edge).collect()
}

#[test]
fn patches_and_their_gains_match_exhaustive_enumeration() {
    let mut gain_case_count = 0;
    for seed in 0..60 {
        let model = assign_random_values(generate_random_model(&mut create_rng(seed)), seed);
        for count in [1, 3].into_iter().filter(|&count| count == 1 || model.edges.len() <= 8) {
            let advice = suggest_patches(&model, count, build_settings(0)).unwrap();
            let (edges, mut loss) = (collect_patched_edges(&advice), advice.loss);
            for (len, patch) in (1..).zip(&advice.patches) {
                loss -= patch.gain;
                assert_close(&[loss], &[compute_loss_by_enumeration(&model, &edges[..len])], 1e-9, seed);
            }
            let losses = enumerate_sets(count, model.edges.len())
                .into_iter()
                .map(|set| compute_loss_by_enumeration(&model, &set));
            assert_close(&[loss], &[losses.fold(f64::MAX, f64::min)], 1e-9, format!("seed {seed}, {count}"));
            gain_case_count += edges.len().min(1);
        }
    }
    assert!(gain_case_count > 30);
}

#[test]
fn sampled_search_is_within_5_percent_of_best_triple() {
    for seed in 0..10 {
        let model = assign_random_values(generate_random_graph(12, 24, seed % 2 == 0, &mut create_rng(seed)), seed);
        let circuit = exact::compile_patchable_circuit(&model, Budget::default()).unwrap();
        let (exact, advice) = (
            ExactObjective::new(&model, &circuit),
            suggest_patches_with_circuit(&model, None, 3, build_settings(seed)),
        );
        let best = exact.compute_loss_reductions(&enumerate_sets(3, model.edges.len())).into_iter().fold(0.0, f64::max);
        let actual = exact.compute_loss_reductions(&[collect_patched_edges(&advice)])[0];
        assert!(actual >= 0.95 * best - 1e-12, "seed {seed}: {actual} of {best}");
        let (gain, error) = (advice.patches.iter())
            .fold((0.0, 1e-9), |sum, patch| (sum.0 + patch.gain, sum.1 + patch.standard_error.unwrap()));
        assert_close(&[gain], &[actual], 5.0 * error, seed);
    }
}

#[test]
fn loss_reductions_on_large_groups_match_risk_sampler() {
    let mut model = build_graph(&[0.0; 45], &[(0, 1, 0.5), (0, 21, 0.3), (0, 30, 0.4), (5, 44, 0.9), (25, 44, 1.0)]);
    (model.nodes[0].external, model.nodes[44].gate, model.nodes[44].value) = (0.01.into(), Gate::And, Some(9.0));
    model.groups = [1..21, 21..44].map(|members| Group { name: String::new(), members: members.collect() }).into();
    for (from, to, p) in [(0, 0, 0.25), (0, 1, 0.01), (1, 0, 0.2), (1, 1, 0.03)] {
        model.edges.push(Edge { from: Endpoint::Group(from), to: Endpoint::Group(to), ..build_edge(0, 0, p) });
    }
    let sets: Vec<PatchSet> = (0..9).map(|edge| vec![edge]).chain([vec![0, 1], vec![5, 8], vec![0, 5, 6]]).collect();
    let objective = SampledObjective::from_model(&model, build_settings(1));
    for (set, reduction) in sets.iter().zip(objective.compute_loss_reductions(&sets)) {
        let mut entered_model = apply_patches(&model, set);
        entered_model.nodes[0].external = 1.0.into();
        let settings = SampleSettings { seed: 2, samples: Some(40_000) };
        let loss = 0.01 * sample_posterior(&entered_model, &[], settings, &mut |_, _| {}).unwrap().expected_loss;
        assert_close(
            &[objective.baseline_loss() - reduction],
            &[loss],
            0.02 * objective.baseline_loss(),
            format!("{set:?}"),
        );
    }
}

#[test]
fn patches_parallel_exploits_without_double_counting() {
    let mut edges = vec![(0, 1, 1.0), (0, 1, 1.0), (1, 2, 1.0), (1, 2, 1.0)];
    edges.extend((3..60).map(|leaf| (0, leaf, 0.9 - f64::from(leaf) / 100.0)));
    let mut model = build_graph(&[0.0; 60], &edges);
    (model.nodes[0].external, model.nodes[2].value) = (0.5.into(), Some(10.0));
    let (exact, sampled) = (
        suggest_patches(&model, 3, build_settings(0)).unwrap(),
        suggest_patches_with_circuit(&model, None, 3, build_settings(0)),
    );
    assert_eq!(collect_patched_edges(&exact), [4, 0, 1]);
    assert_close(&exact.patches.iter().map(|patch| patch.gain).collect::<Vec<_>>(), &[0.435, 0.0, 5.5], 1e-12, "");
    assert_eq!(collect_patched_edges(&sampled)[1..], [0, 1]);
    assert_eq!(
        suggest_patches_with_circuit(&model, None, 1, SampleSettings { seed: 0, samples: Some(160) }).sample_count,
        Some(160)
    );
    assert_eq!(suggest_patches(&model, usize::MAX, build_settings(0)).unwrap().patches.len(), 59);
}

#[test]
fn skips_and_preconditions_and_models_without_risk() {
    let mut model = build_graph(&[0.5, 0.5, 0.0], &[(0, 2, 1.0), (1, 2, 0.8)]);
    model.nodes[2].gate = Gate::And;
    assert_eq!(collect_patched_edges(&suggest_patches(&model, 2, build_settings(0)).unwrap()), [1]);
    let safe = suggest_patches_with_circuit(&build_graph(&[0.0; 2], &[(0, 1, 0.5)]), None, 2, build_settings(0));
    assert_eq!((safe.loss, safe.patches), (0.0, vec![]));
}
