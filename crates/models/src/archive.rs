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
use std::io::{self, Write};
use std::path::Path;

use safetensors::tensor::TensorView;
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
        "has format version {found}, and this seqrec reads up to {known}: upgrade seqrec, or the file is damaged"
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
        const { assert!(cfg!(target_endian = "little"), "safetensors are little-endian") };
        let description = serde_json::to_vec(description)?;
        let views = weights.0.iter().map(|(name, Array { shape, values })| {
            Ok((name, TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values))?))
        });
        let weights = views
            .collect::<Result<Vec<_>, _>>()
            .and_then(|views| safetensors::serialize(views, None))
            .map_err(io::Error::other)?;

        let lengths =
            [description.len(), weights.len()].map(|length| (length as u64).to_le_bytes());
        let version = self.version.to_le_bytes();
        let parts = [&self.magic, &version[..], lengths.as_flattened(), &description, &weights];
        let mut checksum = Xxh3::new();
        parts.iter().for_each(|part| checksum.update(part));
        write_atomically(path, &[&parts[..], &[&checksum.digest().to_le_bytes()]].concat())
    }

    /// Reads a file of this kind.
    pub fn read<T: DeserializeOwned>(&self, path: &Path) -> Result<(T, Weights), ArchiveError> {
        self.decode(&fs::read(path).map_err(ArchiveError::Io)?)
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
    let temporary = path.with_added_extension("tmp");
    let written = File::create(&temporary).and_then(|mut file| {
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.sync_all()
    });
    written.and_then(|()| fs::rename(&temporary, path)).inspect_err(|_| {
        // On a full disk this frees the space. The first error is the one to report.
        let _ = fs::remove_file(&temporary);
    })
}
