//! A filtered dataset on disk, so that a large published file is parsed once.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Source;
use crate::{Counts, Dataset, Event, Filter, ItemId, Origin, Timestamp, UserId, Vocabulary};

/// Raise it when the layout changes, or what a reader or the filter makes of a file.
const VERSION: u32 = 1;
const EVENT_BYTES: usize = 12;

/// The place for one file's dataset under one filter. It is safe to delete, and anything that is
/// stale or damaged there is ignored.
///
/// It holds a line of JSON, the events, and the XXH3-64 of both.
#[derive(Clone, Debug)]
pub struct Cache {
    path: PathBuf,
    key: String,
    filter: Filter,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    key: String,
    users: Vocabulary<UserId>,
    items: Vocabulary<ItemId>,
    lengths: Vec<usize>,
    unfiltered: Counts,
}

/// What changes whenever a file's content does.
fn stamp(file: &fs::Metadata) -> io::Result<String> {
    // Copying and unpacking can keep a file's size and its time of modification, but not these.
    #[cfg(unix)]
    let status = {
        use std::os::unix::fs::MetadataExt;
        (file.ino(), file.ctime(), file.ctime_nsec())
    };
    #[cfg(not(unix))]
    let status = file.created().ok();
    Ok(format!("{} {:?} {status:?}", file.len(), file.modified()?))
}

impl Cache {
    /// The cache in `folder` for `file` as it is now, so make it before the file is read.
    pub fn new(folder: &Path, file: &Path, source: &Source, filter: &Filter) -> io::Result<Self> {
        let request = format!("{:?} {} {filter:?}", fs::canonicalize(file)?, source.dataset);
        Ok(Self {
            path: folder.join(format!("{:016x}.cache", xxh3_64(request.as_bytes()))),
            key: format!("{VERSION} {request} {}", stamp(&fs::metadata(file)?)?),
            filter: filter.clone(),
        })
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The dataset, if it was stored for this very file.
    pub fn load(&self) -> Option<Dataset> {
        let bytes = fs::read(&self.path).ok()?;
        let (bytes, _) = bytes
            .split_last_chunk()
            .filter(|(bytes, sum)| xxh3_64(bytes).to_le_bytes() == **sum)?;
        let (json, events) = bytes.split_at(memchr::memchr(b'\n', bytes)? + 1);
        let Contents { key, users, items, lengths, unfiltered } =
            serde_json::from_slice(json).ok()?;
        let owners = lengths
            .iter()
            .enumerate()
            .flat_map(|(user, &length)| std::iter::repeat_n(user, length));
        let events =
            events.as_chunks::<EVENT_BYTES>().0.iter().map(|&[a, b, c, d, time @ ..]| Event {
                item: ItemId(u32::from_le_bytes([a, b, c, d])),
                time: Timestamp::from_micros(i64::from_le_bytes(time)),
            });
        let filter = self.filter.clone();
        (key == self.key).then(|| {
            Dataset::group(users, items, owners.zip(events), filter, unfiltered, Origin::default())
        })
    }

    /// Stores the file's dataset. A write that is cut short fails the checksum later.
    pub fn store(&self, dataset: &Dataset) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(&Contents {
            key: self.key.clone(),
            users: dataset.users().clone(),
            items: dataset.items().clone(),
            lengths: dataset.histories().map(|(_, events)| events.len()).collect(),
            unfiltered: dataset.unfiltered(),
        })?;
        bytes.reserve(1 + EVENT_BYTES * dataset.counts().events);
        bytes.push(b'\n');
        for event in dataset.histories().flat_map(|(_, events)| events) {
            bytes.extend(event.item.0.to_le_bytes());
            bytes.extend(event.time.micros().to_le_bytes());
        }
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = fs::File::create(&self.path)?;
        file.write_all(&bytes)?;
        file.write_all(&xxh3_64(&bytes).to_le_bytes())
    }
}
