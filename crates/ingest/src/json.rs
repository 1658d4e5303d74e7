//! JSON for every decoder: string decoding, extraction of fields by dotted path, and splitting of documents.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::alert::Text;
use crate::text::table::is_missing;

/// The keys under which Elasticsearch, Kibana and Splunk wrap a record.
const WRAPPER_KEYS: [&str; 3] = ["_source", "fields", "result"];
/// How an Elasticsearch reply on one line starts.
const RESPONSE_PREFIXES: [&str; 5] = ["{\"took\"", "{\"_scroll_id\"", "{\"pit_id\"", "{\"hits\":{", "{\"hits\": {"];

pub(crate) const INVALID_JSON_REASON: &str = "not a whole JSON object";

/// A JSON string, such as an object's key. It is borrowed from the line unless it has escapes.
#[derive(Deserialize)]
pub(crate) struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A trimmed line without the brackets and commas of an array that has one object per line.
#[inline]
pub(crate) fn strip_array_syntax(line: &str) -> &str {
    line.trim_start_matches(['[', '\u{feff}']).trim_end_matches([',', ']'])
}

/// The content of a JSON string, which is given with its quotes. It is borrowed unless it has escapes.
#[inline]
pub(crate) fn unquote_string(json: &str) -> serde_json::Result<Text<'_>> {
    let inner = &json[1..json.len() - 1];
    if inner.as_bytes().contains(&b'\\') { serde_json::from_str(json).map(|Key(text)| text) } else { Ok(inner.into()) }
}

/// The field path in a CSV column's name, which a dashboard's export may prefix with `_source.`.
pub(crate) fn strip_wrapper_key(name: &str) -> &str {
    name.strip_prefix("_source.").unwrap_or(name)
}

/// A trie of the requested paths. `a.b.c` may be nested, one dotted key, or any mix of the two.
#[derive(Clone, Debug)]
pub(crate) struct FieldExtractor(Vec<TrieNode>);

#[derive(Clone, Debug, Default)]
struct TrieNode {
    /// Each key below this node, with the index of its node.
    children: Vec<(String, usize)>,
    /// The indices of the paths that end here.
    slots: Vec<usize>,
}

/// A field's JSON; empty if it is absent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Field<'a>(&'a str);

impl FieldExtractor {
    pub fn new<'p>(paths: impl IntoIterator<Item = &'p str>) -> Self {
        let mut trie_nodes = vec![TrieNode::default()];
        for (slot, path) in paths.into_iter().enumerate() {
            // Each ancestor node, with the offset at which the rest of the path starts.
            let mut ancestors = vec![(0, 0)];
            for end in path.match_indices('.').map(|(index, _)| index).chain([path.len()]) {
                let existing_index =
                    trie_nodes[0].children.iter().find(|(key, _)| *key == path[..end]).map(|key| key.1);
                let node_index = existing_index.unwrap_or_else(|| {
                    let new_index = trie_nodes.len();
                    ancestors.iter().for_each(|&(index, start)| {
                        trie_nodes[index].children.push((path[start..end].into(), new_index))
                    });
                    trie_nodes.push(TrieNode::default());
                    new_index
                });
                ancestors.push((node_index, end + 1));
            }
            trie_nodes[ancestors[ancestors.len() - 1].0].slots.push(slot);
        }
        trie_nodes[0].children.extend(WRAPPER_KEYS.map(|key| (key.to_owned(), 0)));
        Self(trie_nodes)
    }

    /// Fills in a field for each path. False if `line` is not a whole object.
    pub fn extract_into<'a>(&self, line: &'a str, fields: &mut [Field<'a>]) -> bool {
        let mut parser = serde_json::Deserializer::from_str(strip_array_syntax(line.trim_ascii()));
        let visitor = PathVisitor { extractor: self, node_index: 0, fields };
        parser.deserialize_map(visitor).and_then(|()| parser.end()).is_ok()
    }

    pub fn extract_fields<'a, const PATHS: usize>(&self, line: &'a str) -> Option<[Field<'a>; PATHS]> {
        let mut fields = [Field::default(); PATHS];
        self.extract_into(line, &mut fields).then_some(fields)
    }
}

impl<'a> Field<'a> {
    pub fn is_present(self) -> bool {
        !self.0.is_empty()
    }

