//! Parameter sweeps over the model and the scenario.

use std::str::FromStr;

use super::EvaluateError;
use super::error::Result;
use crate::detection::Horizon;
use crate::model::{Model, Sensor};
use crate::simulation::{InspectPolicy, Keyword, ReimageOnly, ReimagePolicy, Scenario};
use crate::suggest::find_closest_match;

/// The maximum number of combinations of values in one evaluation.
const MAX_POINTS: usize = 10_000;
const SCENARIO_KEYS: [&str; 7] =
    ["inspect", "reimage", "steps", "inspect_policy", "reimage_policy", "reimage_only", "horizon"];
const SENSOR_KEYS: [&str; 3] = ["miss", "entry_miss", "false_alarm"];
const NODE_KEYS: [&str; 3] = ["reimage_failure", "prior", "external"];
const EDGE_KEY: &str = "p";

/// One parameter and the values to evaluate. It parses from `NAME=VALUE,VALUE,...`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    /// A parameter, or `ID.parameter` for that of one sensor, node or edge.
    pub name: String,
    /// Unparsed, since their type depends on the parameter.
    pub values: Vec<String>,
}

impl FromStr for Sweep {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (name, values) = text.rsplit_once('=').ok_or("expected NAME=VALUE,VALUE,... as in miss=0,0.5,1")?;
        Ok(Self { name: name.trim().into(), values: values.split(',').map(|value| value.trim().into()).collect() })
    }
}

fn build_error(message: String, fix: impl Into<String>) -> EvaluateError {
    EvaluateError::Sweep { message, fix: fix.into() }
}

/// Every combination of the sweeps' values. The last sweep varies fastest.
pub(super) fn build_grid(sweeps: &[Sweep]) -> Result<Vec<Vec<String>>> {
    let mut points = vec![Vec::new()];
    for (index, sweep) in sweeps.iter().enumerate() {
        if sweeps[..index].iter().any(|earlier| earlier.split_name() == sweep.split_name()) {
            return Err(build_error(format!("`{}` is given twice", sweep.name), "list all its values in one --sweep"));
        }
        if points.len() * sweep.values.len() > MAX_POINTS {
            let message = format!("`{}` raises the number of combinations above {MAX_POINTS}", sweep.name);
            return Err(build_error(message, "list fewer values"));
        }
        let extend_point = |point: &Vec<String>| {
            sweep.values.iter().map(|value| [&point[..], std::slice::from_ref(value)].concat()).collect::<Vec<_>>()
        };
        points = points.iter().flat_map(extend_point).collect();
    }
    Ok(points)
}

impl Sweep {
    /// The id before the dot, if any, and the parameter.
    fn split_name(&self) -> (Option<&str>, String) {
        let (owner_id, key) = self.name.rsplit_once('.').map_or((None, &*self.name), |(id, key)| (Some(id), key));
        (owner_id, key.replace('-', "_"))
    }

    /// Sets the parameter to `value`. `scenario` is `None` when a log is evaluated.
    pub(super) fn apply(&self, value: &str, model: &mut Model, scenario: Option<&mut Scenario>) -> Result<()> {
        let (owner_id, key) = self.split_name();
        let known_keys = SCENARIO_KEYS.into_iter().chain(SENSOR_KEYS).chain(NODE_KEYS).chain([EDGE_KEY]);
        if known_keys.clone().all(|name| name != key) {
            let fix = match find_closest_match(&key, known_keys.clone()) {
                Some(suggestion) => format!("did you mean `{suggestion}`?"),
                None => format!("vary one of {}", known_keys.collect::<Vec<_>>().join(", ")),
            };
            return Err(build_error(format!("unknown parameter `{key}`"), fix));
        }
        if SCENARIO_KEYS.contains(&&*key) {
            return match (owner_id, scenario) {
                (None, Some(scenario)) => self.set_scenario_parameter(&key, value, model, scenario),
                (Some(id), _) => {
                    Err(build_error(format!("`{key}` takes no id, but has `{id}`"), format!("write `{key}` alone")))
                }
                (None, None) => Err(build_error(
                    format!("`{key}` applies only to simulated runs"),
                    "omit the log, or vary a parameter of the model",
                )),
            };
        }
        let probability = value.parse().ok().filter(|probability| (0.0..=1.0).contains(probability));
        let to_error = || self.build_value_error(value, "a probability from 0 to 1, such as 0.25");
        let probability = probability.ok_or_else(to_error)?;
        if scenario.is_some() && SENSOR_KEYS.contains(&&*key) {
            // A simulation can also vary the built-in sensor. For a log, listing it would change how events resolve.
            model.sensors = model.sensors_with_inspection();
        }
        set_model_parameter(model, owner_id, &key, probability)
    }

