//! From the paths that a user gave to the files of a log.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::ReadError;

/// What the parts in a folder end in, before any `.gz` or `.zip`.
const EXTENSIONS: [&str; 12] =
    ["csv", "tsv", "tab", "txt", "log", "dat", "inter", "json", "jsonl", "ndjson", "parquet", "pq"];
/// What copies and checksums of a part end in.
const OTHER_EXTENSIONS: [&str; 5] = [".crc", ".bak", ".tmp", ".md5", ".sha256"];

/// The files among some paths and the parts in their folders, each once.
#[derive(Default)]
pub(super) struct Listing {
    pub files: Vec<PathBuf>,
    /// The other files in those folders, but for hidden ones.
    pub passed_over: Vec<PathBuf>,
    visited: HashSet<PathBuf>,
}

impl Listing {
    pub fn of(paths: &[impl AsRef<Path>]) -> Result<Self, ReadError> {
        let mut listing = Self::default();
        for path in paths.iter().map(AsRef::as_ref) {
            listing.visit(path)?;
            if listing.files.is_empty() {
                let problem = format!("the folder has no file that ends in one of {EXTENSIONS:?}");
                return Err(ReadError::table(path, problem));
            }
        }
        Ok(listing)
    }

    fn visit(&mut self, path: &Path) -> Result<(), ReadError> {
        let failed = |cause: io::Error| ReadError::Open { path: path.to_owned(), cause };
        let is_folder = fs::metadata(path).map_err(failed)?.is_dir();
        // A pipe has no canonical path.
        if !self.visited.insert(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())) {
            return Ok(());
        }
        if !is_folder {
            self.files.push(path.to_owned());
            return Ok(());
        }
        let entries =
            fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut entries: Vec<PathBuf> = entries.map_err(failed)?;
        // Exporters mark their own notes like this: `_SUCCESS`, `.part-0.crc`.
        entries.retain(|entry| !name(entry).starts_with(['.', '_', '~']));
        // The order decides ties, so part-2 comes before part-10.
        entries.sort_by_cached_key(|entry| {
            let runs = entry
                .as_os_str()
                .as_encoded_bytes()
                .chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
            let number = |run| str::from_utf8(run).ok()?.parse::<u128>().ok();
            runs.map(|run| (number(run), run.to_vec())).collect::<Vec<_>>()
        });
        for entry in entries {
            if !is_part(&entry) {
                self.passed_over.push(entry);
            } else if unpacked(&name(&entry)) != name(&entry) && entry.with_extension("").is_file()
            {
                return Err(ReadError::table(
                    &entry,
                    "the folder also has it unpacked, so its events would count twice",
                ));
            } else {
                self.visit(&entry)?;
            }
        }
        Ok(())
    }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn unpacked(name: &str) -> &str {
    name.trim_end_matches(".gz").trim_end_matches(".zip")
}

fn is_part(path: &Path) -> bool {
    let name = name(path);
    let is_other =
        name.starts_with("readme") || OTHER_EXTENSIONS.iter().any(|ending| name.ends_with(ending));
    let is_data = match unpacked(&name).split_once('.') {
        // So a part such as `1.csv.zst` is refused with its cause, not passed over.
        Some((_, endings)) => {
            endings.rsplit('.').take(2).any(|ending| EXTENSIONS.contains(&ending))
        }
        None => name.contains(|c: char| c.is_ascii_digit()),
    };
    path.is_dir() || is_data && !is_other
}
