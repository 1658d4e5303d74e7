use rand::RngExt;

use super::oracle::{enumerate_posterior, generate_random_model, generate_random_observations};
use super::*;
use crate::model::{Model, Node, Table};
use crate::records::MISSING_STATE;
use crate::testing::{assert_close, build_graph, create_rng};

fn compute_exact_posterior(model: &Model, observations: &[Observation]) -> Result<Posterior, RiskError> {
    let options = RiskOptions { method: InferenceMethod::Exact, ..RiskOptions::default() };
    compute_posterior(model, observations, options, &mut |_, _| {})
}

#[track_caller]
fn assert_matches_enumeration(
    model: &Model,
    observations: &[Observation],
    result: Result<Posterior, RiskError>,
    seed: u64,
) {
    let (evidence, marginals) = enumerate_posterior(model, observations);
    match result {
        Ok(posterior) => {
            assert_close(&[posterior.log_evidence()], &[evidence.ln()], 1e-10, seed);
            assert_close(posterior.marginals(), &marginals, 1e-11, seed);
        }
        Err(RiskError::Impossible(names)) => {
            let conflict: Vec<_> = names.iter().map(|name| Observation::parse(model, name).unwrap()).collect();
            assert_eq!((evidence, enumerate_posterior(model, &conflict).0), (0.0, 0.0), "seed {seed}");
            for dropped_index in 0..conflict.len() {
                let remaining = [&conflict[..dropped_index], &conflict[dropped_index + 1..]].concat();
                assert!(enumerate_posterior(model, &remaining).0 > 0.0, "seed {seed}: {names:?} is not minimal");
            }
        }
        Err(error) => panic!("seed {seed}: {error}"),
    }
}

#[test]
fn exact_inference_matches_enumeration() {
    for seed in 0..1000 {
        let rng = &mut create_rng(seed);
        let model = generate_random_model(rng);
        let observations = generate_random_observations(&model, rng);
        assert_matches_enumeration(&model, &observations, compute_exact_posterior(&model, &observations), seed);
    }
}

#[test]
fn cases_match_enumeration() {
    for seed in 0..40 {
        let rng = &mut create_rng(seed);
        let model = generate_random_model(rng);
        let shared = &generate_random_observations(&model, rng)[..];
        let shared = &shared[..shared.len().min(seed as usize % 2)];
        let cases: Vec<_> = (0..19).map(|_| generate_random_observations(&model, rng)).collect();
        let mut records = vec![MISSING_STATE; cases.len() * model.nodes.len()];
        for (record, case) in records.chunks_mut(model.nodes.len()).zip(&cases) {
            case.iter().for_each(|observation| record[observation.node as usize] = observation.state as u16);
        }
        let results = CaseEvaluator::compile(&model, shared, cases.len(), RiskOptions::default())
            .unwrap()
            .compute_posteriors(&records);
        assert_eq!(results.len(), cases.len());
        for (case, result) in cases.iter().zip(results) {
            assert_matches_enumeration(&model, &[shared, case].concat(), result, seed);
        }
    }
}

#[test]
fn dense_cycles_match_enumeration() {
    let rng = &mut create_rng(0);
    let pairs = (0..4).flat_map(|from| (0..4).map(move |to| (from, to))).filter(|(from, to)| from != to);
    let edges: Vec<_> = pairs.map(|(from, to)| (from, to, rng.random())).collect();
    let (model, observations) = (build_graph(&[0.2, 0.0, 0.1, 0.0], &edges), [Observation { node: 3, state: 1 }]);
    assert_matches_enumeration(&model, &observations, compute_exact_posterior(&model, &observations), 0);
}

#[test]
fn gate_with_thousands_of_parents_is_exact() {
    let edges: Vec<_> = (1..=5000).map(|parent| (parent, 0, 0.001)).collect();
    let result = compute_exact_posterior(&build_graph(&[0.1; 5001], &edges), &[]).unwrap();
    assert_close(&result.marginals()[..1], &[0.9 * 0.9999f64.powi(5000)], 1e-11, "clean");
}

