//! Renaming of nodes and states to satisfy a format's identifier syntax.

use foldhash::{HashMap, HashSet};

/// A format's identifier syntax. It must accept a letter followed by letters, digits and `_`, except keywords.
pub(super) struct IdentifierRules {
    pub is_valid_node: fn(&str) -> bool,
    pub is_valid_state: fn(&str) -> bool,
    pub supports_labels: bool,
}

/// Whether `name` is an ASCII letter or `_`, followed by any of those, digits and `extra_characters`.
pub(super) fn is_identifier(name: &str, extra_characters: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || extra_characters.contains(c))
}

/// Replaces each name that fails `is_valid` by a similar, unique one, starting with `prefix` if necessary.
/// Returns the indices and old values of the changed names.
pub(super) fn sanitize_names(
    names: &mut [&mut String],
    is_valid: fn(&str) -> bool,
    prefix: char,
) -> Vec<(usize, String)> {
    if names.iter().all(|name| is_valid(name)) {
        return Vec::new();
    }
    let mut used_names: HashSet<_> = names.iter().filter(|name| is_valid(name)).map(|name| name.to_string()).collect();
    let mut suffix_counters = HashMap::default();
    let mut changed = Vec::new();
    for (index, name) in names.iter_mut().enumerate().filter(|(_, name)| !is_valid(name)) {
        let ascii = deunicode::deunicode_with_tofu(name, "_");
        let words = to_alphanumeric(&ascii);
        let stem = [ascii, words.clone()].into_iter().find(|stem| is_valid(stem));
        let stem = stem.unwrap_or_else(|| format!("{prefix}{words}"));
        let mut new_name = stem.clone();
        while !used_names.insert(new_name.clone()) {
            let count = suffix_counters.entry(stem.clone()).or_insert(1);
            *count += 1;
            new_name = format!("{stem}_{count}");
            if !is_valid(&new_name) {
                new_name = format!("{prefix}{}", to_alphanumeric(&new_name));
            }
        }
        changed.push((index, std::mem::replace(*name, new_name)));
    }
    changed
}

/// Joins the alphanumeric runs with `_`. Signs become words, so that `<5` and `>5` stay distinct.
fn to_alphanumeric(name: &str) -> String {
    let symbol_names = [("<=", " le "), (">=", " ge "), ("<", " lt "), (">", " gt "), ("+", " plus ")];
    let name = name.strip_prefix('-').map_or_else(|| name.to_owned(), |rest| format!("minus {rest}"));
    let name = symbol_names.iter().fold(name, |name, (symbol, word)| name.replace(symbol, word));
    let words = name.split(|character: char| !character.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}
