//! Cases in which surprisal alone gives the wrong result.

use Severity::{Critical, High, Info, Low, Medium};

use super::*;

fn with_external_source<'a>(source: &'a str, alert: GradedAlert<'a>) -> GradedAlert<'a> {
    GradedAlert { source: Some(source), ..alert }
}

fn with_internal_source(source: NodeIndex, alert: GradedAlert) -> GradedAlert {
    GradedAlert { source: Some("inside"), source_node: Some(source), ..alert }
}

#[test]
fn beacon_is_flagged_within_an_hour_and_stays_flagged() {
    let critical = create_alert_with_severity(0, "beacon", Critical);
    let compromise = GradedAlert { category: Some(Category::Compromise), ..create_alert(0, "beacon") };
    for beacon in [critical, with_external_source("203.0.113.9", critical), compromise] {
        for (external, idle_duration) in [(1e-4, 0), (1e-6, 0), (1e-6, 30 * DAY)] {
            let mut network =
                NetworkFixture::from_model(create_model(3, Some(5 * MINUTE)), external).with_idle_period(idle_duration);
            network.step(&[beacon]);
            assert!(network.probabilities[0] < 0.5, "one alert is not enough");
            network.repeat_alerts(55 * MINUTE, &[beacon]);
            for _ in 0..30 {
                assert!(network.probabilities[0] > 0.5);
                network.repeat_alerts(DAY, &[beacon]);
            }
        }
    }
}

#[test]
fn high_severity_rule_flags_only_if_persistent() {
    let mut network = NetworkFixture::new(2);
    for _ in 0..90 {
        network.repeat_alerts(20 * MINUTE, &[create_alert_with_severity(0, "policy", High)]);
        network.repeat_alerts(DAY, &[]);
    }
    network.repeat_alerts(2 * HOUR, &[create_alert_with_severity(1, "trojan", High)]);
    assert!(network.peak_probabilities[0] < 0.1 && network.probabilities[1] > 0.5, "{:?}", network.peak_probabilities);
}

#[test]
fn model_overrides_rule_attributes() {
    let mut model = create_model(3, None);
    let severity = |severity| RuleOverride { severity: Some(severity), ..RuleOverride::default() };
    let probe = RuleOverride { category: Some(Category::Reconnaissance), ..RuleOverride::default() };
    let rules = [("noisy", severity(Info)), ("grave", severity(Critical)), ("probe", probe)];
    model.graded.rules = rules.map(|(rule, rule_override)| (rule.to_owned(), rule_override)).into();
    let mut network = NetworkFixture::from_model(model, 1e-4);
    network.repeat_alerts(
        DAY,
        &[
            create_alert_with_severity(0, "noisy", Critical),
            create_alert_with_severity(1, "grave", Low),
            create_alert_with_severity(2, "probe", Critical),
        ],
    );
    assert!(
        network.peak_probabilities[0] < 0.01 && network.probabilities[1] > 0.99 && network.peak_probabilities[2] < 0.01
    );
}

#[test]
fn internal_attack_flags_its_source_in_first_step() {
    let mut network = NetworkFixture::from_model(create_model(6, None), 1e-5);
    let scan = (1..4)
        .flat_map(|target| create_burst(3, with_internal_source(0, create_alert_with_severity(target, "", Medium))));
    let logins =
        (1..4).flat_map(|target| create_burst(3, with_internal_source(5, create_alert_with_severity(target, "", Low))));
    network.step(&scan.chain(logins).collect::<Vec<_>>());
    assert!(network.probabilities[0] > 0.5);
    assert!(network.probabilities[1..].iter().all(|&p| p < 0.01));
}

#[test]
fn monthly_scan_flags_no_target() {
    let labelled = |node| GradedAlert {
        category: Some(Category::Reconnaissance),
        ..create_alert_with_severity(node, "", Critical)
    };
    let by_source = |node| with_external_source("scanner", create_alert_with_severity(node, "", Medium));
    let unlabelled = |node| create_alert(node, "");
    type Template = fn(NodeIndex) -> GradedAlert<'static>;
    let templates: [(Template, usize); 3] = [(labelled, 1), (by_source, 1), (unlabelled, 8)];
    for (template, batch_size) in templates {
        let mut network = NetworkFixture::new(8);
        for _ in 0..6 {
            network.repeat_alerts(30 * DAY, &[]);
            for hosts in [0, 1, 2, 3, 4, 5, 6, 7].chunks(batch_size) {
                let scan: Vec<_> = hosts.iter().flat_map(|&host| create_burst(12, template(host))).collect();
                network.repeat_alerts(HOUR, &scan);
            }
        }
        assert!(network.peak_probabilities.iter().all(|&peak| peak < 0.1), "{:?}", network.peak_probabilities);
    }
}

#[test]
fn sums_scores_per_external_source() {
    let exploit = |node| with_external_source("attacker", create_alert_with_severity(node, "", High));
    let mut network = NetworkFixture::new(2).with_idle_period(7 * DAY);
    let external_alerts = create_burst(12, exploit(0)).into_iter().map(|alert| with_external_source(alert.rule, alert));
    network.repeat_alerts(7 * DAY, &external_alerts.collect::<Vec<_>>());
    network.step(&["v", "w", "x", "y", "z"].map(|rule| GradedAlert { rule, ..exploit(1) }));
    assert!(network.peak_probabilities[0] < 0.1 && network.probabilities[1] > 0.5, "{:?}", network.peak_probabilities);
}

