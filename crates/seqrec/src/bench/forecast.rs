//! What a run will cost, from a few of its steps.

use std::time::{Duration, Instant};

use burn::module::Module;
use burn::tensor::Device;
use seqrec_data::{Dataset, Parts, Stage};
use seqrec_eval::validation_score;
use seqrec_models::{Architecture, ModelSettings};

use super::training::{Stopwatch, endless_trainer};
use crate::model_file::Description;
use crate::{Config, Error};

const TIMED: Duration = Duration::from_millis(100);
const TIMED_USERS: usize = 64;
/// The weights with their moments, the best ones, and the copies that validation and a checkpoint make.
const BYTES_PER_WEIGHT: u64 = 40;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Forecast {
    /// If it goes on to its epoch cap, on the threads of the current pool.
    pub seconds: f64,
    pub bytes: u64,
}

impl Forecast {
    pub fn of(config: &Config, dataset: &Dataset, device: &Device) -> Result<Self, Error> {
        if !config.model.is_trained() {
            return Ok(Self::default());
        }
        let parts = Parts::new(dataset, config.split(dataset)?);
        let histories = parts.training();
        let description =
            Description::new(config, dataset, (parts.items(), parts.users()), &histories);
        let model = description.model.init(device)?;

        let (cases, scorer) = (parts.cases(Stage::Validation).0, description.scorer(&model));
        let some = &cases[..cases.len().min(TIMED_USERS)];
        let validate = || validation_score(&scorer, some, &config.eval);
        // The first call also lays out the table, which a real validation does once for all users.
        validate()?;
        let started = Instant::now();
        validate()?;
        let validation = started.elapsed().as_secs_f64() * cases.len().div_ceil(TIMED_USERS) as f64;

        let mut stopwatch = Stopwatch::start(std::slice::from_ref(device), Some(TIMED));
        endless_trainer(&model, histories, &description, &config.train)?.fit(&mut stopwatch)?;
        let Stopwatch { timed, steps, steps_per_epoch, .. } = stopwatch;
        let epoch = timed.as_secs_f64() * steps_per_epoch as f64 / steps as f64;
        let reverse_epochs = match &config.model {
            ModelSettings::SeTsRec(model) if model.pseudo_items > 0 => model.reverse_epochs,
            _ => 0,
        };
        let (epochs, every) = (config.train.epochs as f64, config.train.validate_every as f64);
        Ok(Self {
            seconds: epoch * (epochs + reverse_epochs as f64) + validation * (epochs / every + 3.0),
            bytes: BYTES_PER_WEIGHT * model.num_params() as u64,
        })
    }
}
