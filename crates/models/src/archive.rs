//! The container of model files and checkpoints.
//!
//! | Bytes | Content |
//! |---|---|
//! | 8 | [`Kind::magic`] |
//! | 4 | the format version |
//! | 8 | the length of the description |
//! | 8 | the length of the weights |
//! | | the description, as JSON |
//! | | the weights, as safetensors |
//! | 8 | the XXH3-64 of everything before |
//!
//! Numbers are little-endian.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::{Array, InvalidSetting, Weights, WeightsError};

const HEADER_BYTES: usize = 28;
const CHECKSUM_BYTES: usize = 8;

/// A kind of file that uses the container.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// What users call it.
    pub name: &'static str,
    /// Its first bytes.
    pub magic: [u8; 8],
    /// The format version that is written.
    pub version: u32,
}

/// Why a file cannot be opened. The message continues a sentence that starts with its path.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum ArchiveError {
    #[error("cannot be read: {0}")]
    Io(io::Error),
    #[error("is empty")]
    Empty,
    #[error("is not a seqrec {0}")]
    WrongKind(&'static str),
    #[error(
        "has format version {found}, and this seqrec reads up to {known}: upgrade \
             seqrec, or the file is damaged"
    )]
    Newer { found: u32, known: u32 },
    #[error("is cut off or damaged: it has {found} bytes, and should have {expected}")]
    WrongLength { found: usize, expected: u128 },
    #[error("is damaged: its checksum does not match")]
    Checksum,
    #[error("is damaged: {0}")]
    Content(String),
}

impl From<WeightsError> for ArchiveError {
    fn from(cause: WeightsError) -> Self {
        Self::Content(cause.to_string())
    }
}

impl From<InvalidSetting> for ArchiveError {
    fn from(cause: InvalidSetting) -> Self {
        Self::Content(cause.to_string())
    }
}

impl Kind {
    /// Writes a file of this kind, atomically.
    pub fn write(
        &self,
        path: &Path,
        description: &impl Serialize,
        weights: &Weights,
    ) -> io::Result<()> {
        let (description, (header, arrays)) =
            (serde_json::to_vec(description)?, safetensors_parts(weights)?);
        let stored = header.len() + arrays.iter().map(|array| array.len()).sum::<usize>();
        let lengths = [description.len(), stored].map(|length| (length as u64).to_le_bytes());
        let version = self.version.to_le_bytes();
        let mut parts =
            vec![&self.magic, &version[..], lengths.as_flattened(), &description, &header];
        parts.extend(arrays);
        let mut checksum = Xxh3::new();
        parts.iter().for_each(|part| checksum.update(part));
        write_atomically(path, &[&parts[..], &[&checksum.digest().to_le_bytes()]].concat())
    }

    /// Reads a file of this kind.
    pub fn read<T: DeserializeOwned>(&self, path: &Path) -> Result<(T, Weights), ArchiveError> {
        let (mut file, mut bytes) = (File::open(path).map_err(ArchiveError::Io)?, Vec::new());
        // A log that is given by mistake is not read whole.
        (&file).take(self.magic.len() as u64).read_to_end(&mut bytes).map_err(ArchiveError::Io)?;
        if bytes == self.magic {
            file.read_to_end(&mut bytes).map_err(ArchiveError::Io)?;
        }
        self.decode(&bytes)
    }

