//! From data settings to a dataset.

use std::path::PathBuf;

use seqrec_data::files::{
    Cache, Download, ReadError, Source, read_categories, read_files, read_log,
    read_published_categories,
};
use seqrec_data::{Categories, Dataset, KnownDataset, demo_log};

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

    /// The categories of `dataset`'s items: from `data.items`, or else those that were published
    /// with it. [`Dataset::with_categories`] hands them to a model.
    pub fn categories(
        &self,
        settings: &DataSettings,
        dataset: &Dataset,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Categories, Error> {
        let (path, source) =
            match (&settings.items, settings.dataset.and_then(Source::of_categories)) {
                (Some(path), _) => (path.clone(), None),
                (None, Some(source)) => {
                    let is_in_log = source.dataset == KnownDataset::UserBehavior;
                    let own = settings.file.clone().filter(|_| is_in_log);
                    (own.map_or_else(|| self.locate(&source, progress), Ok)?, Some(source))
                }
                (None, None) => {
                    let none =
                        || Error::NoCategories(format!("{} comes with none", settings.name()));
                    return dataset.categories().cloned().ok_or_else(none);
                }
            };
        progress(Progress::Reading(&path));
        let categories = match source {
            Some(source) => read_published_categories(&path, &source, dataset.items())?,
            None => read_categories(&path)?,
        };
        let (path, items) = (path.display(), dataset.items());
        match items.names().filter(|item| categories.of(item).next().is_none()).count() {
            0 => {}
            all if all == items.len() => {
                return Err(Error::NoCategories(format!("{path} has none for the log's items")));
            }
            some => progress(Progress::Note(&format!(
                "{some} of the {} items have no category in {path}",
                items.len()
            ))),
        }
        Ok(categories)
    }
}
