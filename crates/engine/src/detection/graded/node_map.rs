//! A copy-on-write map keyed by node, since the service keeps several recent detector states.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::NodeIndex;

/// The number of consecutive node indices in a page, the unit of copying.
const PAGE_SIZE: NodeIndex = 64;

/// A map whose clones share their unmodified pages. Each page is sorted by node and is never empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeMap<T>(BTreeMap<NodeIndex, Arc<Vec<(NodeIndex, T)>>>);

impl<T: Clone + Default> NodeMap<T> {
    pub(super) fn get(&self, node: NodeIndex) -> Option<&T> {
        let page = self.0.get(&(node / PAGE_SIZE))?;
        Some(&page[page.binary_search_by_key(&node, |entry| entry.0).ok()?].1)
    }

    pub(super) fn get_or_default(&mut self, node: NodeIndex) -> &mut T {
        let page = Arc::make_mut(self.0.entry(node / PAGE_SIZE).or_default());
        let index = page.binary_search_by_key(&node, |entry| entry.0).unwrap_or_else(|index| {
            page.reserve_exact(1);
            page.insert(index, (node, T::default()));
            index
        });
        &mut page[index].1
    }

    pub(super) fn retain(&mut self, predicate: impl Fn(NodeIndex, &T) -> bool) {
        let retained = self.iter().filter(|&(node, value)| predicate(node, value));
        *self = retained.map(|(node, value)| (node, value.clone())).collect();
    }

    /// Iterates over the entries in node order.
    pub fn iter(&self) -> impl Iterator<Item = (NodeIndex, &T)> {
        self.0.values().flat_map(|page| page.iter().map(|(node, value)| (*node, value)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: Clone + Default> FromIterator<(NodeIndex, T)> for NodeMap<T> {
    fn from_iter<I: IntoIterator<Item = (NodeIndex, T)>>(entries: I) -> Self {
        let mut map = Self::default();
        entries.into_iter().for_each(|(node, value)| *map.get_or_default(node) = value);
        map
    }
}

impl<T: Clone + Default + Serialize> Serialize for NodeMap<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Postcard needs the length before the entries.
        serializer.collect_map(self.iter().collect::<Vec<_>>())
    }
}

impl<'de, T: Clone + Default + Deserialize<'de>> Deserialize<'de> for NodeMap<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(BTreeMap::<NodeIndex, T>::deserialize(deserializer)?.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn matches_btree_map_and_leaves_clones_unchanged() {
        let (mut rng, mut paged, mut expected) =
            (crate::testing::create_rng(1), NodeMap::<u32>::default(), BTreeMap::new());
        let mut copies = Vec::new();
        for iteration in 0..2000 {
            let node = rng.random_range(0..500);
            assert_eq!(paged.get(node), expected.get(&node));
            *paged.get_or_default(node) += 1;
            *expected.entry(node).or_default() += 1;
            if iteration % 300 == 0 {
                copies.push((paged.clone(), expected.clone()));
                paged.retain(|node, _| node % 3 > 0);
                expected.retain(|node, _| node % 3 > 0);
            }
        }
        for (paged, expected) in copies {
            assert!(paged.iter().eq(expected.iter().map(|(&node, value)| (node, value))));
        }
    }
}
