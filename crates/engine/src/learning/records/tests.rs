use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::free_parameters::FreeParameters;
use super::*;
use crate::learning::sample_size::corrupt_records;
use crate::model::{Gate, Model, Node, Table, TableForm};
use crate::records::{MISSING_STATE, RecordBlock};
use crate::risk::Observation;
use crate::risk::oracle::{for_each_outcome, generate_random_model, generate_random_observations};
use crate::risk::sampling::RecordSampler;
use crate::testing::{assert_close, build_clique, build_graph, create_rng};

fn try_learn(model: &Model, options: &LearnOptions, states: &[u16]) -> Result<RecordLearningResult, LearnError> {
    let lines: Vec<u32> = (2..).take(states.len() / model.nodes.len()).collect();
    let read = |visit: &mut dyn FnMut(RecordBlock)| {
        let blocks = states.chunks(100 * model.nodes.len()).zip(lines.chunks(100));
        blocks.for_each(|(states, lines)| visit(RecordBlock { states, line_numbers: lines }));
        Ok(())
    };
    learn_from_records(model, options, read, &mut |_, _| {})
}

fn build_mle_options() -> LearnOptions {
    LearnOptions { prior: Prior::None, ..LearnOptions::default() }
}

/// The noise, missingness and selection under which records are generated.
#[derive(Clone, Default)]
struct RecordGenerator {
    flip_rate: f64,
    junk_rate: f64,
    missing_rate: f64,
    selection: Vec<Observation>,
}

impl RecordGenerator {
    fn sample_records(&self, model: &Model, record_count: usize, rng: &mut Xoshiro256PlusPlus) -> Vec<u16> {
        let mut states = vec![0; record_count * model.nodes.len()];
        RecordSampler::new(model).fill_records(rng.random(), 0, &mut states);
        corrupt_records(model, &mut states, self.flip_rate, self.junk_rate, rng);
        let selected_records =
            states.chunks(model.nodes.len()).filter(|record| expectation::matches_selection(&self.selection, record));
        selected_records
            .flatten()
            .map(|&cell| if rng.random_bool(self.missing_rate) { MISSING_STATE } else { cell })
            .collect()
    }

    fn build_options(&self, prior: Prior) -> LearnOptions {
        let [flip_rate, junk_rate] = [self.flip_rate, self.junk_rate].map(NoiseRate::Fixed);
        LearnOptions { prior, flip_rate, junk_rate, selected_on: self.selection.clone(), ..build_mle_options() }
    }

    /// The oracle: sums the probabilities of all noisy complete records that are consistent with each record.
    fn compute_log_likelihood(&self, model: &Model, states: &[u16]) -> f64 {
        let mut observed_distribution = std::collections::BTreeMap::<Vec<u16>, f64>::new();
        for_each_outcome(model, |assignment, probability| {
            *observed_distribution.entry(assignment.iter().map(|&state| state as u16).collect()).or_default() +=
                probability;
        });
        let counts: Vec<_> = model.nodes.iter().map(|node| node.state_count() as u16).collect();
        for (node, &count) in counts.iter().enumerate().filter(|&(_, &count)| count > 1) {
            for (record, probability) in std::mem::take(&mut observed_distribution) {
                for state in 0..count {
                    let flip_probability = if state == record[node] {
                        1.0 - self.flip_rate
                    } else {
                        self.flip_rate / f64::from(count - 1)
                    };
                    *observed_distribution
                        .entry([&record[..node], &[state], &record[node + 1..]].concat())
                        .or_default() += probability * flip_probability;
                }
            }
        }
        let junk = self.junk_rate / counts.iter().map(|&count| f64::from(count)).product::<f64>();
        observed_distribution.retain(|record, _| expectation::matches_selection(&self.selection, record));
        let probability = |record: &[u16]| {
            let is_consistent = |complete_record: &[u16]| {
                record.iter().zip(complete_record).all(|(&cell, &state)| cell == MISSING_STATE || cell == state)
            };
            observed_distribution
                .iter()
                .filter(|(complete_record, _)| is_consistent(complete_record))
                .map(|(_, probability)| (1.0 - self.junk_rate) * probability + junk)
                .sum::<f64>()
        };
        let selected_records = probability(&vec![MISSING_STATE; counts.len()]);
        states.chunks(counts.len()).map(|record| (probability(record) / selected_records).ln()).sum()
    }
}

