//! Windows, hidden items, the schedule, clipping and averaging.

use burn::optim::AdamWConfig;
use seqrec_kernels::to_host;

use super::*;

#[test]
fn all_windows_take_every_event_once_and_their_cuts_move() {
    for (max_len, length) in [(1, 5), (2, 4), (5, 2), (5, 6), (5, 7), (5, 11), (7, 40)] {
        let events = events(&Vec::from_iter(0..length));
        let histories = vec![History::new(&events)];
        let stats = TrainingStats::fit(&histories, 50);
        let settings = TrainSettings { all_windows: true, batch_size: 99, ..Default::default() };
        let batcher = Batcher::new(Examples::new(histories), max_len, &stats, &settings);
        let cuts = (0..20).map(|epoch| {
            let Piece { batch, targets, .. } = whole_batch(&batcher, epoch);
            assert!(batch.windows().all(|window| window.len() <= max_len));
            let pairs = batch.items.iter().zip(targets.items.iter().step_by(2));
            let mut pairs: Vec<_> = pairs.map(|(item, next)| (item.0, next.0)).collect();
            pairs.sort_unstable();
            assert_eq!(pairs, Vec::from_iter((1..length).map(|next| (next - 1, next))));
            batch.windows().map(|window| batch.items[window.start].0).sum::<u32>()
        });
        let can_move = max_len > 2 && length as usize > max_len + 1;
        assert_eq!(cuts.collect::<std::collections::BTreeSet<_>>().len() > 1, can_move);
    }
}

#[test]
fn a_softmax_hides_the_users_earlier_items_and_no_later_one() {
    let logs = [events(&[3, 1, 4, 1, 5, 9, 2, 6, 8, 7, 0]), events(&[2, 7, 1, 8])];
    let histories: Vec<_> = logs.iter().map(|events| History::new(events)).collect();
    let stats = TrainingStats::fit(&histories, 12);
    let size = SasRecSettings { dim: 8, max_len: 4, ..Default::default() };
    let model = SasRecConfig::new(&stats).with_settings(size).init(&Device::flex()).unwrap();
    let losses = [(Loss::Softmax, 1), (Loss::SampledSoftmax, 5), (Loss::SampledSoftmax, 99)];
    for ((loss, negatives), seen_negatives) in
        losses.into_iter().flat_map(|x| [(x, false), (x, true)])
    {
        let settings = TrainSettings { loss, negatives, seen_negatives, ..Default::default() };
        let batcher = Batcher::new(Examples::new(histories.clone()), 4, &stats, &settings);
        let piece @ Piece { batch, rivals, .. } = &whole_batch(&batcher, 0);
        let scores =
            to_host(model.forward(batch).matmul(model.output_table().transpose())).unwrap();
        let everything: Vec<_> = (0..12).map(|item| (ItemId(item), 0.0)).collect();
        let candidates = if rivals.shared.is_empty() { &everything } else { &rivals.shared };

        let mut expected = 0.0;
        for window in batch.windows() {
            let log = &logs[usize::from(window.len() == 3)];
            for (event, next) in window.clone().zip(log.len() - window.len()..) {
                let weight = |item: ItemId| scores[12 * event + item.index()].exp();
                let hidden = &log[if seen_negatives { next } else { 0 }..=next];
                let others =
                    candidates.iter().filter(|(item, _)| hidden.iter().all(|e| e.item != *item));
                let others: f32 =
                    others.map(|&(item, correction)| weight(item) * correction.exp()).sum();
                expected += (others / weight(log[next].item)).ln_1p() / 7.0;
            }
        }
        let found = to_host(loss.of_piece(&model, piece)).unwrap()[0];
        assert!((found - expected).abs() < 1e-5, "{found} against {expected} for {settings:?}");
    }
}

#[test]
fn a_schedule_decay_and_clipping_train_as_burns_dense_adamw_does() {
    let dataset = demo();
    let (histories, stats, model) = setup(&dataset);
    let settings = TrainSettings {
        epochs: 3,
        batch_size: 60,
        warmup_steps: 2,
        decay_epochs: 2,
        weight_decay: 3.0,
        // Only some gradients are longer, and Adam does not undo that.
        clip_norm: 0.245,
        ..Default::default()
    };
    let adam = |decay| {
        AdamWConfig::new().with_beta_2(0.98).with_epsilon(1e-8).with_weight_decay(decay).init()
    };
    let (mut dense, mut optimizers) = (model.clone().train(), [adam(0.0), adam(3.0)]);
    let batcher = Batcher::new(Examples::new(histories.clone()), 8, &stats, &settings);
    let mut lengths = Vec::new();
    for step in 0..9 {
        let (_, mut gradients) =
            Loss::Bce.with_gradients(dense.valid(), &whole_batch(&batcher, step));
        let values = gradients.iter().flatten().flat_map(|each| to_host(each.clone()).unwrap());
        lengths.push(values.map(|value| value * value).sum::<f32>().sqrt());
        crate::clip::clip_on_device(&mut gradients, settings.clip_norm);
        let mut groups = [GradientsParams::new(), GradientsParams::new()];
        for (Parameter { id, shape, .. }, gradient) in parameters(&dense).into_iter().zip(gradients)
        {
            groups[usize::from(shape[0] > 1)].register(id, gradient.unwrap());
        }
        for (optimizer, group) in optimizers.iter_mut().zip(groups) {
            dense = optimizer.step(settings.schedule(3).rate(step + 1), dense, group);
        }
    }

    let differences = |settings: &TrainSettings| {
        let train = || {
            Trainer::new(&model, Examples::new(histories.clone()), &stats, settings)?.fit(&mut ())
        };
        let trained = weights(&on_threads(3, train).unwrap().model);
        let expected =
            weights(&dense).0.into_iter().filter(|(name, _)| !name.ends_with("key.bias"));
        let pairs = expected.flat_map(|(name, array)| {
            array.values.into_iter().zip(trained.0[&name].values.clone())
        });
        pairs.map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
    };
    assert!(differences(&settings) < 2e-5, "{}", differences(&settings));
    assert!(differences(&TrainSettings { clip_norm: 0.0, ..settings }) > 5e-5, "{lengths:?}");
}

#[test]
fn an_average_with_half_the_runs_age_is_the_mean_of_its_samples() {
    let dataset = demo();
    let (histories, stats, model) = setup(&dataset);
    // Three steps an epoch, so each is sampled.
    let after = |steps, averaging| {
        let settings = TrainSettings { batch_size: 60, averaging, ..Default::default() };
        let trainer = Trainer::new(&model, Examples::new(histories.clone()), &stats, &settings);
        let outcome =
            trainer.unwrap().fit(&mut Script { stop_after: Some(steps), ..Script::default() });
        weights(&outcome.unwrap().model).0.remove("input.items").unwrap().values
    };
    let samples: Vec<_> = (1..=5).map(|steps| after(steps, 0.0)).collect();
    // At a third, a sample's weight is its number.
    for (age, shares) in [(0.5, [3.0; 5]), (1.0 / 3.0, [1.0, 2.0, 3.0, 4.0, 5.0])] {
        for (at, found) in after(5, age).into_iter().enumerate() {
            let mean: f32 = samples.iter().zip(shares).map(|(x, share)| x[at] * share / 15.0).sum();
            assert!((found - mean).abs() < 1e-5, "{found} against {mean}");
        }
    }
}