#[test]
fn ignores_source_names_past_the_limit() {
    let names: Vec<_> = (0..800).map(|name| name.to_string()).collect();
    // Each of eight rules has its own external sources.
    let compute_level = |source_count: usize| {
        let rules = create_burst(8, create_alert_with_severity(0, "", High)).into_iter().zip(names.chunks(100));
        let alerts = rules
            .flat_map(|(alert, names)| names[..source_count].iter().map(move |name| with_external_source(name, alert)));
        let mut network = NetworkFixture::new(1).with_idle_period(7 * DAY);
        network.step(&alerts.collect::<Vec<_>>());
        network.get_level(0)
    };
    assert_eq!([1, MAX_EXTERNAL_SOURCES, MAX_EXTERNAL_SOURCES + 1, 100].map(compute_level), [2, 2, 8, 8]);
}

#[test]
fn silent_and_routinely_noisy_hosts_do_not_drift() {
    for (step, external) in [(None, 1e-3), (Some(MINUTE), 2e-4), (Some(HOUR), 1e-2)] {
        let mut network = NetworkFixture::from_model(create_model(2, step), external);
        network.repeat_alerts(180 * DAY, &create_burst(3, create_alert(1, "")));
        assert!(
            network.peak_probabilities.iter().all(|&peak| peak < 0.1),
            "{step:?}: {:?}",
            network.peak_probabilities
        );
    }
}

#[test]
fn weekly_job_and_occasional_new_rules_do_not_accumulate() {
    let mut network = NetworkFixture::new(2);
    for day in 0..180 {
        if day % 7 == 0 {
            network.step(&create_burst(6, create_alert(0, "")));
        }
        if day % 2 == 0 {
            let rules = ["x", "y", "z"].map(|rule| format!("{rule}{day}"));
            network.step(&rules.each_ref().map(|rule| create_alert(1, rule)));
        }
        network.repeat_alerts(DAY, &[]);
    }
    assert!(network.peak_probabilities.iter().all(|&peak| peak < 0.5), "{:?}", network.peak_probabilities);
    assert!(network.probabilities.iter().all(|&p| p < 0.1), "{:?}", network.probabilities);
}

#[test]
fn quiet_victim_stays_flagged_for_a_month_at_any_step_length() {
    for step in [MINUTE, 5 * MINUTE, HOUR] {
        let mut network = NetworkFixture::from_model(create_model(2, Some(step)), 1e-5).with_idle_period(4 * DAY);
        network.step(&create_intrusion_alerts(0));
        network.repeat_alerts(30 * DAY, &[]);
        assert!(
            network.probabilities[0] > 0.5 && network.peak_probabilities[1] < 0.01,
            "{step}: {:?}",
            network.probabilities
        );
    }
}

#[test]
fn scores_the_first_step_by_severity() {
    let levels = Severity::ALL.map(|severity| {
        let mut network = NetworkFixture::new(1);
        network.step(&create_burst(8, create_alert_with_severity(0, "", severity)));
        network.get_level(0)
    });
    assert_eq!(levels, [0, 0, 1, 8, 8]);
}

#[test]
fn rules_common_on_other_hosts_score_lower() {
    let compute_level = |other_host_alerts: &[GradedAlert]| {
        let mut network = NetworkFixture::new(2);
        network.repeat_alerts(DAY, other_host_alerts);
        network.repeat_alerts(HOUR, &[]);
        network.step(&create_intrusion_alerts(0));
        network.get_level(0)
    };
    assert_eq!((compute_level(&[]), compute_level(&create_intrusion_alerts(1))), (7, 2));
}

#[test]
fn rates_follow_a_change_both_ways() {
    let recurring_alerts = create_burst(2, create_alert(0, ""));
    let mut network = NetworkFixture::new(1).with_idle_period(60 * DAY);
    network.repeat_alerts(DAY, &recurring_alerts);
    assert_eq!(network.get_level(0), 0);
    assert!(network.peak_probabilities[0] < 0.1);
    network.repeat_alerts(365 * DAY, &[]);
    network.step(&recurring_alerts);
    assert_eq!(network.get_level(0), 3);
}

#[test]
fn suspect_baseline_freezes_for_one_week_then_false_flag_clears() {
    let mut network = NetworkFixture::new(1).with_idle_period(4 * DAY);
    network.repeat_alerts(6 * DAY, &create_intrusion_alerts(0));
    assert!(network.get_level(0) >= 5 && network.probabilities[0] > 0.99);
    network.repeat_alerts(2 * DAY, &create_intrusion_alerts(0));
    assert_eq!(network.get_level(0), 0);
    network.repeat_alerts(150 * DAY, &create_intrusion_alerts(0));
    assert!(network.probabilities[0] < 0.1);
}

#[test]
fn alerts_without_a_rule_flag_a_host_that_was_quiet_but_not_one_that_never_was() {
    let mut network = NetworkFixture::new(20);
    network.repeat_alerts(7 * DAY, &[create_alert(0, "")]);
    network.repeat_alerts(2 * HOUR, &[create_alert(0, ""), create_alert(1, "")]);
    assert!(network.peak_probabilities[0] < 0.5 && network.probabilities[1] > 0.5, "{:?}", network.peak_probabilities);
}