#[test]
fn em_converges_to_maximum_of_enumerated_likelihood() {
    for seed in 0..150 {
        let rng = &mut create_rng(seed);
        let model = generate_random_model(rng);
        let [flip_rate, junk_rate, missing_rate] =
            [0.05, 0.1, 0.3].map(|rate| if rng.random_bool(0.35) { rate } else { 0.0 });
        let selection = if rng.random_bool(0.35) { generate_random_observations(&model, rng) } else { Vec::new() };
        let generator = RecordGenerator { flip_rate, junk_rate, missing_rate, selection };
        let (states, options) = (generator.sample_records(&model, 120, rng), generator.build_options(Prior::Flat(0.5)));
        let free_parameters = FreeParameters::from_model(&model, &options);
        if states.is_empty() || model.iter_links().count() + model.nodes.len() > 16 {
            continue;
        }
        let learned = try_learn(&model, &options, &states).unwrap();
        assert_eq!(
            (learned.impossible.count, learned.unselected.count, learned.has_converged),
            (0, 0, true),
            "seed {seed}"
        );
        assert!(learned.objective_history.windows(2).all(|pair| pair[1] >= pair[0] - 1e-9), "seed {seed}");
        assert_close(
            &[learned.log_likelihood],
            &[generator.compute_log_likelihood(&learned.model, &states)],
            1e-7,
            seed,
        );
        for row in &learned.estimates {
            assert!(row.low <= row.estimate && row.estimate <= row.high && row.support >= 0.0, "{seed}: {row:?}");
        }

        let (fitted_values, prior) = (
            FreeParameters::from_model(&learned.model, &options).initial_values,
            free_parameters.compute_pseudo_counts(options.prior),
        );
        let objective = |values: &[f64]| {
            generator.compute_log_likelihood(&free_parameters.build_model(&model, values), &states)
                + training_data::compute_log_product(values, &prior)
        };
        let max_objective = objective(&fitted_values);
        for (row, factor) in
            free_parameters.rows.iter().rev().step_by(3).take(3).flat_map(|row| [(row, 0.9), (row, 1.1)])
        {
            let mut perturbed_values = fitted_values.clone();
            perturbed_values[row.entry_range.start] *= factor;
            let total: f64 = perturbed_values[row.entry_range.clone()].iter().sum();
            perturbed_values[row.entry_range.clone()].iter_mut().for_each(|value| *value /= total);
            assert!(objective(&perturbed_values) <= max_objective + 1e-4, "seed {seed}: {row:?}");
        }
    }
}

/// A cycle, an OR node, an AND node and a table with three states.
fn build_mixed_model() -> Model {
    let edges = [(0, 1, 0.5), (1, 0, 0.5), (0, 2, 0.5), (1, 2, 0.5), (1, 3, 0.5), (2, 3, 1.0)];
    let mut model = build_graph(&[0.5, 0.5, 0.0, 0.0], &edges);
    model.nodes[3].gate = Gate::And;
    let states = ["low", "mid", "high"].map(String::from).to_vec();
    let table = Table { states, parents: vec![0], form: TableForm::Full, rows: vec![1.0 / 3.0; 6] };
    model.nodes.push(Node { id: "load".into(), table: Some(Box::new(table)), ..Node::default() });
    model
}

