//! What holds for every model and every ablation.

use burn::module::Module;
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Device, Tensor};
use rand::RngExt;
use seqrec_data::{
    Batch, Event, History, ItemCategories, ItemId, NoiseKey, Purpose, Timestamp, TrainingStats,
    random,
};
use seqrec_kernels::{add, binary_cross_entropy, lookup, on_tape, pair_scores, to_host};
use seqrec_models::*;
use serde_json::{Value, json};

const ITEMS: u32 = 40;

fn history(seed: u64, length: usize) -> Vec<Event> {
    let mut rng = random(seed, Purpose::Demo, [0, 0]);
    let mut second = 1_700_000_000;
    let event = |_| {
        second += [0, 1, 40, 3_000, 200_000][rng.random_range(0..5u32) as usize];
        Event {
            item: ItemId(rng.random_range(0..ITEMS)),
            time: Timestamp::from_seconds(second).unwrap(),
        }
    };
    (0..length).map(event).collect()
}

fn build(
    name: &str,
    changes: &Value,
    training: &[Event],
    device: &Device,
) -> (ModelSettings, AnyModel) {
    let mut settings = serde_json::to_value(ModelSettings::named(name).unwrap()).unwrap();
    for (key, value) in changes.as_object().unwrap() {
        assert!(settings.get(key).is_some(), "{name} has no {key}");
        settings[key] = value.clone();
    }
    let settings: ModelSettings = serde_json::from_value(settings).unwrap();
    // An item has up to three categories.
    let items = serde_json::from_value(json!(Vec::from_iter((0..ITEMS).map(|n| n.to_string()))));
    let pairs =
        (0..ITEMS).flat_map(|n| (0..n % 4).map(move |m| (n.to_string(), (n % 5 + m).to_string())));
    let categories = Some(ItemCategories::new(&pairs.collect(), &items.unwrap()));
    let stats = TrainingStats {
        categories,
        ..TrainingStats::fit(&[History::new(training)], ITEMS as usize)
    };
    (settings.clone(), ModelConfig { settings, stats, seed: 3 }.init(device).unwrap())
}

/// Tempo's time tables start at zero, where no mistake with times would show.
fn without_zeros(model: AnyModel) -> AnyModel {
    let (mut weights, mut rng) = (Weights::of(&model).unwrap(), random(1, Purpose::Demo, [1, 0]));
    for value in weights.0.values_mut().flat_map(|array| &mut array.values).filter(|x| **x == 0.0) {
        *value = rng.random_range(-0.05..0.05);
    }
    weights.load_into(model).unwrap()
}

/// Every model that reads a window, and every ablation.
fn variants(training: &[Event], device: &Device) -> Vec<(ModelSettings, AnyModel)> {
    let variants = [
        ("tempo", json!({"max_len": 50})),
        ("tempo", json!({"max_len": 50, "blocks": 0})),
        ("tempo", json!({"max_len": 50, "time": false})),
        ("tempo", json!({"max_len": 50, "request_time": true})),
        ("tempo", json!({"max_len": 50, "recent_mean": false})),
        ("tempo", json!({"max_len": 50, "tied": true})),
        ("hstu", json!({})),
        ("hstu", json!({"heads": 2})),
        ("hstu", json!({"request_time": true})),
        ("sasrec", json!({})),
        ("fdsa", json!({})),
        ("gru4rec", json!({})),
        ("gru4rec-plus", json!({})),
        ("caser", json!({})),
        ("tisasrec", json!({})),
        ("tisasrec", json!({"heads": 2})),
        ("setsrec", json!({})),
        ("setsrec", json!({"time_aware": false, "blocks": 1})),
        ("tat4srec", json!({})),
        ("tlstsrec", json!({})),
        ("tlstsrec", json!({"window": "printed"})),
        ("tlstsrec", json!({"window": "none"})),
        ("tlstsrec", json!({"streams": "long"})),
        ("tlstsrec", json!({"streams": "short"})),
        ("tlstsrec", json!({"streams": "none"})),
        ("tlstsrec", json!({"printed_residual": true})),
    ];
    let small = variants.map(|(name, mut changes)| {
        // Caser's query is two vectors wide.
        changes["dim"] = if name == "caser" { 10 } else { 20 }.into();
        let (settings, model) = build(name, &changes, training, device);
        (settings, without_zeros(model))
    });
    small.into()
}

