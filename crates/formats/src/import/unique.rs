//! Allocation of unique node and group names.

use bagwatch_ingest::text::names::normalize_name;
use foldhash::HashMap;

#[derive(Default)]
pub(super) struct UniqueNames {
    /// The request count of each name, keyed by [`normalize_name`].
    use_counts: HashMap<String, usize>,
}

impl UniqueNames {
    /// Returns `requested` if it is unused, and otherwise `requested#2` and so on.
    pub fn allocate_name(&mut self, requested: &str) -> String {
        loop {
            let use_count =
                self.use_counts.entry(normalize_name(requested)).and_modify(|use_count| *use_count += 1).or_insert(1);
            if *use_count == 1 {
                return requested.to_owned();
            }
            let suffixed_name = format!("{requested}#{use_count}");
            if self.try_reserve_name(&suffixed_name) {
                return suffixed_name;
            }
        }
    }

    /// Reserves `name` if it is unused and valid as a node's address.
    pub fn try_reserve_address(&mut self, name: &str) -> bool {
        !name.is_empty() && !name.contains([',', ';', ' ', '/']) && self.try_reserve_name(name)
    }

    fn try_reserve_name(&mut self, name: &str) -> bool {
        let use_count = self.use_counts.entry(normalize_name(name)).or_insert(0);
        std::mem::replace(use_count, (*use_count).max(1)) == 0
    }
}
