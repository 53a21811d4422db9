//! A study's data, each loaded once.

use seqrec_data::{Dataset, KnownDataset};

use super::file::{Scope, Study};
use crate::{Config, DataSettings, DataStore, Error, Overrides, Progress};

/// Published counts are rounded, and filters differ in their details.
const FULL_SIZE: std::ops::RangeInclusive<f64> = 0.98..=1.02;

#[derive(Debug)]
pub(super) struct Source {
    /// Its place among the study's.
    pub place: usize,
    pub name: String,
    pub settings: DataSettings,
    pub dataset: Dataset,
    pub fingerprint: String,
    /// Once a model has needed categories: their fingerprint, or why there are none.
    categories: Option<Result<String, String>>,
}

impl Source {
    /// The inner error says which file is missing.
    pub fn load(
        study: &Study,
        place: usize,
        store: &DataStore,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Result<Self, String>, Error> {
        let Scope { set, .. } = study.scope(&study.sources[place], None);
        let set: Overrides = set.filtered(|key| key.starts_with("data."));
        let (name, settings) = (&study.sources[place].0, Config::named_by(&set)?.with(&set)?.data);
        if let Some(path) = settings.log.iter().chain(&settings.file).find(|path| !path.exists()) {
            let known = KnownDataset::ALL.map(KnownDataset::name).join(", ");
            return Ok(Err(format!("{} is no file, and none of {known}", path.display())));
        }
        let dataset = match store.load(&settings, progress) {
            Err(missing) if is_missing(&missing) => return Ok(Err(missing.to_string())),
            loaded => loaded?,
        };
        let (name, fingerprint) = (name.clone(), dataset.fingerprint());
        Ok(Ok(Self { place, name, settings, dataset, fingerprint, categories: None }))
    }

    /// Whether it has a published dataset's name, but not its size.
    pub fn is_sample(&self) -> bool {
        let published = self.settings.dataset.and_then(KnownDataset::published_counts);
        let users = self.dataset.counts().users as f64;
        published.is_some_and(|counts| !FULL_SIZE.contains(&(users / counts.users as f64)))
    }

    /// Gives the dataset its categories. Returns their fingerprint, or why there are none.
    pub fn load_categories(
        &mut self,
        store: &DataStore,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Result<String, String>, Error> {
        if let Some(known) = &self.categories {
            return Ok(known.clone());
        }
        if let Some(path) = self.settings.items.as_ref().filter(|path| !path.exists()) {
            return Ok(Err(format!("data.items is {}, which is no file", path.display())));
        }
        let found = match store.categories(&self.settings, &self.dataset, progress) {
            Err(missing) if is_missing(&missing) => Err(missing.to_string()),
            loaded => {
                let categories = loaded?;
                let fingerprint = categories.fingerprint(self.dataset.items());
                self.dataset = self.dataset.clone().with_categories(categories);
                Ok(fingerprint)
            }
        };
        Ok(self.categories.insert(found).clone())
    }
}

fn is_missing(error: &Error) -> bool {
    use seqrec_data::files::FetchError::NeedsLogin;
    matches!(
        error,
        Error::MissingData { .. } | Error::Fetch(NeedsLogin { .. }) | Error::NoCategories(_)
    )
}
