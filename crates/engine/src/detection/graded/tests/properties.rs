//! Properties that hold for every log.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::history::{AlertRole, DecayParameters, FiringKey};
use super::*;

const HOST_COUNT: NodeIndex = 5;

/// Usually empty, and occasionally a burst of any kind.
fn sample_step_alerts(rng: &mut Xoshiro256PlusPlus) -> Vec<GradedAlert<'static>> {
    let count = if rng.random_bool(0.01) { rng.random_range(1..30) } else { 0 };
    let mut random_alert = |_| GradedAlert {
        node: rng.random_range(0..HOST_COUNT),
        rule: RULES.choose(rng).unwrap(),
        severity: Severity::ALL.get(rng.random_range(0..12)).copied(),
        category: Category::ALL.get(rng.random_range(0..12)).copied(),
        source: ["x", "y"].get(rng.random_range(0..4)).copied(),
        source_node: Some(rng.random_range(0..8 * HOST_COUNT)).filter(|&node| node < HOST_COUNT),
    };
    (0..count).map(&mut random_alert).collect()
}

#[test]
fn order_repeats_and_names_change_nothing() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let (mut original, mut permuted) =
        (NetworkFixture::new(HOST_COUNT as usize), NetworkFixture::new(HOST_COUNT as usize));
    let mut observed_levels = [false; LEVEL_COUNT];
    for _ in 0..20_000 {
        let alerts = sample_step_alerts(&mut rng);
        let permute_alert = |alert: &GradedAlert<'static>| GradedAlert {
            node: HOST_COUNT - 1 - alert.node,
            rule: RULES[RULES.iter().rev().position(|&rule| rule == alert.rule).unwrap()],
            source_node: alert.source_node.map(|node| HOST_COUNT - 1 - node),
            ..*alert
        };
        let mut permuted_alerts: Vec<_> = alerts.iter().chain(&alerts).map(permute_alert).collect();
        permuted_alerts.shuffle(&mut rng);
        original.step(&alerts);
        permuted.step(&permuted_alerts);
        assert!(original.sensor.levels().iter().eq(permuted.sensor.levels().iter().rev()));
        (0..HOST_COUNT).for_each(|node| observed_levels[original.get_level(node as _)] = true);
    }
    assert!(observed_levels.iter().filter(|&&is_observed| is_observed).count() >= 6, "{observed_levels:?}");
}

#[test]
fn restored_history_continues_exactly() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    let mut network = NetworkFixture::new(HOST_COUNT as usize);
    for _ in 0..10 {
        let saved = serde_json::to_string(network.sensor.history()).unwrap();
        let sensor = GradedSensor::restore(&network.model, serde_json::from_str(&saved).unwrap()).unwrap();
        let mut restored = NetworkFixture { sensor, ..network.clone() };
        for _ in 0..1000 {
            let alerts = sample_step_alerts(&mut rng);
            network.step(&alerts);
            restored.step(&alerts);
        }
        assert_eq!(restored.sensor.history(), network.sensor.history());
        assert_eq!(restored.probabilities, network.probabilities);
    }
    assert!(GradedSensor::restore(&create_model(2, None), network.sensor.history().clone()).is_none());
}

#[test]
fn rates_match_a_direct_sum() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    let (decay, key) = (DecayParameters::new(Some(HOUR)), FiringKey { rule: "a", role: AlertRole::Target, node: 0 });
    let mut history = GradedHistory::new(1);
    let mut firing_history = Vec::new();
    for _ in 0..2000 {
        let fired = rng.random_bool(0.1).then_some(key);
        history.begin_step(decay, fired.into_iter());
        if fired.is_some() {
            let (mut firings, mut ticks) = (0.1, 0.0);
            for (hours_ago, &fired) in firing_history.iter().rev().enumerate() {
                let weight = (-(hours_ago as f64) / (30.0 * 24.0)).exp();
                firings += if fired { weight } else { 0.0 };
                ticks += 12.0 * weight;
            }
            let ratio =
                history.compute_baseline(key, decay).compute_rate(1.0) / (firings / f64::min(ticks + 1.0, 4.0 * 288.0));
            assert!((ratio - 1.0).abs() < 1e-6, "{ratio}");
        }
        history.update_counts(decay, fired.into_iter(), |_| true, |_| false);
        firing_history.push(fired.is_some());
    }
}

