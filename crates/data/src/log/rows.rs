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

/// A row whose time is a whole second between 1901 and 2038, as most are, in 12 bytes and not 16.
#[derive(Clone, Copy, Debug)]
struct ShortRow {
    user: u32,
    item: u32,
    second: i32,
}

impl ShortRow {
    fn of(Row { user, item, time }: Row) -> Option<Self> {
        let second = i32::try_from(time.micros() / Timestamp::SECOND).ok()?;
        (time.micros() % Timestamp::SECOND == 0).then_some(Self { user, item, second })
    }

    fn row(&self) -> Row {
        let time = Timestamp::from_micros(i64::from(self.second) * Timestamp::SECOND);
        Row { user: self.user, item: self.item, time }
    }
}

/// Its rows are all in one of the two lists.
#[derive(Clone, Debug, Default)]
struct Chunk {
    short: Vec<ShortRow>,
    long: Vec<Row>,
}

impl Chunk {
    fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    fn lengthened(&mut self) -> &mut Vec<Row> {
        if self.short.capacity() > 0 {
            self.long.reserve_exact(self.short.capacity());
            self.long.extend(std::mem::take(&mut self.short).iter().map(ShortRow::row));
        }
        &mut self.long
    }

    fn retain(&mut self, mut test: impl FnMut(&Row) -> bool) {
        self.short.retain(|short| test(&short.row()));
        self.long.retain(test);
        if 2 * self.len() < self.short.capacity() + self.long.capacity() {
            self.short.shrink_to_fit();
            self.long.shrink_to_fit();
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rows(Vec<Chunk>);

impl Rows {
    #[inline]
    pub fn push(&mut self, row: Row) {
        // A small log does not reserve a whole chunk.
        let room = if self.0.is_empty() { 0 } else { CHUNK_ROWS };
        let chunk = match self.0.last_mut() {
            Some(chunk) if chunk.len() < CHUNK_ROWS => chunk,
            _ => self.0.push_mut(Chunk { short: Vec::with_capacity(room), long: Vec::new() }),
        };
        match ShortRow::of(row) {
            Some(short) if chunk.long.is_empty() => chunk.short.push(short),
            _ => chunk.lengthened().push(row),
        }
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Chunk::len).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = Row> + Clone {
        self.0.iter().flat_map(|chunk| {
            chunk.short.iter().map(ShortRow::row).chain(chunk.long.iter().copied())
        })
    }

    /// The row that was pushed as number `n`. None may have been dropped or moved since.
    #[cfg(feature = "files")]
    pub fn pushed(&mut self, n: usize) -> &mut Row {
        &mut self.0[n / CHUNK_ROWS].lengthened()[n % CHUNK_ROWS]
    }

    #[cfg(feature = "files")]
    pub fn reverse(&mut self) {
        self.0.reverse();
        for chunk in &mut self.0 {
            chunk.short.reverse();
            chunk.long.reverse();
        }
    }

    /// Keeps the rows that pass, and frees the room of the others.
    pub fn retain(&mut self, test: impl Fn(&Row) -> bool + Sync) {
        self.0.par_iter_mut().for_each(|chunk| chunk.retain(&test));
    }

    /// The same for a test that has to see the rows in order.
    pub fn retain_in_order(&mut self, mut test: impl FnMut(&Row) -> bool) {
        self.0.iter_mut().for_each(|chunk| chunk.retain(&mut test));
    }
}

#[test]
fn rows_keep_their_times_and_order_whatever_their_length() {
    let second = Timestamp::SECOND;
    for odd in [1, -1, (1 << 31) * second, -((1 << 31) + 1) * second] {
        let times = [-(1 << 31) * second, 7 * second, odd, 0, ((1 << 31) - 1) * second];
        let mut rows = Rows::default();
        for (user, micros) in (0..).zip(times) {
            rows.push(Row { user, item: 0, time: Timestamp::from_micros(micros) });
        }
        rows.retain(|row| row.user != 1);
        let kept: Vec<_> = rows.iter().map(|row| row.time.micros()).collect();
        assert_eq!(kept, [times[0], odd, 0, times[4]]);
    }
}
