//! From data settings to a dataset.

use std::path::PathBuf;

use seqrec_data::files::{Cache, Download, ReadError, Source, read_files, read_log};
use seqrec_data::{Dataset, demo_log};

use super::{DataSettings, Progress};
use crate::Error;

/// A smaller file is parsed in under a second.
const CACHED_FROM_BYTES: u64 = 32 << 20;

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

    /// Reads and filters a dataset or a log. A large published file's dataset is kept in the folder
    /// `<dataset>/cache`, and taken from there as long as the file stays as it is.
    pub fn load(
        &self,
        settings: &DataSettings,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Dataset, Error> {
        let filter = &settings.filter;
        let Some(dataset) = settings.dataset else {
            settings.log.iter().take(1).for_each(|path| progress(Progress::Reading(path)));
            return Ok(read_files(&settings.log, &settings.format)?.into_dataset(filter)?);
        };
        let Some(source) = Source::of(dataset) else { return Ok(demo_log().into_dataset(filter)?) };
        let path = settings.file.clone().map_or_else(|| self.locate(&source, progress), Ok)?;
        progress(Progress::Reading(&path));

        let is_large = path.metadata().is_ok_and(|file| file.len() >= CACHED_FROM_BYTES);
        let cache = is_large
            .then(|| {
                Cache::new(&source.folder(&self.dir).join("cache"), &path, &source, filter).ok()
            })
            .flatten();
        if let Some(dataset) = cache.as_ref().and_then(Cache::load) {
            return Ok(dataset);
        }
        let dataset = read_log(&path, &source)?.into_dataset(filter)?;
        if let Some(cache) = cache
            && let Err(cause) = cache.store(&dataset)
        {
            let path = cache.path().display();
            progress(Progress::Note(&format!(
                "the file will be parsed again next time, as {path} cannot be written: {cause}"
            )));
        }
        Ok(dataset)
    }
}
