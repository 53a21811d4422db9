//! Any bytes, as a user's log in a text format.
#![no_main]

use seqrec::data::files::{LogFormat, read_files};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // libFuzzer aborts at the panics that the Parquet reader catches.
    if bytes.starts_with(b"PAR1") {
        return;
    }
    let path = std::env::temp_dir().join(format!("seqrec-fuzz-{}", std::process::id()));
    std::fs::write(&path, bytes).unwrap();
    let strict = read_files(&[&path], &LogFormat::default());
    let lenient = read_files(&[&path], &LogFormat { skip_bad_rows: true, ..LogFormat::default() });
    if let Ok(strict) = strict {
        assert_eq!(strict.counts(), lenient.unwrap().counts());
    }
});
