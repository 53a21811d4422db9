//! Nests a trained `TlstsRec` in a module of one's own, fine-tunes that with Burn's `Learner`, and
//! saves the result as a model file again.
//!
//!     cargo run --release -- train demo --set train.epochs=1 --out runs/demo
//!     cargo run --release --example learner -- runs/demo/model.seqrec runs/tuned

use std::error::Error;
use std::path::Path;

use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataset::InMemDataset;
use burn::module::Module;
use burn::nn::{Linear, LinearConfig};
use burn::optim::AdamConfig;
use burn::tensor::{Tensor, TensorData};
use burn::train::metric::LossMetric;
use burn::train::{
    InferenceStep, Learner, RegressionOutput, SupervisedTraining, TrainOutput, TrainStep,
};
use seqrec::data::{Dataset, Filter, LeaveOneOut, Stage, demo_log};
use seqrec::models::{Model, TlstsRec};
use seqrec::{Recommender, Timestamp, TrainingBatch, burn, device_named};

/// Learns a second task beside the next item: how many days the user had been away.
#[derive(Module, Debug)]
struct WithAbsence {
    recommender: TlstsRec,
    absence: Linear,
}

impl WithAbsence {
    fn forward(&self, input: &TrainingBatch) -> RegressionOutput {
        let output = self.absence.forward(self.recommender.forward(&input.batch));
        let days =
            input.batch.gaps().into_iter().map(|gap| ((gap / Timestamp::DAY) as f32).ln_1p());
        let targets =
            Tensor::from_data(TensorData::new(days.collect(), output.dims()), &output.device());
        let error = (output.clone() - targets.clone()).square().mean();
        RegressionOutput::new(input.loss(&self.recommender) + error * 0.1, output, targets)
    }
}

impl TrainStep for WithAbsence {
    type Input = TrainingBatch;
    type Output = RegressionOutput;

    fn step(&self, input: TrainingBatch) -> TrainOutput<RegressionOutput> {
        let output = self.forward(&input);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}

impl InferenceStep for WithAbsence {
    type Input = TrainingBatch;
    type Output = RegressionOutput;

    fn step(&self, input: TrainingBatch) -> RegressionOutput {
        self.forward(&input)
    }
}

/// Each user's (item, time) events, but for the two that are held out.
fn histories(dataset: &Dataset) -> Vec<Vec<(String, Timestamp)>> {
    let named =
        |event: &seqrec::data::Event| (dataset.items().name(event.item).to_owned(), event.time);
    LeaveOneOut::new(dataset)
        .training()
        .iter()
        .map(|history| history.iter().map(named).collect())
        .collect()
}

/// Validation NDCG@10 of the model file, and of the one that is saved in `folder`.
fn fine_tune(model_file: &Path, folder: &Path) -> Result<[f64; 2], Box<dyn Error>> {
    let device = device_named("cpu")?;
    device.seed(0);
    let stored = Recommender::load(model_file, &device)?;
    let dataset = demo_log().into_dataset(&Filter::default())?;
    let mut training = histories(&dataset);
    let validation = training.split_off(training.len() * 9 / 10);
    let [training, validation] = [training, validation].map(|users| {
        DataLoaderBuilder::new(stored.batcher())
            .batch_size(64)
            .shuffle(0)
            .build(InMemDataset::new(users))
    });

    let recommender: TlstsRec = stored.module()?;
    let absence = LinearConfig::new(recommender.output_table().dims()[1], 1).init(&device);
    let learner =
        Learner::new(WithAbsence { recommender, absence }.train(), AdamConfig::new().init(), 3e-3);
    let result = SupervisedTraining::new(folder, training, validation)
        .metric_train_numeric(LossMetric::new())
        .metric_valid_numeric(LossMetric::new())
        .num_epochs(3)
        .launch(learner);

    stored.with_weights(&result.model.recommender)?.save(folder.join("model.seqrec"))?;
    let tuned = Recommender::load(folder.join("model.seqrec"), &device)?;
    let ndcg = |model: &Recommender| {
        model
            .evaluate(&dataset, Stage::Validation, model.eval_settings())
            .map(|result| result.figures.all.sampled.ndcg_10)
    };
    Ok([ndcg(&stored)?, ndcg(&tuned)?])
}

fn main() -> Result<(), Box<dyn Error>> {
    let [model_file, folder] = &std::env::args_os().skip(1).collect::<Vec<_>>()[..] else {
        return Err("give a tlstsrec model file of the demo, and a folder to write to".into());
    };
    let [before, after] = fine_tune(model_file.as_ref(), folder.as_ref())?;
    println!("NDCG@10 went from {before:.3} to {after:.3}");
    Ok(())
}

#[test]
fn fine_tuning_improves_the_saved_model() {
    let settings = "data.dataset = 'demo'\nmodel.dim = 16\ntrain.epochs = 1";
    let config = seqrec::Config::from_toml(settings).unwrap();
    let dataset = demo_log().into_dataset(&Filter::default()).unwrap();
    let experiment = seqrec::Experiment::new(&config, &dataset, &device_named("cpu").unwrap());
    let folder = tempfile::tempdir().unwrap();
    let stored = folder.path().join("start.seqrec");
    experiment.train(|_| {}).unwrap().0.save(&stored).unwrap();
    let [before, after] = fine_tune(&stored, folder.path()).unwrap();
    assert!(after > before + 0.05, "{before} to {after}");
}