fn all() -> Vec<(ModelSettings, AnyModel)> {
    variants(&history(0, 200), &Device::flex())
}

fn outputs(model: &AnyModel, histories: &[&[Event]]) -> Vec<f32> {
    let histories: Vec<_> = histories.iter().map(|events| History::new(events)).collect();
    to_host(model.forward(&Batch::of(&histories, model.max_len()))).unwrap()
}

fn retimed(events: &[Event], time: impl Fn(usize, i64) -> i64) -> Vec<Event> {
    let retime = |(n, event): (usize, &Event)| Event {
        time: Timestamp::from_micros(time(n, event.time.micros())),
        ..*event
    };
    events.iter().enumerate().map(retime).collect()
}

#[test]
fn later_events_leave_earlier_outputs_alone() {
    let events = history(1, 30);
    for (settings, model) in all() {
        for kept in [1, 9, 13, 29] {
            // The next event's time is the request's, and no later one may count.
            let known = kept + usize::from(settings.reads_request_time());
            let mut changed = retimed(&events, |n, time| {
                if n < known { time } else { time + 7 * (n * n) as i64 * Timestamp::SECOND }
            });
            changed[kept..].iter_mut().for_each(|event| event.item.0 = (event.item.0 + 1) % ITEMS);
            let (before, after) = (outputs(&model, &[&events]), outputs(&model, &[&changed]));
            assert_eq!(before[..kept * 20], after[..kept * 20], "{settings:?}");
            assert_ne!(before[kept * 20..], after[kept * 20..], "{settings:?}");
        }
    }
}

#[test]
fn only_a_model_that_says_so_reads_the_request_time() {
    let events = history(1, 30);
    for (settings, model) in all() {
        let asked = |events: &[Event], request_time| {
            let batch = Batch::of(&[History { request_time, ..History::new(events) }], 50);
            to_host(model.last_queries(&batch)).unwrap()
        };
        let after =
            |days| Some(Timestamp::from_micros(events[29].time.micros() + days * Timestamp::DAY));
        let differs = asked(&events, after(0)) != asked(&events, after(3));
        assert_eq!(differs, settings.reads_request_time(), "{settings:?}");
        assert_eq!(asked(&events, after(-3)), asked(&events, None), "{settings:?}");
        // No training history is this long, and an untrained bucket is never read.
        assert_eq!(asked(&events, after(400)), asked(&events, after(9000)), "{settings:?}");
        // Training asks at the next event's time, just as a request does.
        let mut window = Batch::default();
        window.push(&History::new(&events), 0..21);
        let trained = &to_host(model.forward(&window)).unwrap()[20 * 20..];
        assert_eq!(asked(&events[..21], Some(events[21].time)), trained, "{settings:?}");
    }
}

#[test]
fn adding_a_billion_seconds_changes_nothing_and_other_gaps_do() {
    let events = history(1, 30);
    let shifted = retimed(&events, |_, time| time + 1_000_000_000 * Timestamp::SECOND);
    let daily = retimed(&events, |n, _| n as i64 * Timestamp::DAY);
    for (settings, model) in all() {
        let original = outputs(&model, &[&events]);
        assert_eq!(original, outputs(&model, &[&shifted]), "{settings:?}");
        assert_eq!(original != outputs(&model, &[&daily]), settings.reads_time(), "{settings:?}");
    }
}

#[test]
fn daily_equal_single_and_extreme_times_give_finite_outputs() {
    let events = history(1, 12);
    let logs = [
        retimed(&events, |n, _| n as i64 * Timestamp::DAY),
        retimed(&events, |_, _| 5),
        retimed(&events, |n, _| if n < 6 { i64::MIN + n as i64 } else { i64::MAX }),
        events[..1].to_vec(),
    ];
    for training in &logs {
        for (settings, model) in variants(training, &Device::flex()) {
            let outputs = outputs(&model, &logs.each_ref().map(Vec::as_slice));
            assert!(outputs.iter().all(|value| value.is_finite()), "{settings:?}");
        }
    }
}

#[test]
fn a_history_gives_the_same_outputs_alone_and_among_others() {
    let [before, own, after] =
        [(1, 70), (2, 11), (3, 1)].map(|(seed, length)| history(seed, length));
    for (settings, model) in all() {
        let among = outputs(&model, &[&before, &own, &after]);
        assert_eq!(outputs(&model, &[&own]), among[50 * 20..61 * 20], "{settings:?}");
    }
}

