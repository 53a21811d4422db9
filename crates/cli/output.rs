//! Results go to standard output and notes to standard error. Neither panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use seqrec::data::files::as_text;
use seqrec::models::archive::Replacement;
use serde::Serialize;

pub fn print(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// Prints one line of JSON.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(serde_json::to_string(value)?)
}

/// Notes quote users' files and their names, so a terminal obeys nothing in them but line ends.
pub fn note(text: impl Display) {
    let text = text.to_string();
    // With nobody left to tell, the work goes on.
    let _ = writeln!(io::stderr(), "{}", Vec::from_iter(text.split('\n').map(as_text)).join("\n"));
}

/// Writes a file that appears whole or not at all, and never in the place of one of `inputs`.
pub fn write_file<'a>(
    path: &Path,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    // A new file in a log's folder would be read as a part of it next time.
    let folder = || std::path::absolute(path.with_file_name("."))?.canonicalize();
    if let Ok(existing) = path.canonicalize().or_else(|_| folder()) {
        let mut inputs = inputs.into_iter().flat_map(|input| input.canonicalize());
        ensure!(
            !inputs.any(|input| existing.starts_with(input)),
            "{} is an input, or in a folder that is one",
            path.display()
        );
    }
    let failed = || format!("cannot write {}", path.display());
    let mut file = BufWriter::new(Replacement::start(path).with_context(failed)?);
    write(&mut file)
        .map_err(|cause| if cause.is::<io::Error>() { cause.context(failed()) } else { cause })?;
    file.into_inner().map_err(io::Error::from).and_then(Replacement::finish).with_context(failed)
}