    /// A string's content, a number as it was written, or the first of a list. Anything else is empty.
    #[inline]
    pub fn to_text(self) -> Text<'a> {
        let text = match self.0.as_bytes() {
            [b'"', ..] => match unquote_string(self.0).unwrap_or_default() {
                Cow::Borrowed(text) => text.trim(),
                Cow::Owned(text) => return text.trim().to_owned().into(),
            },
            [b'[', ..] => return self.iter_texts().next().unwrap_or_default(),
            [b'{', ..] => "",
            // Data frames write whole numbers with a point.
            _ => self.0.strip_suffix(".0").unwrap_or(self.0),
        };
        Cow::Borrowed(if is_missing(text) { "" } else { text })
    }

    /// The texts of a list, or the one text.
    pub fn iter_texts(self) -> impl Iterator<Item = Text<'a>> {
        let is_list = self.0.starts_with('[');
        let items: Vec<&RawValue> = is_list.then(|| serde_json::from_str(self.0).ok()).flatten().unwrap_or_default();
        let items = items.into_iter().map(|item| Field(item.get())).filter(|item| !item.0.starts_with('['));
        items.chain((!is_list).then_some(self)).map(Field::to_text).filter(|text| !text.is_empty())
    }

    /// This field, or `other` in its absence.
    pub fn or(self, other: Self) -> Self {
        if self.is_present() { self } else { other }
    }
}

struct PathVisitor<'w, 'a> {
    extractor: &'w FieldExtractor,
    node_index: usize,
    fields: &'w mut [Field<'a>],
}

impl<'a> PathVisitor<'_, 'a> {
    fn descend_to(&mut self, node_index: usize) -> PathVisitor<'_, 'a> {
        PathVisitor { extractor: self.extractor, node_index, fields: self.fields }
    }
}

impl<'a> DeserializeSeed<'a> for PathVisitor<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, value: D) -> Result<(), D::Error> {
        let TrieNode { children, slots } = &self.extractor.0[self.node_index];
        if slots.is_empty() {
            return value.deserialize_any(self);
        }
        let raw = <&RawValue>::deserialize(value)?;
        for &slot in slots.iter().filter(|_| raw.get() != "null") {
            self.fields[slot] = self.fields[slot].or(Field(raw.get()));
        }
        if children.is_empty() { Ok(()) } else { raw.deserialize_any(self).map_err(D::Error::custom) }
    }
}

/// A scalar where an object was expected holds none of the paths.
macro_rules! ignore_scalars {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'a> Visitor<'a> for PathVisitor<'_, 'a> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<(), A::Error> {
        let children = &self.extractor.0[self.node_index].children;
        while let Some(Key(key)) = object.next_key()? {
            let first_byte = key.as_bytes().first();
            let matches_key = |(child, _): &&(String, usize)| child.as_bytes().first() == first_byte && *child == key;
            match children.iter().find(matches_key) {
                Some(&(_, node_index)) => object.next_value_seed(self.descend_to(node_index))?,
                None => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self.descend_to(self.node_index))?.is_some() {}
        Ok(())
    }

    ignore_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
}

/// Whether `text` starts JSON whose records are not one per line.
pub(crate) fn is_document(text: &str) -> bool {
    let mut lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    match lines.next().unwrap_or_default() {
        "{" | "[{" | "[ {" => true,
        "[" => lines.next() == Some("{"),
        first_line => {
            first_line.starts_with("[{") && first_line.ends_with(']')
                || RESPONSE_PREFIXES.iter().any(|start| first_line.starts_with(start))
        }
    }
}

/// The ranges of a document's records: its objects, the items of its arrays, or the hits of an Elasticsearch reply.
pub(crate) fn split_records(text: &str) -> serde_json::Result<Vec<Range<usize>>> {
    let (mut records, hits) = (Vec::new(), FieldExtractor::new(["hits.hits"]));
    let get_range = |record: &str| {
        let start = record.as_ptr().addr() - text.as_ptr().addr();
        start..start + record.len()
    };
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value?.get();
        let list = hits.extract_fields(value).map_or(Field(value), |[hits]| hits.or(Field(value))).0;
        match serde_json::from_str::<Vec<&RawValue>>(list) {
            Ok(items) => records.extend(items.into_iter().map(RawValue::get).map(get_range)),
            Err(_) => records.push(get_range(value)),
        }
    }
    Ok(records)
}
