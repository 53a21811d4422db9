//! Checking that a device gives the CPU's results.

use burn::tensor::Device;
use seqrec_data::{Batch, Dataset, History, LeaveOneOut, Stage};
use seqrec_kernels::to_host;
use seqrec_models::{AnyModel, Architecture, Model, Weights};
use seqrec_train::{Checkpoint, Ending, Examples, Outcome, Supervisor, TrainError, Trainer};
use serde::Serialize;

use crate::model_file::Description;
use crate::{Config, Error, Recommender, device_named};

/// How far a device is from the CPU. Outputs, gradients and scores are compared with the largest
/// of their kind; a NaN counts as infinitely far.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Parity {
    /// The model's name.
    pub model: &'static str,
    /// The queries of a model that was trained on the CPU.
    pub outputs: f64,
    /// The first step's gradient, with dropout, in the parameter where it differs most.
    pub gradients: f64,
    /// The first epoch's mean loss.
    pub loss: f64,
    /// The CPU-trained model's NDCG@10, sampled or full.
    pub ndcg: f64,
    /// The scores of its top ten.
    pub scores: f64,
    /// The loss of the last epoch over that of the first, on the device. `None` for no training.
    pub loss_ratio: Option<f64>,
}

impl Parity {
    /// The largest difference that passes.
    pub const LIMIT: f64 = 1e-3;

    /// Whether every difference is within [`Self::LIMIT`], and the loss fell.
    pub fn passes(&self) -> bool {
        let Self { outputs, gradients, loss, ndcg, scores, .. } = *self;
        [outputs, gradients, loss, ndcg, scores].iter().all(|&each| each <= Self::LIMIT)
            && self.loss_ratio.is_none_or(|ratio| ratio < 1.0)
    }
}

/// Trains `config`'s model on the CPU and on `device` with its `helpers`, and compares the two.
///
/// The config needs two epochs or more. SeTsRec gets no pseudo events, and there is no L2 term.
pub fn check_parity(
    config: &Config,
    dataset: &Dataset,
    device: &Device,
    helpers: &[Device],
) -> Result<Parity, Error> {
    let (cpu, mut config) = (device_named("cpu")?, config.clone());
    config.train.l2 = 0.0;
    config.check()?;
    let histories = LeaveOneOut::new(dataset).training();
    let description =
        Description::new(&config, dataset, (dataset.items(), dataset.users()), &histories);
    let run = Run { config: &config, description: &description, histories: &histories };

    let (mut model, mut gradients, mut loss, mut loss_ratio) =
        (description.model.init(&cpu)?, 0.0, 0.0, None);
    if config.model.is_trained() {
        gradients = gradient_distance(&run.gradients(device, helpers)?, &run.gradients(&cpu, &[])?);
        let (actual, expected) = (run.fit(device, helpers, &mut ())?, run.fit(&cpu, &[], &mut ())?);
        let first = actual.history[0].loss;
        loss = distance(&[first as f32], &[expected.history[0].loss as f32], 0.0);
        loss_ratio = actual.history.last().map(|last| last.loss / first);
        model = expected.model;
    }

    let moved = Weights::of(&model)?.load_into(description.model.init(device)?);
    let results = |model: &AnyModel| {
        let some = &histories[..histories.len().min(100)];
        let outputs = to_host(model.forward(&Batch::of(some, model.max_len())))?;
        let recommender = Recommender::new(description.clone(), model, None);
        let figures = recommender.evaluate(dataset, Stage::Test, &config.eval)?.figures.all;
        let top = recommender.scorer.top_k(some, 10, |user| some[user].seen())?;
        let scores = top.iter().flatten().map(|scored| scored.score).collect();
        let ndcg = [figures.sampled.ndcg_10, figures.full.ndcg_10].map(|ndcg| ndcg as f32);
        Ok::<_, Error>([outputs, ndcg.into(), scores])
    };
    let (actual, expected) = (results(&moved.map_err(TrainError::from)?)?, results(&model)?);
    // NDCG's differences are absolute.
    let [outputs, ndcg, scores] =
        [(0, 0.0), (1, 1.0), (2, 0.0)].map(|(n, floor)| distance(&actual[n], &expected[n], floor));
    Ok(Parity { model: config.model.name(), outputs, gradients, loss, ndcg, scores, loss_ratio })
}

struct Run<'a> {
    config: &'a Config,
    description: &'a Description,
    histories: &'a [History<'a>],
}

impl Run<'_> {
    fn fit(
        &self,
        device: &Device,
        helpers: &[Device],
        supervisor: &mut impl Supervisor<AnyModel>,
    ) -> Result<Outcome<AnyModel>, Error> {
        let (model, examples) = (&self.description.model, Examples::new(self.histories.to_vec()));
        let trainer =
            Trainer::new(&model.init(device)?, examples, &model.stats, &self.config.train);
        Ok(trainer?.with_helpers(helpers).fit(supervisor)?)
    }

    /// A fixed multiple of the first step's gradients, as the optimizer received them.
    fn gradients(&self, device: &Device, helpers: &[Device]) -> Result<Weights, Error> {
        struct FirstStep(Weights);

        impl<M> Supervisor<M> for FirstStep {
            fn keep_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<(), TrainError> {
                self.0 = checkpoint.mean_gradients();
                Ok(())
            }

            fn should_stop(&mut self) -> Option<Ending> {
                Some(Ending::Interrupted)
            }
        }

        let mut first_step = FirstStep(Weights::default());
        self.fit(device, helpers, &mut first_step)?;
        Ok(first_step.0)
    }
}

fn largest<'a>(values: impl IntoIterator<Item = &'a f32>) -> f32 {
    values.into_iter().fold(0.0, |largest, value| largest.max(value.abs()))
}

/// The largest difference, over the largest expected value or `floor`.
fn distance(actual: &[f32], expected: &[f32], floor: f32) -> f64 {
    let differences: Vec<f32> = actual.iter().zip(expected).map(|(a, e)| a - e).collect();
    if actual.len() != expected.len() || differences.iter().any(|each| each.is_nan()) {
        return f64::INFINITY;
    }
    f64::from(largest(&differences) / largest(expected).max(floor).max(f32::MIN_POSITIVE))
}

fn gradient_distance(actual: &Weights, expected: &Weights) -> f64 {
    // Some gradients, such as that of a key's bias, are zero but for rounding.
    let floor = 1e-3 * largest(expected.0.values().flat_map(|array| &array.values));
    let pairs = actual.0.values().zip(expected.0.values());
    pairs.map(|(a, e)| distance(&a.values, &e.values, floor)).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::distance;

    #[test]
    fn a_wrong_missing_or_nan_value_is_far() {
        assert_eq!(distance(&[1.0, -3.0], &[1.0, -4.0], 0.0), 0.25);
        assert_eq!(distance(&[1.0], &[1.0, -4.0], 0.0), f64::INFINITY);
        assert_eq!(distance(&[1.0, f32::NAN], &[1.0, -4.0], 0.0), f64::INFINITY);
    }
}
