//! Training steps: our trainer's, and those of Burn's `Learner` with Burn's Adam.

use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;
use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataset::InMemDataset;
use burn::module::Module;
use burn::optim::AdamConfig;
use burn::train::{InferenceStep, Learner, SupervisedTraining, TrainOutput, TrainStep};
use seqrec::data::{Dataset, Event, LeaveOneOut, TrainingStats};
use seqrec::models::AnyModel;
use seqrec::train::{Examples, TrainSettings, Trainer};
use seqrec::{Config, Recommender, TrainingBatch, burn};
use serde_json::{Value, json};

/// When each of the `Learner`'s steps began.
static STARTS: Mutex<Vec<Instant>> = Mutex::new(Vec::new());

#[derive(Module, Debug)]
struct Embedded {
    model: AnyModel,
}

impl TrainStep for Embedded {
    type Input = TrainingBatch;
    type Output = ();

    fn step(&self, input: TrainingBatch) -> TrainOutput<()> {
        STARTS.lock().expect("no step panics").push(Instant::now());
        TrainOutput::new(self, input.loss(&self.model).backward(), ())
    }
}

impl InferenceStep for Embedded {
    type Input = TrainingBatch;
    type Output = ();

    fn step(&self, _: TrainingBatch) {}
}

pub fn time(recommender: &Recommender, config: &Config, dataset: &Dataset) -> Result<Value> {
    let (model, histories) = (recommender.model(), LeaveOneOut::new(dataset).training());
    let stats = TrainingStats::fit(&histories, dataset.items().len());
    let settings = TrainSettings { epochs: 2, ..config.train.clone() };
    let trainer = Trainer::new(model, Examples::new(histories.clone()), &stats, &settings)?;
    let steps = histories.len() as f64 / settings.batch_size as f64;
    let trainer_ms = 1e3 * trainer.fit(&mut ())?.history[1].seconds / steps;

    let named = |event: &Event| (dataset.items().name(event.item).to_owned(), event.time);
    let users: Vec<Vec<_>> =
        histories.iter().map(|history| history.iter().map(named).collect()).collect();
    // One worker makes the batches, while the other thread trains.
    let [validation, training] = [users[..1].to_vec(), users].map(|users| {
        let loader = DataLoaderBuilder::new(recommender.batcher()).batch_size(settings.batch_size);
        loader.num_workers(1).build(InMemDataset::new(users))
    });
    let embedded = Embedded { model: model.clone() }.train();
    let folder = tempfile::tempdir()?;
    SupervisedTraining::new(folder.path(), training, validation)
        .num_epochs(1)
        .launch(Learner::new(embedded, AdamConfig::new().init(), settings.learning_rate));
    let starts = &STARTS.lock().expect("no step panics")[2..];
    let learner = (starts[starts.len() - 1] - starts[0]) / (starts.len() as u32 - 1);
    Ok(json!({ "trainer": trainer_ms, "learner": 1e3 * learner.as_secs_f64() }))
}
