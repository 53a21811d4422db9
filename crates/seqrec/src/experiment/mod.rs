//! A whole run: split, train, evaluate, and fill a run folder.

mod config;
mod data_settings;
mod defaults;
mod fit;
pub(crate) mod folder;
mod keeper;
mod overrides;
mod progress;
pub(crate) mod ranks;
mod report;
mod resume;
mod reverse;
mod store;
mod tempo_rules;
mod warm_start;

use std::borrow::Cow;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use burn::tensor::Device;
use seqrec_data::{Dataset, Parts, Split, Stage};
use seqrec_models::Architecture;

pub use config::{Config, ConfigError, RunSettings};
pub use data_settings::DataSettings;
pub use folder::RunFolder;
pub use overrides::{Overrides, as_typed};
pub use progress::{Phase, Progress};
pub use report::Report;
pub use resume::{latest_run, resumed_config};
pub use store::DataStore;

use self::fit::{Fitted, Task};
use crate::{Error, Recommender};

/// With fewer validation targets, the choice of epoch would be chance.
const FEWEST_TO_CHOOSE_BY: usize = 20;

/// Trains and measures the model that a config describes.
#[derive(Clone, Debug)]
pub struct Experiment<'a> {
    config: &'a Config,
    dataset: &'a Dataset,
    device: Device,
    helpers: &'a [Device],
    earlier: Option<&'a Recommender>,
    started: Instant,
    test: bool,
    max_time: Option<Duration>,
    interrupt: Option<&'a AtomicBool>,
}

impl<'a> Experiment<'a> {
    /// An experiment on `dataset`, which the config's `[data]` table is taken to describe.
    pub fn new(config: &'a Config, dataset: &'a Dataset, device: &Device) -> Self {
        let (device, started) = (device.clone(), Instant::now());
        let (earlier, max_time, interrupt) = (None, None, None);
        Self {
            config,
            dataset,
            device,
            helpers: &[],
            earlier,
            started,
            test: true,
            max_time,
            interrupt,
        }
    }

    /// Gives each of these devices a share of every training batch too.
    pub fn with_helpers(self, helpers: &'a [Device]) -> Self {
        Self { helpers, ..self }
    }

    /// Continues from this model, in the place of any `run.from`. [`Config::continuing`] gives
    /// settings that fit it.
    pub fn starting_from(self, earlier: &'a Recommender) -> Self {
        Self { earlier: Some(earlier), ..self }
    }

    /// Sets whether the test events are read.
    pub fn with_test(self, test: bool) -> Self {
        Self { test, ..self }
    }

    /// Counts time from an earlier moment, such as the program's start.
    pub fn started_at(self, started: Instant) -> Self {
        Self { started, ..self }
    }

    /// Ends training this long after the start. Half of that is kept for any refit, and the final
    /// evaluation comes on top.
    pub fn with_max_time(self, max_time: Option<Duration>) -> Self {
        Self { max_time, ..self }
    }

    /// Stops at the next step once `flag` is set, leaving a checkpoint.
    pub fn with_interrupt(self, flag: &'a AtomicBool) -> Self {
        Self { interrupt: Some(flag), ..self }
    }

    /// Runs in memory, and writes nothing.
    pub fn train(
        &self,
        mut progress: impl FnMut(Progress),
    ) -> Result<(Recommender, Report), Error> {
        self.execute(None, &mut progress)?.ok_or(Error::Interrupted)
    }

