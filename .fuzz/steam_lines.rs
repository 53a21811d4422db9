//! Any bytes, as Steam's reviews.
#![no_main]

use seqrec::data::files::{Source, read_lines};
use seqrec::data::{Filter, KnownDataset};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let source = Source::of(KnownDataset::Steam).unwrap();
    if let Ok(log) = read_lines("fuzz".as_ref(), &source, &mut &*bytes) {
        assert!(log.into_dataset(&Filter::default()).unwrap().items().is_sorted());
    }
});
