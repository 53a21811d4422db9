//! A log's rows, in chunks: one growing vector would need twice its size each time it moved.

use rayon::prelude::*;

use crate::Timestamp;

const CHUNK_ROWS: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub user: u32,
    pub item: u32,
    pub time: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rows(Vec<Vec<Row>>);

impl Rows {
    #[inline]
    pub fn push(&mut self, row: Row) {
        match self.0.last_mut() {
            Some(chunk) if chunk.len() < CHUNK_ROWS => chunk.push(row),
            // A small log does not reserve a whole chunk.
            None => self.0.push(vec![row]),
            Some(_) => self.0.push_mut(Vec::with_capacity(CHUNK_ROWS)).push(row),
        }
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Row> + Clone {
        self.0.iter().flatten()
    }

    /// The row that was pushed as number `n`. None may have been dropped or moved since.
    #[cfg(feature = "files")]
    pub fn pushed(&mut self, n: usize) -> &mut Row {
        &mut self.0[n / CHUNK_ROWS][n % CHUNK_ROWS]
    }

    #[cfg(feature = "files")]
    pub fn reverse(&mut self) {
        self.0.reverse();
        self.0.iter_mut().for_each(|chunk| chunk.reverse());
    }

    /// Keeps the rows that pass, and frees the room of the others.
    pub fn retain(&mut self, test: impl Fn(&Row) -> bool + Sync) {
        self.0.par_iter_mut().for_each(|chunk| {
            chunk.retain(&test);
            if chunk.len() < chunk.capacity() / 2 {
                chunk.shrink_to_fit();
            }
        });
    }

    /// The same for a test that has to see the rows in order.
    pub fn retain_in_order(&mut self, mut test: impl FnMut(&Row) -> bool) {
        self.0.iter_mut().for_each(|chunk| chunk.retain(&mut test));
    }
}
