//! The folder that a run writes to.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use seqrec_data::files::read_columns;
use seqrec_models::archive::write_atomically;
use seqrec_models::{Architecture, ModelSettings};
use seqrec_train::{Checkpoint, EpochRecord, Identity, TrainError};

use super::{Config, Overrides, Phase};
use crate::Error;

const LOCK: &str = ".lock";
pub(crate) const CONFIG: &str = "config.toml";
pub(crate) const MODEL: &str = "model.seqrec";
const CHECKPOINT: &str = "checkpoint.seqrec";
const REVERSE_CHECKPOINT: &str = "reverse-checkpoint.seqrec";
pub(super) const VALIDATED_MODEL: &str = "model-validated.seqrec";
const EARLIER_REFIT: &str = "model-earlier-refit.seqrec";
pub(crate) const METRICS: &str = "metrics.json";
pub(crate) const RANKS: &str = "ranks.parquet";
const HISTORY: &str = "history.csv";

/// A run's folder, locked against other processes. A new one that stays unused is removed again.
#[derive(Debug)]
pub struct RunFolder {
    path: PathBuf,
    lock: Option<File>,
    is_new: bool,
}

impl RunFolder {
    /// Takes a folder that is missing or empty.
    pub fn create(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        if path.exists() {
            let mut entries = fs::read_dir(&path).map_err(Error::writing(&path))?;
            if entries.any(|entry| !entry.is_ok_and(|entry| entry.file_name() == LOCK)) {
                return Err(Error::Occupied(path));
            }
        }
        Self::own(&path)
    }

    /// Makes the next free folder `<root>/<dataset>-<model>-<number>`.
    pub fn numbered(root: &Path, config: &Config) -> Result<Self, Error> {
        fs::create_dir_all(root).map_err(Error::writing(root))?;
        let mut number = 0;
        loop {
            number += 1;
            let path =
                root.join(format!("{}-{}-{number}", config.data.name(), config.model.name()));
            match fs::create_dir(&path) {
                Ok(()) => return Self::lock(path, true),
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                Err(cause) => return Err(Error::Write { path, cause }),
            }
        }
    }

