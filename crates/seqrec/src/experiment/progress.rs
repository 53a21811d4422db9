//! What long work reports while it runs.

use std::path::Path;

use seqrec_data::files::Source;
use seqrec_train::{EpochRecord, Status};

/// Which model is being trained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// SeTsRec's reverse model.
    Reverse,
    /// The model itself.
    Forward,
    /// The model again, on every event.
    Refit,
}

/// News from loading or training. The libraries print nothing; show these as you like.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// A file is about to be downloaded from this address.
    Downloading(&'a Source, &'a str),
    /// The bytes so far and, if known, in all.
    Downloaded(u64, Option<u64>),
    /// A file is being read.
    Reading(&'a Path),
    /// A step was taken.
    Step(Phase, &'a Status),
    /// An epoch ended.
    Epoch(Phase, &'a EpochRecord, &'a Status),
    /// Training is over, and the final figures are being measured.
    Evaluating,
    /// Something that the user should know.
    Note(&'a str),
}
