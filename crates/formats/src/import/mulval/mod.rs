//! Attack graphs that MulVAL wrote, as CSV, XML, text or DOT.

mod build;
mod contraction;
mod facts;
mod graph;
mod parsers;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::format_count;
use graph::{Graph, GraphBuilder, SourceFile, VertexKind};
use parsers::GraphFormat;

use super::{ImportOptions, ImportResult, Source, format_truncated_list};

const MAX_FILE_BYTES: usize = 512 << 20;
const CSV_FILE_STEMS: [&str; 2] = ["vertices", "arcs"];

fn get_file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// An empty file, or arcs without weights, can be recognised only by MulVAL's file names.
pub(super) fn matches_format(source: &Source) -> bool {
    let name = get_file_name(&source.path).to_lowercase();
    let is_empty = source.head.trim().is_empty() && !source.is_zip;
    GraphFormat::detect_from_text(&source.head).is_some()
        || CSV_FILE_STEMS.iter().any(|stem| name.starts_with(&format!("{stem}.csv")))
        || is_empty && name.starts_with("attackgraph.")
}

pub(super) fn import_graph(sources: &[Source], options: &ImportOptions) -> Result<ImportResult, InputError> {
    if let [first, rest @ ..] = sources
        && let Some(other) = rest.iter().find(|s| s.is_from_directory && s.path.parent() != first.path.parent())
    {
        return Err(InputError::new(&other.name, "MulVAL graphs in several directories do not make one model")
            .with_help(format!("name the directory of one run, such as the one that holds {}", first.name)));
    }
    let sibling = find_companion_csv(sources).map(|path| Source::from_path(&path)).transpose()?;
    let mut files = Vec::new();
    for source in sources.iter().chain(&sibling) {
        let text = SourceFile { name: source.name.clone(), text: source.open()?.read_text(MAX_FILE_BYTES)? };
        files.push((GraphFormat::detect_from_text(&source.head).unwrap_or(GraphFormat::Csv), text));
    }
    files.sort_by_key(|(format, _)| *format);

    let mut warnings = Vec::new();
    let graph = select_graph(&files, &mut warnings)?;
    let model = build::build_model(&graph, &options.assumptions, &mut warnings);
    if model.nodes.is_empty() {
        return Err(InputError::new(&files[0].1.name, "the graph has no derived fact, so nothing can be gained")
            .with_help("check that the file has its OR vertices"));
    }
    Ok(ImportResult { model, warnings, counts: collect_counts(&graph) })
}

/// The ARCS.CSV beside a VERTICES.CSV that is the only source, or vice versa.
fn find_companion_csv(sources: &[Source]) -> Option<PathBuf> {
    let [source] = sources else { return None };
    let name = get_file_name(Some(&source.path).filter(|path| path.is_file())?).to_lowercase();
    let stem_index = CSV_FILE_STEMS.iter().position(|stem| name.contains(stem))?;
    let expected_name = name.replace(CSV_FILE_STEMS[stem_index], CSV_FILE_STEMS[1 - stem_index]);
    let directory = source.path.parent()?;
    let entries = Path::new(".").join(directory).read_dir().ok()?.flatten();
    let mut paths = entries.map(|entry| directory.join(entry.file_name()));
    paths.find(|path| get_file_name(path).to_lowercase() == expected_name)
}

/// Returns the graph from the most informative format. The other files are only compared with it.
fn select_graph(files: &[(GraphFormat, SourceFile)], warnings: &mut Vec<String>) -> Result<Graph, InputError> {
    let (mut csv_builder, mut csv_names, mut candidates) = (GraphBuilder::default(), Vec::new(), Vec::new());
    for (format, file) in files {
        let (mut builder, name) = (GraphBuilder::default(), get_file_name(Path::new(&file.name)));
        match format.parse_file(file, &mut builder) {
            Ok(()) if *format == GraphFormat::Csv && builder.has_vertices() != builder.has_arcs() => {
                csv_builder.append(builder);
                csv_names.push((name, &file.name));
            }
            Ok(()) => candidates.push((name, builder.build(&file.name))),
            Err(error) => candidates.push((name, Err(error))),
        }
    }
    if let Some((_, path)) = csv_names.first() {
        let names: Vec<_> = csv_names.iter().map(|(name, _)| name.as_str()).collect();
        // An unpaired CSV file comes last, so that the parse error of its companion is the one reported.
        let insert_index = if names.len() > 1 { 0 } else { candidates.len() };
        candidates.insert(insert_index, (names.join(" with "), csv_builder.build(path)));
    }
    let selected_index = candidates.iter().position(|(_, graph)| graph.is_ok()).unwrap_or(0);
    let (name, graph) = candidates.remove(selected_index);
    let graph = graph?;
    warnings.push(format!("read the MulVAL graph from {name}"));
    let mut equivalent_files = Vec::new();
    for (other_name, other) in candidates {
        match other {
            Ok(other) if other.is_equivalent_to(&graph) => equivalent_files.push(other_name),
            Ok(other) => warnings.push(format!(
                "{other_name} holds a different graph, of {} vertices and {}; name it alone to import it",
                other.vertices.len(),
                format_count(other.count_arcs(), "arc")
            )),
            Err(error) => warnings.push(format!("{other_name} was not used: {}", error.message())),
        }
    }
    if !equivalent_files.is_empty() {
        warnings.push(format!("the same graph is in {}", format_truncated_list(&equivalent_files)));
    }
    Ok(graph)
}

fn collect_counts(graph: &Graph) -> Vec<(&'static str, usize)> {
    let vertices = || graph.vertices.iter();
    let count_kind = |kind| vertices().filter(|vertex| vertex.kind == kind).count();
    let hosts = vertices().filter(|vertex| vertex.is_code_execution()).filter_map(|vertex| vertex.get_argument(0));
    let cves = vertices().filter_map(|vertex| vertex.vulnerability_id());
    let cves = cves.filter(|id| id.starts_with("CVE-") || id.starts_with("CAN-"));
    vec![
        ("vertices", graph.vertices.len()),
        ("and_vertices", count_kind(VertexKind::Rule)),
        ("or_vertices", count_kind(VertexKind::Derived)),
        ("leaf_vertices", count_kind(VertexKind::Given)),
        ("arcs", graph.count_arcs()),
        ("hosts", hosts.collect::<BTreeSet<_>>().len()),
        ("cves", cves.collect::<BTreeSet<_>>().len()),
    ]
}