#[test]
fn last_queries_are_the_last_outputs_bit_for_bit() {
    let histories = [(1, 70), (2, 11), (3, 1), (4, 33)].map(|(seed, length)| history(seed, length));
    for (settings, model) in all() {
        for events in [&histories[..], &histories[2..3]] {
            let batch = Batch::of(
                &events.iter().map(|events| History::new(events)).collect::<Vec<_>>(),
                50,
            );
            let whole = to_host(model.forward(&batch)).unwrap();
            let last = batch
                .windows()
                .flat_map(|events| whole[20 * (events.end - 1)..20 * events.end].to_vec());
            assert!(last.eq(to_host(model.last_queries(&batch)).unwrap()), "{settings:?}");
        }
    }
}

#[test]
fn a_tape_gives_each_model_the_gradients_of_burns_autodiff() {
    let histories = [(1, 70), (2, 11)].map(|(seed, length)| history(seed, length));
    let mut batch = Batch::of(&histories.each_ref().map(|events| History::new(events)), 50);
    batch.noise = Some(NoiseKey { key: 5, first_event: 0 });
    let rows = Vec::from_iter((0..61 * 4).map(|n| n % ITEMS));
    let loss = |model: &AnyModel| {
        let scores = pair_scores(model.forward(&batch), model.output_table(), rows.clone());
        let bias = model.output_bias().map(|bias| lookup(bias, rows.clone(), 1.0).reshape([61, 4]));
        let scores = bias.into_iter().fold(scores, add);
        binary_cross_entropy(scores, vec![0.01; 61 * 4])
    };
    for (settings, model) in all() {
        assert!(model.is_fused());
        let leaves: Vec<_> = parameters(&model).into_iter().map(|each| each.value).collect();
        let (_, found) = on_tape(&leaves, || loss(&model)).unwrap();

        let tracked = model.train();
        let gradients = GradientsParams::from_grads(loss(&tracked).backward(), &tracked);
        for (Parameter { name, id, .. }, found) in parameters(&tracked).into_iter().zip(found) {
            let expected = to_host(gradients.get::<2>(id).unwrap()).unwrap();
            let close = found.unwrap().iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
            assert!(close, "{name} of {settings:?}");
        }
    }
}

#[test]
fn every_switch_changes_the_model() {
    let outputs: Vec<_> =
        all().iter().map(|(_, model)| outputs(model, &[&history(1, 30)])).collect();
    for (n, output) in outputs.iter().enumerate() {
        assert!(!outputs[..n].contains(output), "variant {n} repeats an earlier one");
    }
}

#[test]
fn dropout_follows_the_device_and_the_batchs_key() {
    let events = history(1, 30);
    for (settings, model) in variants(&events, &Device::flex().autodiff()) {
        let run = |model: &AnyModel, key: Option<u64>| {
            let mut batch = Batch::of(&[History::new(&events)], 50);
            batch.noise = key.map(|key| NoiseKey { key, first_event: 0 });
            to_host(model.forward(&batch)).unwrap()
        };
        assert_eq!(run(&model, Some(1)), run(&model, Some(1)), "{settings:?}");
        assert_ne!(run(&model, Some(1)), run(&model, Some(2)), "{settings:?}");
        assert_ne!(run(&model, None), run(&model, None), "{settings:?}");
        assert_eq!(run(&model.valid(), Some(1)), run(&model.valid(), None), "{settings:?}");
    }
}

/// Checks the standard deviation of each matrix. `expected` gives it in units of `dim^(-1/2)`,
/// which is Xavier's for a square matrix.
fn assert_initial_scales(name: &str, changes: Value, expected: impl Fn(&str) -> f32) {
    let (_, model) = build(name, &changes, &history(0, 9), &Device::flex());
    for (name, Array { shape, values }) in Weights::of(&model).unwrap().0 {
        if name.ends_with("bias") || name.ends_with("gain") {
            assert!(
                values.iter().all(|&value| value == f32::from(name.ends_with("gain"))),
                "{name}"
            );
        } else if shape[1] == 100 {
            let deviation = (values.iter().map(|value| value * value).sum::<f32>()
                / values.len() as f32)
                .sqrt();
            let ratio = deviation * 10.0 / expected(&name);
            assert!((ratio - 1.0).abs() < 0.04, "{name} starts at {ratio} times its scale");
        }
    }
}

