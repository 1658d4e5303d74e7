//! String interning.

use foldhash::HashMap;

/// Numbers distinct names from 0, in the order in which they first appear.
#[derive(Default)]
pub struct Interner {
    indices: HashMap<Box<str>, u32>,
    /// The names, by index.
    pub names: Vec<String>,
}

impl Interner {
    /// The index of `name`, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, name: &str) -> u32 {
        self.find(name).unwrap_or_else(|| self.insert_name(name))
    }

    /// The index of `name`, if it was interned.
    #[inline]
    pub fn find(&self, name: &str) -> Option<u32> {
        self.indices.get(name).copied()
    }

    #[cold]
    fn insert_name(&mut self, name: &str) -> u32 {
        let index = self.names.len() as u32;
        self.indices.insert(name.into(), index);
        self.names.push(name.to_owned());
        index
    }
}