#[test]
fn opposing_evidence_does_not_underflow() {
    let table = |id: usize, parents: &[u32], rows: &[f64]| {
        let (states, parents) = (vec!["on".into(), "off".into()], parents.to_vec());
        let table = Table { states, parents, form: Default::default(), rows: rows.to_vec() };
        Node { id: id.to_string(), table: Some(Box::new(table)), ..Node::default() }
    };
    let sensors = (1..=1000).map(|id| table(id, &[0], &[0.99, 0.01, 0.01, 0.99]));
    let model = Model { nodes: [table(0, &[], &[0.3, 0.7])].into_iter().chain(sensors).collect(), ..Model::default() };
    // The two halves of the sensors give opposite evidence.
    let observations: Vec<_> = (1..=1000).map(|node| Observation { node, state: (node > 500).into() }).collect();
    let record: Vec<u16> =
        [MISSING_STATE].into_iter().chain(observations.iter().map(|observation| observation.state as u16)).collect();
    let case_result =
        CaseEvaluator::compile(&model, &[], 1, RiskOptions::default()).unwrap().compute_posteriors(&record).remove(0);
    for result in [compute_exact_posterior(&model, &observations).unwrap(), case_result.unwrap()] {
        assert_close(&result.marginals()[..2], &[0.3, 0.7], 1e-9, "cause");
        assert_close(&[result.log_evidence()], &[500.0 * 0.0099f64.ln()], 1e-8, "evidence");
    }
}

#[test]
fn falls_back_to_sampling_over_budget() {
    let model = build_graph(&[0.5, 0.0, 0.0], &[(0, 1, 0.5), (1, 2, 0.5), (2, 1, 0.5)]);
    let options = RiskOptions { budget: Budget { work: 4.0, ..Budget::default() }, ..RiskOptions::default() };
    let observations = [Observation { node: 1, state: 1 }];
    let risk = assess_risk(&model, &observations, options, &mut |_, _| {}).unwrap();
    assert_eq!(risk.posterior.engine_name(), "sampled");
    assert_close(risk.posterior.marginals(), &[0.0, 1.0, 0.0, 1.0, 0.5, 0.5], 0.01, "posterior");
    assert_close(risk.prior.unwrap().marginals(), &[0.5, 0.5, 0.75, 0.25, 0.875, 0.125], 0.01, "prior");
    let conflicting = [observations[0], Observation { node: 1, state: 0 }];
    assert!(matches!(assess_risk(&model, &conflicting, options, &mut |_, _| {}), Err(RiskError::Impossible(_))));
}

#[test]
fn parses_observations_with_equals_signs_in_names() {
    let mut model = build_graph(&[0.1, 0.1], &[]);
    model.nodes[0].id = "a=b".into();
    let states = vec!["<7".into(), ">=7".into()];
    model.nodes[1].table =
        Some(Box::new(Table { states, parents: vec![], form: Default::default(), rows: vec![0.5; 2] }));
    let parse = |text| Observation::parse(&model, text).map(|observation| (observation.node, observation.state));
    assert_eq!(["a=b", "a=b=Clean", "n1=>=7", "N1"].map(|text| parse(text).unwrap()), [(0, 1), (0, 0), (1, 1), (1, 0)]);
    assert_eq!(parse("a=b=compromized").unwrap_err().help(), "did you mean `compromised`?");
    assert_eq!(parse("n2=<7").unwrap_err().help(), "did you mean `n1`?");
}

#[test]
fn compiled_model_matches_enumeration_on_any_evidence() {
    for seed in 0..200 {
        let rng = &mut create_rng(seed);
        let model = generate_random_model(rng);
        let compiled = CompiledModel::new(&model).unwrap();
        for _ in 0..3 {
            let observations =
                [generate_random_observations(&model, rng), generate_random_observations(&model, rng)].concat();
            match compiled.assess_risk(&observations) {
                Some(risk) => assert_matches_enumeration(&model, &observations, Ok(risk.posterior), seed),
                None => assert_eq!(enumerate_posterior(&model, &observations).0, 0.0, "seed {seed}"),
            }
        }
    }
}
