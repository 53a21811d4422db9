//! From ids to numbers, while a log is read.

use std::hash::BuildHasher;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::Vocabulary;
use crate::ids::id_order;

/// Strings, end to end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Strings {
    text: String,
    ends: Vec<usize>,
}

impl Strings {
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.ends.push(self.text.len());
    }

    fn len(&self) -> usize {
        self.ends.len()
    }

    fn get(&self, n: usize) -> &str {
        &self.text[n.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[n]]
    }
}

/// Numbers strings in the order that they first appear.
///
/// A string is known by 96 bits of its hash alone, so a lookup misses the cache once and not three
/// times. Among a billion ids, two share a hash with a chance of 1e-11.
#[derive(Clone, Debug, Default)]
pub(crate) struct Interner {
    numbers: foldhash::HashMap<[u32; 3], u32>,
    names: Strings,
}

impl Interner {
    /// The seed is random, so that no file can be made to have two ids with one hash.
    fn key(&self, name: &str) -> [u32; 3] {
        let hash = xxh3_128_with_seed(name.as_bytes(), self.numbers.hasher().hash_one(0));
        [0, 32, 64].map(|shift| (hash >> shift) as u32)
    }

    fn number_by(&mut self, key: [u32; 3], name: &str) -> u32 {
        *self.numbers.entry(key).or_insert_with(|| {
            self.names.push(name);
            self.names.len() as u32 - 1
        })
    }

    pub fn number(&mut self, name: &str) -> u32 {
        self.number_by(self.key(name), name)
    }

    /// The same for many. With the hashing out of the way, their lookups wait for memory together.
    #[cfg(feature = "files")]
    pub fn number_all(&mut self, names: &Strings) -> Vec<u32> {
        let keys: Vec<_> = (0..names.len()).map(|n| self.key(names.get(n))).collect();
        let known: Vec<_> = keys.iter().map(|key| self.numbers.get(key).copied()).collect();
        (0..names.len())
            .map(|n| known[n].unwrap_or_else(|| self.number_by(keys[n], names.get(n))))
            .collect()
    }

    /// Frees what only further ids need.
    pub fn close(&mut self) {
        self.numbers = Default::default();
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// The numbers of the ids that have events, in the order of their strings.
    pub fn sorted(&self, events: &[usize]) -> Vec<usize> {
        let mut numbers: Vec<usize> = (0..self.len()).filter(|&n| events[n] > 0).collect();
        numbers.par_sort_unstable_by(|&a, &b| id_order(self.names.get(a), self.names.get(b)));
        numbers
    }

    /// The vocabulary of the ids that have events, and each old number's place in it.
    pub fn renumber<Id>(&self, events: &[usize]) -> (Vocabulary<Id>, Vec<u32>) {
        let sorted = self.sorted(events);
        let mut places = vec![u32::MAX; self.len()];
        for (place, &number) in sorted.iter().enumerate() {
            places[number] = place as u32;
        }
        (
            Vocabulary::from_sorted(sorted.iter().map(|&n| self.names.get(n).into()).collect()),
            places,
        )
    }
}
