//! Opening a file that is plain, gzipped or zipped.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

/// Past its first [`FREE_UNPACKED_BYTES`], a file may unpack to this many times its size. Real logs
/// shrink by 3 to 30 times.
pub const MAX_UNPACKED_RATIO: u64 = 100;
/// What any file may unpack to.
pub const FREE_UNPACKED_BYTES: u64 = 64 << 20;

pub(super) fn check_unpacked(unpacked: u64, packed: u64) -> io::Result<()> {
    if unpacked <= packed.saturating_mul(MAX_UNPACKED_RATIO).saturating_add(FREE_UNPACKED_BYTES) {
        return Ok(());
    }
    let cause = format!("it unpacks to more than the limit of {MAX_UNPACKED_RATIO} times its size");
    Err(io::Error::new(io::ErrorKind::FileTooLarge, cause))
}

/// Calls `read` with the unpacked bytes of `path`.
///
/// The first bytes decide, not the name: browsers unpack a download and keep its `.gz`. Of a zip
/// archive the file called `member` is read, or else its only file.
pub(super) fn with_unpacked<T>(
    path: &Path,
    member: &str,
    read: impl FnOnce(&mut dyn Read, Packing) -> T,
) -> io::Result<T> {
    let packed = &Cell::new(0);
    let mut file = BufReader::with_capacity(1 << 16, Counted(File::open(path)?, packed));
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => {
            let bytes = &mut flate2::bufread::MultiGzDecoder::new(file);
            read(&mut Limited { bytes, unpacked: 0, packed }, Packing::Packed)
        }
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
            if files.iter().any(|name| name == "xl/workbook.xml" || name == "content.xml") {
                return Err(io::Error::other("it is a workbook: save its sheet as CSV"));
            }
            let named = files.iter().find(|name| name.rsplit(['/', '\\']).next() == Some(member));
            let Some(name) = named.or(files.first().filter(|_| files.len() == 1)) else {
                return Err(io::Error::other(match member {
                    "" => format!("the archive must hold one file, but has {files:?}: unpack it"),
                    _ => format!("the archive has no {member}, only {files:?}"),
                }));
            };
            let bytes = &mut archive.by_name(name)?;
            read(&mut Limited { bytes, unpacked: 0, packed }, Packing::Packed)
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

/// A file, and how many bytes have been read from it.
struct Counted<'a>(File, &'a Cell<u64>);

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.update(|total| total + count as u64))
    }
}

impl Seek for Counted<'_> {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        self.0.seek(place)
    }
}

/// Compares the bytes so far, not the sizes in the end, so that a refusal comes early.
struct Limited<'a> {
    bytes: &'a mut dyn Read,
    unpacked: u64,
    packed: &'a Cell<u64>,
}

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.unpacked += count as u64;
        check_unpacked(self.unpacked, self.packed.get()).map(|()| count)
    }
}
