//! From the paths that a user gave to the files of a log.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::ReadError;

/// What the parts in a folder end in, before any `.gz` or `.zip`.
const EXTENSIONS: [&str; 11] =
    ["csv", "tsv", "tab", "txt", "dat", "inter", "json", "jsonl", "ndjson", "parquet", "pq"];

/// The files among `paths` and the parts in its folders, each once.
pub(super) fn files(paths: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>, ReadError> {
    let (mut found, mut visited) = (Vec::new(), HashSet::new());
    for path in paths.iter().map(AsRef::as_ref) {
        let before = found.len();
        visit(path, &mut visited, &mut found)?;
        if found.len() == before && before == 0 {
            let problem = format!("the folder has no file that ends in one of {EXTENSIONS:?}");
            return Err(ReadError::table(path, problem));
        }
    }
    Ok(found)
}

fn visit(
    path: &Path,
    visited: &mut HashSet<PathBuf>,
    found: &mut Vec<PathBuf>,
) -> Result<(), ReadError> {
    let failed = |cause: io::Error| ReadError::Open { path: path.to_owned(), cause };
    let is_folder = fs::metadata(path).map_err(failed)?.is_dir();
    // A pipe has no canonical path.
    if !visited.insert(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())) {
        return Ok(());
    }
    if !is_folder {
        found.push(path.to_owned());
        return Ok(());
    }
    let entries =
        fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(failed)?;
    entries.retain(|entry| is_part(entry));
    // The order decides ties, so part-2 comes before part-10.
    entries.sort_by_cached_key(|entry| {
        let name = entry.as_os_str().as_encoded_bytes();
        let runs = name.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        let key = |run: &[u8]| {
            (str::from_utf8(run).ok().and_then(|run| run.parse::<u128>().ok()), run.to_vec())
        };
        runs.map(key).collect::<Vec<_>>()
    });
    entries.iter().try_for_each(|entry| visit(entry, visited, found))
}

/// Leaves out what exporters and people put beside the parts: `_SUCCESS`, `.crc` files, a README.
fn is_part(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    if name.starts_with(['.', '_', '~']) || name.starts_with("readme") {
        return false;
    }
    let unpacked = name.trim_end_matches(".gz").trim_end_matches(".zip");
    // Parts in a packing that cannot be read are refused by name, not passed over.
    let mut endings = unpacked.rsplit('.').take(unpacked.matches('.').count().min(2));
    let is_other = ["crc", "bak", "tmp", "md5", "sha256"]
        .iter()
        .any(|ending| name.ends_with(&format!(".{ending}")));
    path.is_dir()
        || !is_other && endings.any(|ending| EXTENSIONS.contains(&ending))
        || !unpacked.contains('.') && unpacked.contains(|c: char| c.is_ascii_digit())
}
