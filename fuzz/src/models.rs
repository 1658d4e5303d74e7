//! The model file and the Bayesian network files.

use bagwatch_formats::model;
use bagwatch_formats::networks;

use crate::common::{assert_round_trip, check_result};

/// Writing out a larger network, which a short file can ask for, would only slow the search.
const MAX_WRITTEN_PROBABILITIES: usize = 1000;

pub fn fuzz_model(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let Some(model) = check_result(model::parse(&text, "model")) else { return };
    assert_round_trip(&model);
    // A model after `---` is left to the YAML library, which makes that the oracle for the fast paths.
    if let Ok(reference) = model::parse(&format!("---\n{}", text.trim_start_matches('\u{feff}')), "model") {
        assert_eq!(model, reference);
    }
}

pub fn fuzz_network(bytes: &[u8], name: &str) {
    let Some(model) = check_result(networks::parse(&String::from_utf8_lossy(bytes), name)) else { return };
    let tables = model.nodes.iter().map(|node| node.table.as_ref().unwrap());
    for table in tables.clone() {
        let sizes = table.parents.iter().map(|&parent| model.node(parent).state_count());
        assert_eq!(table.rows.len(), table.form.row_count(sizes) * table.states.len());
    }
    if tables.map(|table| table.rows.len()).sum::<usize>() <= MAX_WRITTEN_PROBABILITIES {
        // The model reader checks the names, the sums of the rows and the absence of cycles.
        assert_round_trip(&model);
    }
}
