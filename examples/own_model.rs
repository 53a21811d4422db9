//! A new model, outside the crates, through their trainer and evaluator.
//!
//!     cargo run --release --example own_model

use std::error::Error;

use burn::module::{Module, Param, ParamId};
use burn::tensor::Tensor;
use seqrec::data::{Batch, Filter, LeaveOneOut, Stage, TrainingStats, demo_log};
use seqrec::eval::{EvalSettings, Scorer, evaluate};
use seqrec::kernels::lookup;
use seqrec::models::{Initializer, Model};
use seqrec::train::{Examples, TrainSettings, Trainer};
use seqrec::{burn, device_named};

/// A factorised Markov chain: the query is a vector of the latest item alone.
#[derive(Module, Debug)]
struct LastItem {
    from: Param<Tensor<2>>,
    to: Param<Tensor<2>>,
}

impl Model for LastItem {
    fn forward(&self, batch: &Batch) -> Tensor<2> {
        lookup(self.from.val(), batch.items.iter().map(|item| item.0).collect(), 1.0)
    }

    fn output_table(&self) -> Tensor<2> {
        self.to.val()
    }

    /// Every event of a window is trained on, so this matters even here.
    fn max_len(&self) -> usize {
        20
    }

    fn item_parameters(&self) -> Vec<ParamId> {
        vec![self.from.id, self.to.id]
    }
}

/// Validation NDCG@10 over the whole catalogue, before and after training.
fn train_and_measure() -> Result<[f64; 2], Box<dyn Error>> {
    let dataset = demo_log().into_dataset(&Filter::default())?;
    let split = LeaveOneOut::new(&dataset);
    let (histories, cases) = (split.training(), split.cases(Stage::Validation));
    let stats = TrainingStats::fit(&histories, dataset.items().len());

    let mut init = Initializer::new(0, &device_named("cpu")?);
    let [from, to] = [(); 2].map(|()| init.normal([stats.items(), 32], 0.1));
    let untrained = LastItem { from, to };
    let settings = TrainSettings { epochs: 10, learning_rate: 0.01, ..Default::default() };
    let trainer = Trainer::new(&untrained, Examples::new(histories), &stats, &settings)?;
    let trained = trainer.fit(&mut ())?.model;

    let ndcg = |model| {
        evaluate(&Scorer::new(model, None), &cases, Stage::Validation, &EvalSettings::default())
            .map(|figures| figures.all.full.ndcg_10)
    };
    Ok([ndcg(&untrained)?, ndcg(&trained)?])
}

fn main() -> Result<(), Box<dyn Error>> {
    let [before, after] = train_and_measure()?;
    println!("NDCG@10 went from {before:.3} to {after:.3}");
    Ok(())
}

#[test]
fn it_learns() {
    let [before, after] = train_and_measure().unwrap();
    assert!(after > before + 0.05, "{before} to {after}");
}
