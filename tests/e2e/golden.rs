//! With the PyTorch reference's weights, outputs, loss and gradients are the reference's.
//! `benches/pytorch/golden.py` made the files.

use std::path::Path;

use seqrec::burn::module::Module;
use seqrec::burn::optim::GradientsParams;
use seqrec::burn::tensor::Tensor;
use seqrec::data::{Batch, Event, History, ItemId, KnownDataset, Timestamp, TrainingStats};
use seqrec::models::archive::read_safetensors;
use seqrec::models::{Model, ModelConfig, ModelSettings, Weights, parameters};
use seqrec::train::{Loss, Targets};
use seqrec::{Config, Device, Overrides};
use serde::Deserialize;

#[derive(Deserialize)]
struct Inputs {
    items: usize,
    dim: usize,
    max_len: usize,
    bins: usize,
    /// How many of each history's first events are pseudo events.
    pseudo: Vec<usize>,
    histories: Vec<Vec<(u32, i64)>>,
    targets: Vec<u32>,
    negatives: Vec<u32>,
}

fn file(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name)).unwrap()
}

fn assert_close(actual: Tensor<2>, expected: &mut Weights, name: &str) {
    let expected = expected.take(name, &actual.dims()).unwrap();
    // Most gradients are far below 1, where an absolute 1e-4 would let much through.
    let tolerance = 1e-4
        * expected.iter().fold(0.0f32, |largest, value| largest.max(value.abs())).clamp(0.01, 1.0);
    for (actual, expected) in actual.into_data().iter::<f32>().zip(expected) {
        assert!((actual - expected).abs() <= tolerance, "{name}: {actual} against {expected}");
    }
}

fn check(model: &str, extra: impl Fn(&Inputs) -> String) {
    let inputs: Inputs = serde_json::from_slice(&file("batch.json")).unwrap();
    let mut golden = read_safetensors(&file(&format!("{model}.safetensors"))).unwrap();
    let event = |&(item, second): &(u32, i64)| Event {
        item: ItemId(item),
        time: Timestamp::from_seconds(second).unwrap(),
    };
    let logs: Vec<Vec<Event>> =
        inputs.histories.iter().map(|events| events.iter().map(event).collect()).collect();
    // Without their last `held_out` events.
    let histories = |held_out: usize| -> Vec<History> {
        let split = logs
            .iter()
            .zip(&inputs.pseudo)
            .map(|(events, &pseudo)| events[..events.len() - held_out].split_at(pseudo));
        split
            .map(|(pseudo, events)| History { pseudo: pseudo.to_vec(), ..History::new(events) })
            .collect()
    };

    let size = format!(
        "[model]\ndim = {}\nmax_len = {}\ndropout = 0\n{}",
        inputs.dim,
        inputs.max_len,
        extra(&inputs)
    );
    let config = Config::new(KnownDataset::Demo, ModelSettings::named(model).unwrap());
    let settings = config.with(&Overrides::from_toml(&size).unwrap()).unwrap().model;
    let config =
        ModelConfig { settings, stats: TrainingStats::fit(&histories(0), inputs.items), seed: 0 };
    let model = golden
        .take_group("weight")
        .load_into(config.init(&Device::flex()).unwrap())
        .unwrap()
        .train();

    let mut asked = histories(1);
    asked.iter_mut().zip(&logs).for_each(|(history, log)| {
        history.request_time = log.last().map(|target| target.time);
    });
    let batch = Batch::of(&asked, inputs.max_len);
    let pairs = inputs.targets.iter().zip(&inputs.negatives);
    let items: Vec<_> =
        pairs.flat_map(|(&target, &negative)| [target, negative].map(ItemId)).collect();
    let targets = Targets { weights: vec![1.0 / batch.items.len() as f32; items.len()], items };
    assert_close(model.forward(&batch), &mut golden, "output");
    let loss = Loss::Bce.of(&model, &batch, &targets);
    let gradients = GradientsParams::from_grads(loss.backward(), &model);
    assert_close(loss, &mut golden, "loss");
    for parameter in parameters(&model) {
        assert_close(
            gradients.get(parameter.id).unwrap(),
            &mut golden,
            &format!("gradient/{}", parameter.name),
        );
    }
    assert_eq!(golden.0.keys().next(), None, "the reference has a parameter that we lack");
}

#[test]
fn sasrec() {
    check("sasrec", |_| "heads = 2".to_owned());
}

#[test]
fn tisasrec() {
    check("tisasrec", |_| String::new());
}

#[test]
fn setsrec() {
    check("setsrec", |_| String::new());
}

#[test]
fn tlstsrec() {
    check("tlstsrec", |inputs| format!("bins = {}", inputs.bins));
}

#[test]
fn tempo() {
    check("tempo", |_| "block_dropout = 0\ntemperature = 0.5\nrequest_time = true".to_owned());
}

#[test]
fn hstu() {
    check("hstu", |_| "heads = 2\ntemperature = 0.5\nrequest_time = true".to_owned());
}
