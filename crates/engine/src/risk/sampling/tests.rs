use rand::RngExt;

use super::*;
use crate::model::{Edge, Endpoint, Gate, Group, Node, Table, TableForm};
use crate::risk::oracle::{enumerate_posterior, for_each_outcome, generate_random_model, generate_random_observations};
use crate::testing::{build_edge, build_graph, create_rng};

fn run_sampler(model: &Model, observations: &[(u32, u32)], samples: Option<u64>) -> Result<SampledPosterior, TooRare> {
    let observations: Vec<_> = observations.iter().map(|&(node, state)| Observation { node, state }).collect();
    sample_posterior(model, &observations, SampleSettings { seed: 1, samples }, &mut |_, _| {})
}

#[track_caller]
fn assert_compromised(sampled: &SampledPosterior, node: usize, expected: f64) {
    let (actual, error) = (sampled.marginals[2 * node + 1], sampled.standard_errors[2 * node + 1]);
    assert!((actual - expected).abs() <= 4.0 * error, "node {node}: {actual} +- {error}, not {expected}");
}

/// Estimation errors divided by their standard errors, for the marginals, the evidence and the loss.
#[derive(Default)]
struct ZScores([Vec<f64>; 3]);

impl ZScores {
    fn compare_with_enumeration(
        &mut self,
        model: &Model,
        observations: &[Observation],
        seed: u64,
        max_expanded_group_size: usize,
    ) {
        let (evidence, marginals) = enumerate_posterior(model, observations);
        let settings = SampleSettings { seed, samples: Some(10_000) };
        let sampled =
            match sample_with_group_limit(model, observations, settings, max_expanded_group_size, &mut |_, _| {}) {
                Ok(sampled) => sampled,
                Err(rare) => {
                    return assert!(evidence <= 2.0 * rare.evidence_upper_bound && evidence < 0.02, "{seed}");
                }
            };
        let mut record = |kind: usize, actual: f64, expected: f64, error: f64| {
            assert!((actual - expected).abs() <= 5.0 * error + 1e-9, "{seed}: {actual} +- {error}, {expected}");
            // Standard errors of nearly certain outcomes are deliberately conservative.
            if error > 5.0 * expected.max(1.0) / sampled.effective_samples {
                self.0[kind].push((actual - expected) / error);
            }
        };
        for (state, &expected) in marginals.iter().enumerate() {
            record(0, sampled.marginals[state], expected, sampled.standard_errors[state]);
        }
        record(1, sampled.log_evidence.exp() / evidence, 1.0, sampled.evidence_standard_error / evidence);
        let gates = model.nodes.iter().zip(model.compute_state_offsets()).filter(|(node, _)| node.table.is_none());
        let loss = gates.map(|(node, start)| node.value.unwrap_or(1.0) * marginals[start + 1]).sum();
        record(2, sampled.expected_loss, loss, sampled.loss_standard_error);
    }

    fn assert_standard_normal(&self) {
        for z_scores in &self.0 {
            let count = z_scores.len() as f64;
            let standard_deviation = (z_scores.iter().map(|z_score| z_score * z_score).sum::<f64>() / count).sqrt();
            let within_two = z_scores.iter().filter(|z_score| z_score.abs() < 2.0).count() as f64 / count;
            let is_standard_normal = (0.87..1.13).contains(&standard_deviation) && (0.92..0.99).contains(&within_two);
            assert!(
                count > 150.0 && is_standard_normal,
                "{count} z-scores, standard deviation {standard_deviation}, fraction {within_two} within 2"
            );
        }
    }
}

#[test]
fn standard_errors_are_calibrated() {
    let mut z_scores = ZScores::default();
    for seed in 0..1000 {
        let rng = &mut create_rng(seed);
        let mut model = generate_random_model(rng);
        model.nodes.iter_mut().for_each(|node| node.value = [None, None, Some(2.5)][rng.random_range(0..3)]);
        z_scores.compare_with_enumeration(
            &model,
            &generate_random_observations(&model, rng),
            seed,
            circuit::MAX_EXPANDED_GROUP_SIZE,
        );
    }
    z_scores.assert_standard_normal();
}

#[test]
fn group_proxies_match_expanded_links() {
    let mut z_scores = ZScores::default();
    for seed in 0..1000 {
        let rng = &mut create_rng(seed);
        let mut model = build_graph(&[0.6, 0.4, 0.0, 0.0], &[]);
        for node in &mut model.nodes {
            node.gate = if rng.random_bool(0.3) { Gate::And } else { Gate::Or };
        }
        for name in ["a", "b"] {
            let members = (0..4).filter(|_| rng.random_bool(0.6)).collect();
            model.groups.push(Group { name: name.into(), members });
        }
        for _ in 0..4 {
            let mut random_endpoint = || match rng.random_range(0..8) {
                node @ 0..4 => Endpoint::Node(node),
                group => Endpoint::Group(group % 2),
            };
            let (from, to) = (random_endpoint(), random_endpoint());
            model.edges.push(Edge { from, to, ..build_edge(0, 0, [0.3, 0.7, 1.0][rng.random_range(0..3)]) });
            if model.link_count() > 10 {
                model.edges.pop();
            }
        }
        z_scores.compare_with_enumeration(&model, &generate_random_observations(&model, rng), seed, 1);
    }
    z_scores.assert_standard_normal();
}

#[test]
fn result_is_independent_of_thread_count() {
    let model = build_graph(&[0.3, 0.1, 0.0], &[(0, 1, 0.5), (1, 2, 0.4), (2, 0, 0.7), (0, 2, 0.2)]);
    let run_with_threads = |thread_count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        pool.install(|| run_sampler(&model, &[(2, 1)], None).unwrap())
    };
    let sampled = run_with_threads(1);
    assert_eq!(sampled, run_with_threads(3));
    assert!(sampled.samples > 500_000 && sampled.standard_errors.iter().all(|&error| error < 0.0012));
}

