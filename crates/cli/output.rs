//! Results go to standard output and notes to standard error. Neither panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

pub fn print(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// Prints one line of JSON.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(serde_json::to_string(value)?)
}

pub fn note(text: impl Display) {
    // With nobody left to tell, the work goes on.
    let _ = writeln!(io::stderr(), "{text}");
}

/// An id from a user's file, with the characters that a terminal would obey spelt out.
pub fn as_text(id: &str) -> String {
    id.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
        .collect()
}