    /// Takes the folder of an earlier run, to resume it.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        Self::config_in(&path)?;
        Self::lock(path, false)
    }

    /// Takes a folder that is known to be for this run, whatever state it was left in.
    pub(crate) fn own(path: &Path) -> Result<Self, Error> {
        let is_new = !path.exists();
        fs::create_dir_all(path).map_err(Error::writing(path))?;
        Self::lock(path.to_owned(), is_new)
    }

    /// The config of the run in a folder, if it can be resumed. Without its checkpoint it cannot:
    /// training would start again, and replace the model that is there.
    pub fn config_in(path: &Path) -> Result<Config, Error> {
        let has = |name| path.join(name).is_file();
        if !has(CONFIG) {
            return Err(Error::NoRun(path.to_owned()));
        }
        let is_in_reverse_phase = has(REVERSE_CHECKPOINT) && !has(MODEL);
        if !has(CHECKPOINT) && !is_in_reverse_phase {
            return Err(Error::NoCheckpoint(path.to_owned()));
        }
        Self::stored_config(path)
    }

    /// The config in a folder, whatever else it has.
    pub(crate) fn stored_config(path: &Path) -> Result<Config, Error> {
        let overrides = Overrides::read(&path.join(CONFIG))?;
        Ok(Config::named_by(&overrides)?.with(&overrides)?)
    }

    /// The resumable runs in `root` and their configs, the last to be started or resumed first.
    pub fn list(root: &Path) -> Vec<(PathBuf, Config)> {
        let folders = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut runs: Vec<_> =
            folders.filter_map(|path| Some((path.clone(), Self::config_in(&path).ok()?))).collect();
        runs.sort_by_cached_key(|(path, _)| {
            let started = fs::metadata(path.join(CONFIG)).and_then(|file| file.modified()).ok();
            std::cmp::Reverse((started, path.as_os_str().len(), path.clone()))
        });
        runs
    }

    fn lock(path: PathBuf, is_new: bool) -> Result<Self, Error> {
        let lock = File::create(path.join(LOCK)).map_err(Error::writing(&path))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(Error::Busy(path)),
            // Some network file systems have no locks, and that is no reason not to train.
            _ => Ok(Self { path, lock: Some(lock), is_new }),
        }
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file of the best model so far.
    pub fn model_path(&self) -> PathBuf {
        self.path.join(MODEL)
    }

    pub(super) fn checkpoint_path(&self, phase: Phase) -> PathBuf {
        self.path.join(if phase == Phase::Reverse { REVERSE_CHECKPOINT } else { CHECKPOINT })
    }

    /// A phase's checkpoint, if it has one. One of other data or settings is refused.
    pub(super) fn checkpoint(
        &self,
        phase: Phase,
        identity: &Identity,
    ) -> Result<Option<Checkpoint>, Error> {
        let path = self.checkpoint_path(phase);
        if !path.exists() {
            return Ok(None);
        }
        let checkpoint = Checkpoint::read(&path).map_err(|cause| Error::File { path, cause })?;
        let unchanged = checkpoint.identity().check(identity);
        unchanged.map_err(|changes| Error::Changed { folder: self.path.clone(), changes })?;
        Ok(Some(checkpoint))
    }

    /// Puts the validated model back in the place of a refitted one, and gives that one's new name.
    pub(super) fn set_refit_aside(&self) -> Result<Option<&'static str>, Error> {
        let (validated, model) = (self.path.join(VALIDATED_MODEL), self.model_path());
        if !validated.exists() {
            return Ok(None);
        }
        let moved = fs::copy(&model, self.path.join(EARLIER_REFIT))
            .and_then(|_| fs::rename(validated, &model));
        moved.map(|()| Some(EARLIER_REFIT)).map_err(Error::writing(&model))
    }

    pub(super) fn write(&self, name: &str, text: &str) -> Result<(), TrainError> {
        let path = self.path.join(name);
        write_atomically(&path, &[text.as_bytes()])
            .map_err(|cause| TrainError::Write { path, cause })
    }

    pub(super) fn write_config(&self, config: &Config) -> Result<(), TrainError> {
        self.write(CONFIG, &config.to_toml())
    }

    pub(super) fn write_history(
        &self,
        history: &[EpochRecord],
        model: &ModelSettings,
    ) -> Result<(), TrainError> {
        let rows = history.iter().map(|EpochRecord { epoch, loss, validation, seconds }| {
            let validation = validation.map_or(String::new(), |score| score.to_string());
            format!("{epoch},{loss},{validation},{seconds:.3}\n")
        });
        let header = history_columns(model).join(",") + "\n";
        self.write(HISTORY, &[header].into_iter().chain(rows).collect::<String>())
    }

    pub(crate) fn history_in(
        path: &Path,
        model: &ModelSettings,
    ) -> Result<Vec<EpochRecord>, Error> {
        let rows = read_columns(&path.join(HISTORY), history_columns(model))?;
        let records = rows.iter().filter_map(|[epoch, loss, validation, seconds]| {
            Some(EpochRecord {
                epoch: epoch.parse().ok()?,
                loss: loss.parse().ok()?,
                validation: validation.parse().ok(),
                seconds: seconds.parse().ok()?,
            })
        });
        Ok(records.collect())
    }
}

fn history_columns(model: &ModelSettings) -> [&'static str; 4] {
    let score = match model.reads_request_time() {
        true => "validation_ndcg@10_request_time_known",
        false => "validation_ndcg@10",
    };
    ["epoch", "loss", score, "seconds"]
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        // Windows keeps a file, and so its folder, for as long as it is open.
        self.lock.take();
        // Tidying is best effort, and `remove_dir` leaves a folder that has anything in it.
        let _ = fs::remove_file(self.path.join(LOCK));
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
    }
}