#[test]
fn intervals_have_nominal_coverage() {
    let generators = [
        ("complete", RecordGenerator::default()),
        ("missing", RecordGenerator { missing_rate: 0.4, ..RecordGenerator::default() }),
        ("noisy", RecordGenerator { flip_rate: 0.05, junk_rate: 0.1, ..RecordGenerator::default() }),
        (
            "selected",
            RecordGenerator {
                selection: build_any_compromised_selection(&build_mixed_model()),
                ..RecordGenerator::default()
            },
        ),
    ];
    for (name, generator) in generators {
        let (start, options) = (build_mixed_model(), generator.build_options(Prior::Flat(1.0)));
        let (free_parameters, mut coverage_flags) = (FreeParameters::from_model(&start, &options), Vec::new());
        for seed in 0..200 {
            let (rng, mut values) = (&mut create_rng(seed), free_parameters.initial_values.clone());
            for row in &free_parameters.rows {
                let draws: Vec<f64> = row.entry_range.clone().map(|_| -rng.random::<f64>().ln()).collect();
                row.entry_range
                    .clone()
                    .zip(&draws)
                    .for_each(|(index, draw)| values[index] = draw / draws.iter().sum::<f64>());
            }
            let states = generator.sample_records(&free_parameters.build_model(&start, &values), 1500, rng);
            let estimates = try_learn(&start, &options, &states).unwrap().estimates;
            let true_values = estimates::iter_reported_entries(&free_parameters).map(|(_, index)| values[index]);
            coverage_flags
                .extend(estimates.iter().zip(true_values).map(|(row, truth)| (row.low..=row.high).contains(&truth)));
        }
        let rate = coverage_flags.iter().filter(|&&is_covered| is_covered).count() as f64 / coverage_flags.len() as f64;
        println!("{name}: {rate:.3} of {}", coverage_flags.len());
        assert_close(&[rate], &[0.955], 0.02, name);
    }
}

#[test]
fn estimates_noise_rates_independently_of_thread_count() {
    let mut model = build_graph(&[0.5; 12], &(0..11).map(|node| (node, node + 1, 0.8)).collect::<Vec<_>>());
    model.nodes[1..].iter_mut().for_each(|node| node.external = 0.0.into());
    let states = RecordGenerator { flip_rate: 0.02, junk_rate: 0.2, ..RecordGenerator::default() }.sample_records(
        &model,
        10_000,
        &mut create_rng(1),
    );
    let options =
        LearnOptions { flip_rate: NoiseRate::Estimated, junk_rate: NoiseRate::Estimated, ..build_mle_options() };
    let [single_threaded, multi_threaded] = [1, 3].map(|thread_count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        pool.install(|| try_learn(&model, &options, &states).unwrap())
    });
    assert_eq!(single_threaded, multi_threaded);
    let (flip, junk) = (&single_threaded.estimates[12], &single_threaded.estimates[13]);
    assert_eq!([&flip.name, &junk.name], ["flip rate", "junk rate"]);
    assert_close(&[flip.estimate / 0.02, junk.estimate / 0.2], &[1.0, 1.0], 0.1, "rates");
}

#[test]
fn learns_and_edges_as_product_and_keeps_certain_edges() {
    let mut model = build_graph(&[0.5, 0.5, 0.0, 0.0], &[(0, 2, 0.5), (1, 2, 0.25), (2, 3, 1.0)]);
    model.nodes[2].gate = Gate::And;
    let states = [[1, 1, 1, 1].repeat(27), [1, 1, 0, 0].repeat(37), vec![0, 1, 1, 1, 1, 1, 1, 0]].concat();
    let learned = try_learn(&model, &build_mle_options(), &states).unwrap();
    let probabilities: Vec<_> = learned.model.edges.iter().map(|edge| edge.probability.p).collect();
    assert_close(&probabilities, &[0.75, 0.5625, 1.0], 1e-9, "the product is 27 / 64");
    let product = &learned.estimates[2];
    assert_eq!((product.name.as_str(), product.support.round(), learned.estimates.len()), ("n0->n2 * n1->n2", 64.0, 3));
    assert_eq!(learned.impossible.examples.iter().map(|record| record.line).collect::<Vec<_>>(), [66, 67]);
    assert!(learned.impossible.examples[1].reason.ends_with("`n2=compromised`, `n3=clean`"));
}