#[test]
fn tlstsrec_starts_at_t_fixups_scales() {
    // (blocks, encoder matrices, time tables) and (blocks, decoder matrices and item tables).
    for (encoder, decoder) in [((2, 0.5634, 0.4855), (2, 0.4855)), ((1, 0.67, 0.5774), (4, 0.4082))]
    {
        let depths = json!({"encoder_blocks": encoder.0, "decoder_blocks": decoder.0});
        assert_initial_scales("tlstsrec", depths, |name| match name {
            _ if [".query.", ".key.", ".gate."].iter().any(|part| name.contains(part)) => 1.0,
            _ if name.ends_with("embedding.table") => encoder.2,
            _ if name.contains("_term.") => encoder.1,
            _ => decoder.1,
        });
    }
}

#[test]
fn tat4srec_starts_at_its_own_scales() {
    assert_initial_scales("tat4srec", json!({}), |name| {
        if name.starts_with("encoder") { 1.0 } else { 0.4855 }
    });
}

#[test]
fn a_model_nests_in_another_module_and_trains_with_burns_optimizer() {
    #[derive(Module, Debug)]
    struct Regressor {
        encoder: TlstsRec,
        head: burn::nn::Linear,
    }

    let (device, events) = (Device::flex().autodiff(), history(1, 20));
    let histories = [History::new(&events)];
    let settings = TlstsRecSettings { dim: 16, dropout: 0.0, ..Default::default() };
    let config = TlstsRecConfig::new(&TrainingStats::fit(&histories, ITEMS as usize))
        .with_settings(settings);
    let head = burn::nn::LinearConfig::new(16, 1)
        .with_initializer(burn::nn::Initializer::Constant { value: 0.1 });
    let mut model = Regressor { encoder: config.init(&device).unwrap(), head: head.init(&device) };
    let (start, batch) = (Weights::of(&model.encoder).unwrap(), Batch::of(&histories, 50));
    let wanted = Tensor::arange(0..20, &device).float().reshape([20, 1]) / 20.0;

    let (mut optimizer, mut losses) = (AdamConfig::new().init(), Vec::new());
    for _ in 0..80 {
        let loss =
            (model.head.forward(model.encoder.forward(&batch)) - wanted.clone()).square().mean();
        let gradients = GradientsParams::from_grads(loss.backward(), &model);
        model = optimizer.step(0.01, model, gradients);
        losses.extend(to_host(loss).unwrap());
    }
    assert!(losses[79] < losses[0] / 20.0, "{losses:?}");
    assert_ne!(
        Weights::of(&model.encoder).unwrap().0["short_term.embedding.table"],
        start.0["short_term.embedding.table"]
    );
}

#[test]
fn tempo_reads_no_gap_vector_that_training_never_reached() {
    // Daily events, so the history is far longer than any gap.
    let training = retimed(&history(0, 200), |n, _| n as i64 * Timestamp::DAY);
    let changes = json!({"request_time": true, "recent_mean": false, "blocks": 0});
    let model = without_zeros(build("tempo", &changes, &training, &Device::flex()).1);
    let with_gaps = |gap: i64| outputs(&model, &[&retimed(&training[..5], |n, _| n as i64 * gap)]);
    assert_eq!(with_gaps(Timestamp::DAY), with_gaps(30 * Timestamp::DAY));
    assert_ne!(with_gaps(Timestamp::DAY), with_gaps(Timestamp::DAY / 4));
}

#[test]
fn a_duration_is_in_the_last_bucket_that_starts_by_then() {
    let mut rng = random(2, Purpose::Demo, [0, 0]);
    for _ in 0..50 {
        let (ratio, longest) = (rng.random_range(1.26..3f64), rng.random_range(5.0..36f64).exp());
        let buckets = layers::TimeBuckets::new(60, |n| ratio.powf(n), longest);
        let starts = (1..60).map(|n| (ratio.powf(n.into()) * 1e6).round());
        let starts = Vec::from_iter(starts.filter(|&at| at <= longest).map(|at| at as i64));
        let edges = starts.iter().flat_map(|&at| [at - 1, at, at + 1]);
        let anywhere = (0..200).map(|_| rng.random::<i64>() >> rng.random_range(0..63));
        for duration in edges.chain(anywhere).chain([i64::MIN, 0, i64::MAX]) {
            let expected = starts.iter().filter(|&&start| start <= duration).count();
            assert_eq!(buckets.of(duration) as usize, expected, "{duration} at {ratio}");
        }
    }
}
