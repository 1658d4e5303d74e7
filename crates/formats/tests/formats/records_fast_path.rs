//! Compares the fast path for records with the slow path, on valid and mutated files.

use bagwatch_engine::model::Model;
use bagwatch_formats::records;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::make_seeded_config;
use crate::records::{build_model, format_table_node, read_records, read_records_with};

const HEADER: [&str; 5] = ["note", "level", "web", "flag", "more"];
/// What each column of [`HEADER`] may hold.
const CELLS: [&[&str]; 5] = [
    &[
        "",
        "x",
        "# y",
        "\"q\"",
        "\"a,b;c\"",
        "\"one\n1,1,1,1,1\ntwo\"",
        "5\" disk",
        "a note that is long enough to fill the whole of one chunk of its line",
    ],
    &["a", "A", "\"a\"", " a ", "", "?", "1", "fifteen_bytes_1", "fifteen_bytes_12", "\"1,2\"", "\u{e9}", "\u{a0}a"],
    &["0", "1", "clean", "compromised", "NA", "", "\"\"", "1.0"],
    &["0", "1", "TRUE", "no", "", "\" yes\""],
    &["", "z"],
];
const MUTATION_FRAGMENTS: [&str; 12] = ["", "\"", ",", ";", "\t", "\n", "\r", " ", "\0", "#", "\u{feff}", "(1"];

fn build_network() -> Model {
    let level = format_table_node("level", &["a", "A", "1", "fifteen_bytes_1", "fifteen_bytes_12", "1,2", "\u{e9}"]);
    build_model(&format!("{{id: web}}, {{id: hidden}}, {}, {level}", format_table_node("flag", &["yes", "no"])))
}

fn generate_csv_file() -> impl Strategy<Value = String> {
    // A row that misses the fast path sends the next few to the slow path, so most rows must be simple.
    let fast_path_row = CELLS.map(|cells| select(&cells[..2]));
    let blank_row = [(); 5].map(|()| select(&["", "", "\"\"", " "][..]));
    let rows = vec(prop_oneof![6 => fast_path_row, 3 => CELLS.map(select), 1 => blank_row], 0..80);
    (rows, select(&[",", ";", "\t", "|"][..]), select(&["\n", "\r\n", "\r"][..])).prop_map(
        |(rows, delimiter, line_ending)| {
            [HEADER].iter().chain(&rows).map(|row| row.join(delimiter) + line_ending).collect()
        },
    )
}

proptest! {
    #![proptest_config(make_seeded_config(600))]

    #[test]
    fn matches_slow_path_on_valid_files(text in generate_csv_file()) {
        let model = build_network();
        prop_assert_eq!(read_records(&model, &text).unwrap(), read_records_with(records::read_with_names, &model, &text).unwrap());
    }

    #[test]
    fn matches_slow_path_on_mutated_files(text in generate_csv_file(), edits in vec((any::<Index>(), 0..3usize, select(&MUTATION_FRAGMENTS[..])), 1..4)) {
        let mut bytes = text.into_bytes();
        for (index, removed_count, fragment) in edits {
            let start = index.index(bytes.len() + 1);
            bytes.splice(start..(start + removed_count).min(bytes.len()), fragment.bytes());
        }
        let model = build_network();
        let result = read_records(&model, &bytes);
        prop_assert_eq!(&result, &read_records_with(records::read_with_names, &model, &bytes));
        prop_assert!(result.err().is_none_or(|error| error.contains("help: ") && error.contains("records:")));
    }
}

#[test]
fn preserves_order_across_blocks_and_cache_evictions() {
    let states: Vec<_> = (0..10_000).map(|state| format!("s{state}")).collect();
    let node = format_table_node("x", &states.iter().map(String::as_str).collect::<Vec<_>>());
    let expected: Vec<_> = (0..30_000).map(|row| vec![row % 10_000, row % 2]).collect();
    let rows: String = expected.iter().map(|row| format!("{},s{}\r\n", row[1], row[0])).collect();
    let records = read_records(&build_model(&format!("{node}, {{id: y}}")), format!("y,x\r\n{rows}")).unwrap();
    assert!(records.rows == expected);
    assert!(records.lines.into_iter().eq(2..30_002));
}

#[test]
fn caches_cell_text_per_state_list() {
    let ids: Vec<_> = (0..10_000).map(|node| format!("n{node}")).collect();
    let format_node = |(id, index): (&String, usize)| {
        let mut states = ["shared", id];
        states.rotate_left(index % 2);
        format_table_node(id, &states)
    };
    let model = build_model(&ids.iter().zip(0..).map(format_node).collect::<Vec<_>>().join(","));
    let row = vec!["shared"; ids.len()].join(",") + "\n";
    let records = read_records(&model, ids.join(",") + "\n" + &row.repeat(12)).unwrap();
    assert!(records.rows == vec![[0, 1].repeat(5_000); 12]);
}