#[test]
fn updates_and_reports_contradicted_initial_zero() {
    let learned =
        try_learn(&build_graph(&[0.5, 0.0], &[(0, 1, 0.0)]), &build_mle_options(), &[1, 0, 1, 1, 1, 0, 1, 0]).unwrap();
    assert_eq!((learned.contradicting.count, learned.contradicting.examples[0].line), (1, 3));
    assert_close(&[learned.model.edges[0].probability.p], &[0.25], 1e-9, "one in four");
}

#[test]
fn support_of_edge_without_successes_is_its_trial_count() {
    let states = [[1, 0].repeat(400), [0, 0].repeat(600)].concat();
    let options = LearnOptions { flip_rate: NoiseRate::Fixed(1e-9), ..build_mle_options() };
    let learned = try_learn(&build_graph(&[0.5, 0.0], &[(0, 1, 0.5)]), &options, &states).unwrap();
    let [external, edge] = [0, 1].map(|index| learned.estimates[index].support);
    assert_close(&[external / 1000.0, edge / 400.0], &[1.0, 1.0], 0.01, "support");
}

#[test]
fn edges_of_latent_node_are_not_identified() {
    let model = build_graph(&[0.5, 0.0, 0.0], &[(0, 1, 0.6), (1, 2, 0.6)]);
    let mut states = RecordGenerator::default().sample_records(&model, 5000, &mut create_rng(2));
    states.chunks_mut(3).for_each(|record| record[1] = MISSING_STATE);
    let learned = try_learn(&model, &LearnOptions::default(), &states).unwrap();
    assert_eq!(learned.estimates.iter().map(|row| row.is_identified).collect::<Vec<_>>(), [true, false, false]);
}

#[test]
fn detects_selection_bias() {
    let model = build_graph(&[0.3, 0.3, 0.0], &[(0, 2, 0.5), (1, 2, 0.5)]);
    let cases = [
        (Vec::new(), None),
        (vec![Observation { node: 2, state: 1 }], Some(SelectionBias::AlwaysCompromised(2))),
        (build_any_compromised_selection(&model), Some(SelectionBias::AnyCompromised)),
    ];
    for (selection, expected) in cases {
        let states =
            RecordGenerator { selection, ..RecordGenerator::default() }.sample_records(&model, 500, &mut create_rng(3));
        assert_eq!(try_learn(&model, &build_mle_options(), &states).unwrap().selection_bias, expected);
    }
}

#[test]
fn learns_clique_from_records_with_few_compromises() {
    let truth = build_clique(150, 0.002, 0.002);
    let sampled_records = RecordGenerator::default().sample_records(&truth, 3000, &mut create_rng(4));
    let small = sampled_records.chunks(150).filter(|record| record.iter().sum::<u16>() <= 8);
    let learned =
        try_learn(&build_clique(150, 0.5, 0.5), &build_mle_options(), &small.flatten().copied().collect::<Vec<_>>());
    let learned = learned.unwrap().model;
    let external = learned.nodes.iter().map(|node| node.external.p).sum::<f64>() / 150.0;
    assert_close(&[learned.edges[0].probability.p, external], &[0.002, 0.002], 0.0002, "true values");
}

#[test]
fn shared_edge_interval_covers_true_value_despite_rare_externals() {
    let model = build_clique(400, 0.001, 0.0004);
    for seed in 0..5 {
        let states = RecordGenerator::default().sample_records(&model, 300, &mut create_rng(seed));
        let estimates = try_learn(&model, &LearnOptions::default(), &states).unwrap().estimates;
        let edge = estimates.iter().find(|row| row.name == "all->all").unwrap();
        assert!(edge.low < 0.0004 && (0.0004..0.01).contains(&edge.high), "seed {seed}: {edge:?}");
    }
}

#[test]
fn observed_failures_bound_unidentified_parameter() {
    // Node 0 is always compromised, so the edge and the external of node 1 explain its 3 in 100 equally well.
    let states = [[1, 1].repeat(3), [1, 0].repeat(97)].concat();
    let learned = try_learn(&build_graph(&[1.0, 0.1], &[(0, 1, 0.1)]), &build_mle_options(), &states).unwrap();
    for row in &learned.estimates[1..] {
        assert!(!row.is_identified, "{row:?}");
        assert_close(&[row.low, row.high], &[0.0, 0.0779], 1e-4, "Jeffreys upper bound for 3 of 100");
    }
}

