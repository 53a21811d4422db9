//! One thread's or device's share of a batch.

use seqrec_data::Batch;

use crate::{Rivals, Targets};

/// What a table has a row for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Keyed {
    ByItem,
    ByUser,
}

/// Its items and users are numbered by their places among the rows that it touches.
#[derive(Debug)]
pub(crate) struct Piece {
    pub batch: Batch,
    pub targets: Targets,
    pub rivals: Rivals,
    /// Ascending.
    pub item_rows: Vec<u32>,
    user_rows: Vec<u32>,
}

impl Piece {
    /// With the size of the `catalogue`, it touches every item.
    pub fn new(
        mut batch: Batch,
        mut targets: Targets,
        mut rivals: Rivals,
        catalogue: Option<usize>,
    ) -> Self {
        let items = batch.items.iter_mut().chain(&mut targets.items);
        let items = items.chain(rivals.shared.iter_mut().map(|(item, _)| item));
        let item_rows = match catalogue {
            Some(count) => (0..count as u32).collect(),
            None => renumber(items.map(|item| &mut item.0).collect()),
        };
        // A table needs a row, also where no user is known.
        let mut first = 0;
        let users = batch.users.iter_mut().flatten().map(|user| &mut user.0);
        let user_rows = renumber(users.chain([&mut first]).collect());
        Self { batch, targets, rivals, item_rows, user_rows }
    }

    /// The rows that it touches in a table. Any other parameter is one row.
    pub fn rows(&self, table: Option<Keyed>) -> &[u32] {
        match table {
            Some(Keyed::ByItem) => &self.item_rows,
            Some(Keyed::ByUser) => &self.user_rows,
            None => &[0],
        }
    }
}

/// Replaces each row's number with its place among the distinct ones, and gives those.
fn renumber(mut uses: Vec<&mut u32>) -> Vec<u32> {
    let mut sorted: Vec<u64> =
        uses.iter().zip(0..).map(|(row, place)| u64::from(**row) << 32 | place).collect();
    sorted.sort_unstable();
    let mut rows = Vec::new();
    for (row, place) in sorted.into_iter().map(|key| ((key >> 32) as u32, key as u32)) {
        if rows.last() != Some(&row) {
            rows.push(row);
        }
        *uses[place as usize] = rows.len() as u32 - 1;
    }
    rows
}
