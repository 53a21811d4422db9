//! From data settings to a dataset.

use std::path::PathBuf;

use seqrec_data::files::{Download, ReadError, Source, read_files, read_log};
use seqrec_data::{Dataset, Log, demo_log};

use super::{DataSettings, Progress};
use crate::Error;

/// A folder that holds `<dataset>/<file>`.
#[derive(Clone, Debug)]
pub struct DataStore {
    /// The folder.
    pub dir: PathBuf,
    /// How to get a file that is missing. With `None`, that is an error.
    pub download: Option<Download>,
}

impl DataStore {
    /// A store that never downloads.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), download: None }
    }

    /// The path of a published file, which is downloaded first if it is missing and that is allowed.
    pub fn locate(
        &self,
        source: &Source,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<PathBuf, Error> {
        match source.find(&self.dir) {
            Some(path) if path.metadata().is_ok_and(|file| file.len() == 0) => {
                return Err(ReadError::Empty { path }.into());
            }
            Some(path) => return Ok(path),
            None => {}
        }
        source.check_public(&self.dir)?;
        let Some(download) = &self.download else {
            let (dataset, file) = (source.dataset, source.file_name);
            return Err(Error::MissingData { dataset, file, folder: source.folder(&self.dir) });
        };
        progress(Progress::Downloading(source, &download.url(source)));
        Ok(download.fetch(source, &self.dir, &mut |done, total| {
            progress(Progress::Downloaded(done, total))
        })?)
    }

    /// Reads a dataset's or a log's rows, without filtering them.
    pub fn read(
        &self,
        settings: &DataSettings,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Log, Error> {
        let Some(dataset) = settings.dataset else {
            settings.log.iter().take(1).for_each(|path| progress(Progress::Reading(path)));
            return Ok(read_files(&settings.log, &settings.format)?);
        };
        let Some(source) = Source::of(dataset) else { return Ok(demo_log()) };
        let path = settings.file.clone().map_or_else(|| self.locate(&source, progress), Ok)?;
        progress(Progress::Reading(&path));
        Ok(read_log(&path, &source)?)
    }

    /// Reads and filters a dataset.
    pub fn load(
        &self,
        settings: &DataSettings,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Dataset, Error> {
        Ok(self.read(settings, progress)?.into_dataset(&settings.filter)?)
    }
}
