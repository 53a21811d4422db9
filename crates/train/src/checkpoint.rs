//! Everything that a run needs to go on.

use std::collections::BTreeMap;
use std::path::Path;

use seqrec_models::Weights;
use seqrec_models::archive::{ArchiveError, Kind};
use serde::{Deserialize, Serialize};

use crate::fit::Progress;
use crate::{EpochRecord, TrainError};

const KIND: Kind = Kind { name: "checkpoint", magic: *b"SEQRECck", version: 1 };

/// The current and the best weights, Adam's moments, and the place in the run.
#[derive(Debug)]
pub struct Checkpoint {
    pub(crate) state: State,
    pub(crate) arrays: Weights,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct State {
    pub identity: Identity,
    pub progress: Progress,
    pub row_steps: BTreeMap<String, Vec<u32>>,
}

impl Checkpoint {
    /// Writes the checkpoint atomically, with the identity of its run.
    pub fn write(mut self, path: &Path, identity: &Identity) -> Result<(), TrainError> {
        self.state.identity = identity.clone();
        let written = KIND.write(path, &self.state, &self.arrays);
        written.map_err(|cause| TrainError::Write { path: path.to_owned(), cause })
    }

    /// Reads a checkpoint.
    pub fn read(path: &Path) -> Result<Self, ArchiveError> {
        KIND.read(path).map(|(state, arrays)| Self { state, arrays })
    }

    /// The identity that it was written with.
    pub fn identity(&self) -> &Identity {
        &self.state.identity
    }

    /// The finished epochs.
    pub fn history(&self) -> &[EpochRecord] {
        &self.state.progress.history
    }

    /// Adam's running mean of each parameter's gradient. After one step it is a tenth of that.
    pub fn mean_gradients(mut self) -> Weights {
        self.arrays.take_group("first")
    }

    /// Refuses an epoch cap that the run has already passed.
    pub fn check_epochs(&self, epochs: usize) -> Result<(), TrainError> {
        let Progress { history, this_epoch, .. } = &self.state.progress;
        let reached = history.len() + usize::from(this_epoch.steps > 0);
        if epochs < reached { Err(TrainError::FewerEpochs { epochs, reached }) } else { Ok(()) }
    }
}

/// The settings and data that must stay the same for a run to be resumed, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity(pub BTreeMap<String, String>);

/// Differences between a run and the request to resume it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct Changed(Vec<String>);

impl Identity {
    /// Refuses `now` if anything that both name has changed.
    pub fn check(&self, now: &Self) -> Result<(), Changed> {
        let changes = self.0.iter().filter_map(|(key, was)| {
            now.0
                .get(key)
                .filter(|now| *now != was)
                .map(|now| format!("{key} was {was} and is now {now}"))
        });
        let changes: Vec<_> = changes.collect();
        if changes.is_empty() { Ok(()) } else { Err(Changed(changes)) }
    }
}
