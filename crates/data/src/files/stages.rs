//! Sharing the reading of one file among threads.

use rayon::prelude::*;

use super::ReadError;

/// Calls `decode` on each block, several at a time, and `merge` on the results in order. The first
/// error in the file ends it. Unpacking, decoding and merging overlap, each on a batch of its own.
pub(super) fn in_stages<B: Send, T: Send>(
    blocks: impl Iterator<Item = Result<B, ReadError>>,
    decode: impl Fn(B) -> Result<T, ReadError> + Sync,
    mut merge: impl FnMut(T) + Send,
) -> Result<(), ReadError> {
    let mut blocks = blocks.fuse();
    let (mut undecoded, mut unmerged) = (Vec::<Result<B, _>>::new(), Vec::new());
    loop {
        let mut results = Vec::new();
        undecoded = rayon::in_place_scope(|scope| {
            scope.spawn(|_| unmerged.into_iter().for_each(&mut merge));
            scope.spawn(|_| {
                results = undecoded.into_par_iter().map(|block| decode(block?)).collect()
            });
            blocks.by_ref().take(2 * rayon::current_num_threads()).collect()
        });
        unmerged = results.into_iter().collect::<Result<_, _>>()?;
        if undecoded.is_empty() && unmerged.is_empty() {
            return Ok(());
        }
    }
}