#[test]
fn only_observed_nodes_have_zero_standard_error() {
    let sampled = run_sampler(&build_graph(&[1e-12, 0.5], &[]), &[(1, 1), (1, 1)], Some(1000)).unwrap();
    assert_eq!((sampled.samples, &sampled.marginals[..]), (1000, &[1.0, 0.0, 0.0, 1.0][..]));
    assert_eq!(sampled.standard_errors, [0.001, 0.001, 0.0, 0.0]);
}

#[test]
fn rejects_rare_and_impossible_evidence() {
    let error = run_sampler(&build_graph(&[1e-3, 0.0], &[(0, 1, 1.0)]), &[(1, 1)], Some(10_000)).unwrap_err();
    assert!(error.samples == 10_000 && (1e-3..4e-3).contains(&error.evidence_upper_bound), "{error:?}");
    let certain = build_graph(&[1.0, 0.0], &[(0, 1, 1.0)]);
    assert_eq!(run_sampler(&certain, &[(1, 0)], Some(10_000)).unwrap_err().effective_samples, 0.0);
    assert_eq!(run_sampler(&certain, &[(1, 0), (1, 1)], None).unwrap_err().evidence_upper_bound, 0.0);
}

#[test]
fn rejects_equal_weights_when_main_cause_is_unsampled() {
    // Node 0 is the cause with posterior probability 0.99, but is compromised in no sample.
    assert!(run_sampler(&build_graph(&[1e-8, 1e-10], &[(0, 1, 1.0)]), &[(1, 1)], Some(10_000)).is_err());
}

#[test]
fn thousand_observations_do_not_underflow() {
    let mut model = build_graph(&[0.5], &[]);
    for index in 0..1000 {
        let rows = if index % 2 == 0 { vec![0.1, 0.9, 0.2, 0.8] } else { vec![0.2, 0.8, 0.1, 0.9] };
        let table = Table { states: vec!["a".into(), "b".into()], parents: vec![0], form: TableForm::Full, rows };
        model.nodes.push(Node { table: Some(Box::new(table)), ..Node::default() });
    }
    let observations: Vec<_> = (1..=1000).map(|node| (node, 0)).collect();
    let sampled = run_sampler(&model, &observations, Some(2000)).unwrap();
    assert!((sampled.log_evidence - 500.0 * 0.02f64.ln()).abs() < 1e-8);
    assert_compromised(&sampled, 0, 0.5);
}

#[test]
fn propagates_both_ways_along_long_chain() {
    let (len, p) = (100_000, 0.99998);
    let edges: Vec<_> = (1..len).flat_map(|node| [(node, node - 1, p), (node - 1, node, p)]).collect();
    let mut model = build_graph(&vec![0.0; len as usize], &edges);
    model.nodes[60_000].external = 0.5.into();
    let sampled = run_sampler(&model, &[], Some(2048)).unwrap();
    assert_compromised(&sampled, 0, 0.5 * p.powi(60_000));
    assert_compromised(&sampled, 99_999, 0.5 * p.powi(39_999));
}

#[test]
fn wide_gates_and_large_groups_match_their_formulas() {
    let mut model = build_graph(&[vec![0.9999; 5000], vec![0.0; 5000]].concat(), &[]);
    model.nodes[9999].gate = Gate::And;
    model.groups.push(Group { name: "sources".into(), members: (0..5000).collect() });
    model.groups.push(Group { name: "targets".into(), members: (5000..9999).collect() });
    model.edges.push(Edge { from: Endpoint::Group(0), to: Endpoint::Group(1), ..build_edge(0, 0, 1e-4) });
    model.edges.extend((0..1000).map(|from| build_edge(from, 9999, 0.9995)));
    let sampled = run_sampler(&model, &[], Some(4096)).unwrap();
    assert_compromised(&sampled, 7000, 1.0 - (1.0 - 0.9999e-4f64).powi(5000));
    assert_compromised(&sampled, 9999, (0.9999 * 0.9995f64).powi(1000));
}

#[test]
fn records_follow_joint_distribution_for_any_block_split() {
    const RECORD_COUNT: usize = 8 * RecordSampler::BLOCK_SIZE + 7;
    for seed in 0..60 {
        let model = generate_random_model(&mut create_rng(seed));
        let (sampler, node_count) = (RecordSampler::new(&model), model.nodes.len());
        let (mut states, mut block) =
            (vec![0; RECORD_COUNT * node_count], vec![0; RecordSampler::BLOCK_SIZE * node_count]);
        sampler.fill_records(seed, 0, &mut states);
        sampler.fill_records(seed, 3, &mut block);
        assert_eq!(block, states[3 * block.len()..4 * block.len()]);

        let mut counts = std::collections::BTreeMap::<Vec<u16>, (f64, f64)>::new();
        for_each_outcome(&model, |states, probability| {
            counts.entry(states.iter().map(|&state| state as u16).collect()).or_default().0 += probability;
        });
        states.chunks(node_count).for_each(|record| counts.entry(record.to_vec()).or_default().1 += 1.0);
        for (probability, count) in counts.into_values() {
            let expected = probability * RECORD_COUNT as f64;
            let tolerance = if probability > 0.0 { 5.0 * expected.sqrt() + 3.0 } else { 0.0 };
            assert!((count - expected).abs() <= tolerance, "{seed}: {count} records, not {expected}");
        }
    }
}