    fn build_value_error(&self, value: &str, expected: &str) -> EvaluateError {
        build_error(format!("invalid value `{value}` for `{}`", self.name), format!("write {expected}"))
    }

    fn set_scenario_parameter(&self, key: &str, value: &str, model: &Model, scenario: &mut Scenario) -> Result<()> {
        let parse_count = || value.parse::<usize>().map_err(|_| self.build_value_error(value, "a whole number"));
        let to_error = |expected: String| self.build_value_error(value, &expected);
        match key {
            "inspect" => scenario.inspections_per_step = parse_count()?,
            "reimage" => scenario.reimages_per_step = parse_count()?,
            "steps" => scenario.step_count = parse_count()? as u64,
            "horizon" => scenario.horizon = Some(Horizon::Steps(parse_count()? as u64).to_step_count(model)?),
            "inspect_policy" => scenario.inspect_policy = InspectPolicy::parse(value).map_err(to_error)?,
            "reimage_policy" => scenario.reimage_policy = ReimagePolicy::parse(value).map_err(to_error)?,
            _ => scenario.reimage_only = ReimageOnly::parse(value).map_err(to_error)?,
        }
        Ok(())
    }
}

/// Without `owner_id`, sets `external` on the nodes that have one, `p` on the edges that can fail, and a sensor
/// parameter on every sensor except `inspection`, unless that is the only one.
fn set_model_parameter(model: &mut Model, owner_id: Option<&str>, key: &str, probability: f64) -> Result<()> {
    let (kind, ids): (_, Vec<String>) = match key {
        EDGE_KEY => ("edge", model.generate_edge_ids()),
        _ if NODE_KEYS.contains(&key) => ("node", model.nodes.iter().map(|node| node.id.clone()).collect()),
        _ => ("sensor", model.sensors.iter().map(|sensor| sensor.id.clone()).collect()),
    };
    let has_parameter = |index: usize| match key {
        EDGE_KEY => model.compute_step_probability(model.edges[index].probability) < 1.0,
        "external" => model.compute_step_probability(model.nodes[index].external) > 0.0,
        _ => kind != "sensor" || ids.len() == 1 || ids[index] != Sensor::INSPECTION,
    };
    let selected_indices: Vec<_> =
        (0..ids.len()).filter(|&index| owner_id.map_or_else(|| has_parameter(index), |id| ids[index] == id)).collect();
    if selected_indices.is_empty() {
        let Some(id) = owner_id else {
            let message = format!("no {kind} of the model has a `{key}` to vary");
            return Err(build_error(message, "vary another parameter"));
        };
        let suggestion = find_closest_match(id, ids.iter().map(String::as_str))
            .map(|suggestion| format!("did you mean `{suggestion}`?"));
        let fix = suggestion.unwrap_or(format!("put the {kind}'s id before the dot, or write `{key}` alone"));
        return Err(build_error(format!("the model has no {kind} called `{id}`"), fix));
    }
    for index in selected_indices {
        match key {
            EDGE_KEY => model.edges[index].probability = probability.into(),
            "external" => model.nodes[index].external = probability.into(),
            "prior" => model.nodes[index].prior = Some(probability),
            "reimage_failure" => model.nodes[index].reimage_failure = Some(probability),
            "miss" => model.sensors[index].miss = probability,
            "entry_miss" => model.sensors[index].entry_miss = Some(probability),
            _ => model.sensors[index].false_alarm = probability,
        }
    }
    Ok(())
}
