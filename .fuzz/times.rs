//! Any lines, as a column of times.
#![no_main]

use seqrec::data::{TimeFormat, Timestamp};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let lines: Vec<_> = text.lines().collect();
    for format in ["auto", "s", "ms", "us", "ns", "spreadsheet", "dmy", "mdy", "ymd"] {
        let format: TimeFormat = format.parse().unwrap();
        for time in format.read_all(&lines).into_iter().flatten() {
            assert_eq!(time.to_string().parse::<Timestamp>(), Ok(time));
        }
    }
});