#[test]
fn history_size_is_bounded_under_new_rules() {
    let mut network = NetworkFixture::from_model(create_model(2, Some(HOUR)), 1e-4);
    let sizes = [0, 1, 2].map(|period| {
        for hour in 0..300 * 24 {
            network.step(&[create_alert(hour % 2, &format!("{period}-{hour}"))]);
        }
        serde_json::to_value(network.sensor.history()).unwrap()["rules"].as_object().unwrap().len()
    });
    assert!(sizes[0] < 170 * 24 && sizes == [sizes[0]; 3], "{sizes:?}");
}

#[test]
fn million_alerts_from_one_rule_count_as_one() {
    let mut once = NetworkFixture::new(1).with_idle_period(DAY);
    let mut flood = once.clone();
    once.step(&[create_alert(0, "flood")]);
    flood.step(&vec![create_alert(0, "flood"); 1_000_000]);
    assert_eq!(flood.likelihoods, once.likelihoods);
    assert_eq!(flood.sensor.history(), once.sensor.history());
}

#[test]
fn unmonitored_node_has_no_observation_and_keeps_its_rates() {
    let mut uninterrupted = NetworkFixture::new(1);
    uninterrupted.step(&create_intrusion_alerts(0));
    uninterrupted.repeat_alerts(DAY, &[]);
    let mut interrupted = uninterrupted.clone();
    interrupted.is_monitored[0] = false;
    interrupted.external = 0.0;
    interrupted.repeat_alerts(200 * DAY, &[]);
    assert_eq!((interrupted.likelihoods[0], interrupted.sensor.levels()[0]), (Likelihood::NEUTRAL, None));
    uninterrupted.step(&create_intrusion_alerts(0));
    interrupted.step(&create_intrusion_alerts(0));
    assert_eq!((interrupted.get_level(0), interrupted.likelihoods[0]), (2, uninterrupted.likelihoods[0]));
}

#[test]
fn likelihoods_are_positive_and_sum_to_one_at_any_step_length() {
    for step in [1, MINUTE, 5 * MINUTE, HOUR, DAY, 365 * DAY] {
        let table = GradedSensor::new(&create_model(1, Some(step))).likelihoods;
        for column in [table.map(|l| l.clean), table.map(|l| l.entry), table.map(|l| l.ongoing)] {
            assert!(column.iter().all(|&p| p > 0.0), "{step}: {column:?}");
            assert!((column.iter().sum::<f64>() - 1.0).abs() < 1e-12, "{step}: {column:?}");
        }
        assert!(table[..5].iter().all(|likelihood| likelihood.ongoing < likelihood.clean));
    }
}

#[test]
fn double_step_takes_the_higher_of_two_levels() {
    let weights = [9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0];
    let (clean, uniform) = (tables::normalize_weights(weights), [1.0 / LEVEL_COUNT as f64; LEVEL_COUNT]);
    let mut expected = [[0.0; 3]; LEVEL_COUNT];
    for (a, b) in (0..LEVEL_COUNT).flat_map(|a| (0..LEVEL_COUNT).map(move |b| (a, b))) {
        let [both_clean, one_entry, both_ongoing] = &mut expected[a.max(b)];
        *both_clean += clean[a] * clean[b];
        *one_entry += clean[a] * uniform[b];
        *both_ongoing += uniform[a] * uniform[b];
    }
    let mut model = create_model(1, Some(10 * MINUTE));
    model.graded.tables = Some(LevelTables { clean, entry: uniform, ongoing: uniform });
    for (actual, expected) in GradedSensor::new(&model).likelihoods.iter().zip(expected) {
        assert!([actual.clean, actual.entry, actual.ongoing].iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12));
    }
}

#[test]
fn fit_uses_the_highest_level_before_the_label_as_the_entry() {
    let mut levels = vec![Some(0); 100];
    (levels[3], levels[4], levels[50], levels[52], levels[60]) = (Some(1), None, Some(7), Some(4), Some(5));
    let mut counts = LevelCounts::default();
    assert_eq!(counts.fit_tables(), None);
    counts.add_node(&levels, Some(55));
    assert_eq!(counts.clean, [41, 1, 0, 0, 0, 0, 0, 0, 0]);
    assert_eq!(counts.entry, [0, 0, 0, 0, 0, 0, 0, 1, 0]);
    assert_eq!(counts.ongoing, [47, 0, 0, 0, 1, 1, 0, 0, 0]);

    let LevelTables { clean, entry, ongoing } = counts.fit_tables().unwrap();
    assert!((clean[0] / clean[1] - 41.0).abs() < 1e-9 && (entry[0] / clean[0] - 0.01).abs() < 1e-9);
    for table in [clean, entry, ongoing] {
        assert!(table.iter().all(|&p| p > 0.0) && (table.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    }
}