    /// Runs in `folder`, from its checkpoint if it has one. Returns `None` if interrupted.
    pub fn run(
        &self,
        folder: &RunFolder,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Option<(Recommender, Report)>, Error> {
        self.execute(Some(folder), progress)
    }

    fn execute(
        &self,
        folder: Option<&RunFolder>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Option<(Recommender, Report)>, Error> {
        let config = self.config;
        config.check()?;
        if config.model.reads_categories() && self.dataset.categories().is_none() {
            return Err(Error::NoCategories("the dataset has none".to_owned()));
        }
        let earlier = match (self.earlier, &config.run.from) {
            (None, Some(path)) => Some(Cow::Owned(Recommender::load(path, &self.device)?)),
            (given, _) => given.map(Cow::Borrowed),
        };
        let earlier = earlier.as_deref();
        earlier.iter().try_for_each(|earlier| config.check_continues(earlier))?;

        let split = config.split(self.dataset)?;
        let trained_until =
            earlier.and_then(|earlier| earlier.exposure_to(self.dataset).until(split));
        let mut parts = self.parts(split, earlier).with_trained_until(trained_until);
        let (mut validation, mut coverage) = parts.cases(Stage::Validation);
        if validation.len() < coverage.users_with_trained_target.min(FEWEST_TO_CHOOSE_BY) {
            progress(Progress::Note(
                "too few validation events are later than those that the earlier model was trained \
                 on, so the older ones count too, and the validation figures may be too high",
            ));
            parts = parts.with_trained_until(None);
            (validation, coverage) = parts.cases(Stage::Validation);
        }
        if validation.is_empty() {
            return Err(Error::NobodyToEvaluate(coverage));
        }

        let max_time = self.max_time.map(|time| if config.run.refit { time / 2 } else { time });
        let task = Task { parts: &parts, validation, earlier, folder };
        let Some(fitted) = Self { max_time, ..self.clone() }.fit(task, progress)? else {
            return Ok(None);
        };
        let served = match config.run.refit {
            true => self.refit(&fitted, earlier, folder, progress)?,
            false => Some(fitted.recommender.clone()),
        };
        let Some(served) = served else { return Ok(None) };

        progress(Progress::Evaluating);
        let report = self.report(&fitted, parts, folder, progress)?;
        let json = serde_json::to_string_pretty(&report).expect("a report is plain data") + "\n";
        folder.iter().try_for_each(|folder| folder.write(folder::METRICS, &json))?;
        Ok(Some((served, report)))
    }

    fn parts(&self, split: Split, earlier: Option<&Recommender>) -> Parts<'a> {
        let parts = Parts::new(self.dataset, split);
        let parts = match earlier {
            Some(earlier) => {
                Parts::with_catalogue(self.dataset, split, &earlier.items().union(parts.items()))
            }
            None => parts,
        };
        let known = earlier.and_then(|earlier| earlier.description.users.as_ref());
        let users = known.map(|known| known.union(self.dataset.users()));
        let Config { model, run, train, .. } = self.config;
        users
            .into_iter()
            .fold(parts, Parts::with_users)
            .with_gaps(run.gaps, train.seed)
            .with_request_times(model.reads_request_time())
    }

    /// The fingerprint of the items' categories, if the model reads them.
    fn categories(&self, parts: &Parts) -> Option<String> {
        let known = self.dataset.categories().filter(|_| self.config.model.reads_categories());
        known.map(|known| known.fingerprint(parts.items()))
    }

    /// Trains again from the same start, on every event. Returns `None` if interrupted.
    fn refit(
        &self,
        validated: &Fitted,
        earlier: Option<&Recommender>,
        folder: Option<&RunFolder>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Option<Recommender>, Error> {
        let mut config = self.config.clone();
        config.train.epochs = validated.outcome.best.map_or(1, |best| best.epoch);
        let experiment = Experiment { config: &config, max_time: None, ..self.clone() };
        let task = Task {
            parts: &self.parts(Split::Nothing, earlier),
            validation: Vec::new(),
            earlier,
            folder: None,
        };
        let Some(Fitted { mut recommender, .. }) = experiment.fit(task, progress)? else {
            return Ok(None);
        };
        // The run's own config is what reruns it, and what a later run continues with.
        recommender.description.config = self.config.to_toml();
        if let Some(folder) = folder {
            validated.recommender.save(folder.path().join(folder::VALIDATED_MODEL))?;
            recommender.save(folder.model_path())?;
        }
        Ok(Some(recommender))
    }
}
