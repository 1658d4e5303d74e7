//! Data frames against the same tables in CSV.

use bagwatch_engine::time::SECOND;
use bagwatch_ingest::ColumnValues::{Boolean, Dictionary, Float, Integer, Text, Timestamp};
use bagwatch_ingest::{ColumnValues, DataFrame, Input, Mapping, ReadOptions, parse, read_inputs};

use crate::{build_office_model, read_log};

fn make_frame<const N: usize>(columns: [(&str, ColumnValues); N]) -> DataFrame {
    DataFrame { columns: columns.map(|(name, values)| (name.to_owned(), values)).into() }
}

fn make_text_column(values: &[&str]) -> ColumnValues {
    Text(values.iter().map(|&text| (!text.is_empty()).then(|| text.to_owned())).collect())
}

#[test]
fn reads_events_like_csv_with_and_without_a_mapping() {
    let (model, instant) = (build_office_model(), 1_740_816_000 * SECOND);
    for (is_utc, zone, mapping) in [(true, "Z", None), (false, "", Some("time: time\nhost: node\nrule: rule"))] {
        let frame = make_frame([
            ("time", Timestamp { values: vec![Some(instant), Some(instant + 500_000), None], is_utc }),
            ("node", Dictionary { values: vec!["pc1".into(), "web".into()], codes: vec![1, 0, -1] }),
            ("rule", make_text_column(&["a, \"b\"", "", "c"])),
        ]);
        let csv = format!(
            "time,node,rule\n2025-03-01T08:00:00{zone},web,\"a, \"\"b\"\"\"\n2025-03-01T08:00:00.5{zone},pc1,\n,,c\n"
        );
        let mappings = mapping.iter().map(|text| Mapping::parse(text, "own").unwrap()).collect();
        let options = ReadOptions { mappings, ..ReadOptions::default() };
        let result =
            read_inputs(&mut [Ok(Input::from_data_frame(&frame, "log"))].into_iter(), &model, &options).unwrap();
        assert_eq!(
            result.0.events.iter().map(|event| event.timestamp).collect::<Vec<_>>(),
            [instant, instant + 500_000]
        );
        assert_eq!(result, parse(csv.as_bytes(), "log", &model, &options).unwrap());
    }
}

#[test]
fn locates_an_error_after_many_blocks() {
    let steps = (1..=30_000).map(f64::from).chain([0.5]).collect();
    let frame = make_frame([("step", Float(steps)), ("node", make_text_column(&["web"; 30_001]))]);
    let mut inputs = [Ok(Input::from_data_frame(&frame, "log"))].into_iter();
    let error = read_inputs(&mut inputs, &build_office_model(), &ReadOptions::default()).unwrap_err();
    assert_eq!((error.message(), error.line()), ("`0.5` is not a step", Some(30_002)));
}

#[test]
fn reads_truth_and_records() {
    let (model, log) = (build_office_model(), read_log("step,node\n1,web\n").unwrap().0);
    let frame = make_frame([
        ("step", Integer(vec![Some(2), Some(12)])),
        ("node", make_text_column(&["web", "pc1"])),
        ("compromised", Boolean(vec![Some(false), Some(true)])),
    ]);
    let input = Input::from_data_frame(&frame, "truth");
    let truth = bagwatch_formats::truth::read_input(input, &model, &log, &ReadOptions::default()).unwrap();
    assert_eq!(truth.compromised.iter().map(|record| (record.step, record.node)).collect::<Vec<_>>(), [(12, 2)]);

    let frame = make_frame([("web", Boolean(vec![Some(true), None])), ("root", Float(vec![f64::NAN, 0.0]))]);
    let read_states = |input: Input| {
        let mut states = Vec::new();
        bagwatch_formats::records::read_input(input, &model, false, &mut |block| {
            states.extend_from_slice(block.states)
        })
        .unwrap();
        states
    };
    let states = read_states(Input::from_data_frame(&frame, "records"));
    assert_eq!((states.len(), states[0], states[6]), (10, 1, 0));
    assert_eq!(states, read_states(Input::from_utf8(&b"web,root\n1,\n,0\n"[..], "records")));
}