#[test]
fn rejects_record_over_scc_limits_with_its_line() {
    let (model, clean_record) = (build_clique(80, 0.1, 0.1), [0; 80]);
    for (count, cell, error) in [
        (13, 1, LearnError::ComponentTooLarge("n0".into())),
        (65, 1, LearnError::ComponentTooLarge("n0".into())),
        (1, MISSING_STATE, LearnError::IncompleteRecord("n0".into())),
    ] {
        let states = [&clean_record, &vec![cell; count][..], &clean_record[count..]].concat();
        let expected = LearnError::AtLine { line: 3, error: Box::new(error) };
        assert_eq!(try_learn(&model, &build_mle_options(), &states).unwrap_err(), expected);
    }
}

#[test]
fn impossible_record_in_dense_scc_names_a_node() {
    let mut model = build_clique(80, 0.0, 0.1);
    model.nodes[0].external = 0.1.into();
    let mut states = [0; 160];
    states[85..87].fill(1);
    let examples = try_learn(&model, &build_mle_options(), &states).unwrap().impossible.examples;
    let reason = "given the rest of the record, the model rules out `n5=compromised`".into();
    assert_eq!(examples, [FlaggedRecord { line: 3, reason }]);
}

#[test]
fn learns_fully_compromised_long_cycle() {
    let mut model = build_graph(&[0.0; 70], &(0..70).map(|node| (node, (node + 1) % 70, 0.5)).collect::<Vec<_>>());
    model.nodes[0].external = 0.5.into();
    let states = [vec![1; 70], vec![1], vec![0; 69], vec![0; 140]].concat();
    let learned = try_learn(&model, &build_mle_options(), &states).unwrap();
    let estimates: Vec<_> = learned.model.edges[..2].iter().map(|edge| edge.probability.p).collect();
    assert_close(&estimates, &[0.5, 1.0], 1e-9, "one of two, and one of one");
    assert_close(&[learned.log_likelihood], &[0.5f64.powi(6).ln()], 1e-9, "six outcomes of probability 0.5");
}

#[test]
fn intervals_are_approximate_only_when_records_couple_many_parameters() {
    let model = build_graph(&[0.3; 600], &(0..599).map(|node| (node, node + 1, 0.5)).collect::<Vec<_>>());
    let mut states = RecordGenerator::default().sample_records(&model, 40, &mut create_rng(5));
    let complete = try_learn(&model, &LearnOptions::default(), &states).unwrap();
    let first_two: Vec<_> = states.chunks(600).flat_map(|record| &record[..2]).copied().collect();
    let pair = try_learn(&build_graph(&[0.3; 2], &[(0, 1, 0.5)]), &LearnOptions::default(), &first_two).unwrap();
    let supports = |learned: &RecordLearningResult| [0, 1, 2].map(|index| learned.estimates[index].support);
    assert_close(&supports(&complete), &supports(&pair), 0.01, "the first two nodes");
    states[0] = MISSING_STATE;
    let with_missing_cell =
        try_learn(&model, &LearnOptions { max_iterations: 2, ..build_mle_options() }, &states).unwrap();
    assert_eq!([complete.has_approximate_intervals, with_missing_cell.has_approximate_intervals], [false, true]);
}

#[test]
fn single_column_distances_are_squared_z_scores() {
    let mut records = patterns::RecordPatterns::new(1);
    [0, 0, 0, 1, MISSING_STATE].iter().for_each(|&cell| records.add_record(&[cell]));
    let variance = 0.75 / 4.0;
    let expected = [0.0625 / variance, 0.5625 / variance, 0.0];
    assert_close(
        &weighted::compute_squared_distances(&build_graph(&[0.5], &[]), &records),
        &expected,
        1e-12,
        "distances",
    );
}
