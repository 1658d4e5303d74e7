//! The fuzz targets, in one libFuzzer program so that they are built and linked once. `run` starts it.

#![no_main]

mod common;
mod imports;
mod logs;
mod models;
mod tables;
mod watchdog;

use std::sync::LazyLock;

type Target = fn(&[u8]);

/// Each has a directory of the same name in `seeds`.
const TARGETS: &[(&str, Target)] = &[
    ("model", models::fuzz_model),
    ("bif", |bytes| models::fuzz_network(bytes, "network.bif")),
    ("net", |bytes| models::fuzz_network(bytes, "network.net")),
    ("xml_networks", |bytes| models::fuzz_network(bytes, "network.xdsl")),
    ("records", tables::fuzz_records),
    ("workbook", tables::fuzz_workbook),
    ("truth", tables::fuzz_truth),
    ("event_log", logs::fuzz_log),
    ("json_alerts", logs::fuzz_alerts),
    ("text_alerts", logs::fuzz_alerts),
    ("mapping", logs::fuzz_mapping),
    ("scans", imports::fuzz_import),
    ("reachability", imports::fuzz_import_with_scan),
    ("mulval", imports::fuzz_import),
    ("bloodhound", imports::fuzz_collection),
];

static SELECTED_TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET names the target");
    TARGETS.iter().find(|(known, _)| *known == name).expect("FUZZ_TARGET is one of TARGETS").1
});

libfuzzer_sys::fuzz_target!(init: watchdog::start(), |bytes: &[u8]| {
    watchdog::count_input();
    SELECTED_TARGET(bytes);
});
