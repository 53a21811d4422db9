//! Opening a file that is plain, gzipped or zipped.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// Calls `read` with the unpacked bytes of `path`.
///
/// The first bytes decide, not the name: browsers unpack a download and keep its `.gz`. Of a zip
/// archive the file called `member` is read, or else its only file.
pub(super) fn with_unpacked<T>(
    path: &Path,
    member: &str,
    read: impl FnOnce(&mut dyn Read, Packing) -> T,
) -> io::Result<T> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => read(&mut flate2::bufread::MultiGzDecoder::new(file), Packing::Packed),
        [b'P', b'K', 3, 4, ..] => {
            let mut archive = zip::ZipArchive::new(file).map_err(|cause| {
                io::Error::other(format!("the archive is cut off or damaged ({cause})"))
            })?;
            let names = archive.file_names().collect::<Result<Vec<_>, _>>()?;
            let files: Vec<String> = names
                .into_iter()
                .filter(|name| !name.ends_with('/') && !name.starts_with("__MACOSX/"))
                .map(String::from)
                .collect();
            let named = files.iter().find(|name| name.rsplit(['/', '\\']).next() == Some(member));
            let Some(name) = named.or(files.first().filter(|_| files.len() == 1)) else {
                return Err(io::Error::other(format!(
                    "the archive has no {member}, only {files:?}"
                )));
            };
            read(&mut archive.by_name(name)?, Packing::Packed)
        }
        _ => read(&mut file, Packing::Plain),
    })
}

/// Whether the bytes came out of an archive, which checks them as they are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Packing {
    Plain,
    Packed,
}