    /// Reads a file of this kind from its bytes. No length in it is trusted before it is checked.
    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<(T, Weights), ArchiveError> {
        if bytes.is_empty() {
            return Err(ArchiveError::Empty);
        }
        if !bytes.iter().zip(self.magic).all(|(&found, expected)| found == expected) {
            return Err(ArchiveError::WrongKind(self.name));
        }
        // A header that is cut off reads as zeros, and fails the length check.
        let number = |at: usize, length: usize| {
            let digits = bytes.iter().skip(at).take(length).rev();
            digits.fold(0, |number, &digit| number << 8 | u128::from(digit))
        };
        let version = number(8, 4) as u32;
        if version > self.version {
            return Err(ArchiveError::Newer { found: version, known: self.version });
        }
        let expected = (HEADER_BYTES + CHECKSUM_BYTES) as u128 + number(12, 8) + number(20, 8);
        if expected != bytes.len() as u128 {
            return Err(ArchiveError::WrongLength { found: bytes.len(), expected });
        }
        let (content, checksum) = bytes.split_at(bytes.len() - CHECKSUM_BYTES);
        if xxh3_64(content).to_le_bytes() != checksum {
            return Err(ArchiveError::Checksum);
        }
        let (description, weights) = content[HEADER_BYTES..].split_at(number(12, 8) as usize);
        let description = serde_json::from_slice(description)
            .map_err(|cause| ArchiveError::Content(cause.to_string()))?;
        Ok((description, read_safetensors(weights)?))
    }
}

/// Arrays in the safetensors format.
pub fn to_safetensors(weights: &Weights) -> io::Result<Vec<u8>> {
    let (header, arrays) = safetensors_parts(weights)?;
    Ok([&[&header[..]], &arrays[..]].concat().concat())
}

/// The header, and each array's bytes where they are: a large checkpoint is not to be held twice.
fn safetensors_parts(weights: &Weights) -> io::Result<(Vec<u8>, Vec<&[u8]>)> {
    const { assert!(cfg!(target_endian = "little"), "safetensors are little-endian") };
    let mut end = 0;
    let entries = weights.0.iter().map(|(name, Array { shape, values })| {
        let start = end;
        end += size_of_val(&values[..]);
        (
            name.clone(),
            TensorInfo { dtype: Dtype::F32, shape: shape.clone(), data_offsets: (start, end) },
        )
    });
    let mut header =
        serde_json::to_vec(&Metadata::new(None, entries.collect()).map_err(io::Error::other)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let arrays = weights.0.values().map(|array| bytemuck::cast_slice(&array.values));
    Ok(([&(header.len() as u64).to_le_bytes(), &header[..]].concat(), arrays.collect()))
}

/// Reads `f32` arrays in the safetensors format.
pub fn read_safetensors(bytes: &[u8]) -> Result<Weights, ArchiveError> {
    let tensors = SafeTensors::deserialize(bytes)
        .map_err(|cause| ArchiveError::Content(cause.to_string()))?;
    let arrays = tensors.iter().map(|(name, view)| {
        if view.dtype() != Dtype::F32 {
            return Err(ArchiveError::Content(format!("{name} is not of type f32")));
        }
        let values = view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        Ok((name.to_owned(), Array { shape: view.shape().to_vec(), values: values.collect() }))
    });
    Ok(Weights(arrays.collect::<Result<_, _>>()?))
}

/// Replaces `path` with `parts` end to end. If that is cut short, the old file is still whole.
pub fn write_atomically(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let mut file = Replacement::start(path)?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    file.finish()
}

/// A file that takes the place of another once it is finished. Dropped before, it leaves nothing.
#[derive(Debug)]
pub struct Replacement {
    file: File,
    /// Where it is written and where it belongs. A device or a pipe is written in place.
    paths: Option<[PathBuf; 2]>,
}

impl Replacement {
    /// Starts the file that will be at `path`.
    pub fn start(path: &Path) -> io::Result<Self> {
        if path.exists() && !path.is_file() {
            return Ok(Self { file: File::create(path)?, paths: None });
        }
        // A link stays one.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let temporary = path.with_added_extension("tmp");
        Ok(Self { file: File::create(&temporary)?, paths: Some([temporary, path]) })
    }

    /// Puts it in its place.
    pub fn finish(mut self) -> io::Result<()> {
        if let Some([temporary, path]) = &self.paths {
            self.file.sync_all()?;
            fs::rename(temporary, path)?;
        }
        self.paths = None;
        Ok(())
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        // On a full disk this frees the space. The first error is the one to report.
        let _ = self.paths.as_ref().map(|[temporary, _]| fs::remove_file(temporary));
    }
}
