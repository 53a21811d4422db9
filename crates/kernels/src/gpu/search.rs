//! Looking a number up in an ascending list.

use cubecl::prelude::*;

/// The place of `value` in `list[first..end]`, or `end` if it is not there.
#[cube]
pub(super) fn find(list: &[u32], first: usize, end: usize, value: usize) -> usize {
    let mut low = first;
    let mut high = end;
    let mut found = end;
    while low < high {
        let middle = (low + high) / 2;
        let there = list[middle] as usize;
        if there < value {
            low = middle + 1;
        } else {
            high = middle;
            found = select(there == value, middle, found);
        }
    }
    found
}
