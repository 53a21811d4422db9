mod options;

use burn::module::{Module, Param};
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Device, Tensor};
use seqrec_data::{
    Dataset, Event, Filter, History, ItemId, LeaveOneOut, Timestamp, TrainingStats, demo_log,
};
use seqrec_eval::ScoreError;
use seqrec_models::*;

use crate::batcher::{Batcher, Order, Sharing};
use crate::piece::Piece;
use crate::*;

fn demo() -> Dataset {
    demo_log().into_dataset(&Filter { max_users: Some(150), ..Filter::default() }).unwrap()
}

fn setup(dataset: &Dataset) -> (Vec<History<'_>>, TrainingStats, TiSasRec) {
    let histories = LeaveOneOut::new(dataset).training();
    let stats = TrainingStats::fit(&histories, dataset.items().len());
    let size = SasRecSettings { dim: 18, max_len: 8, ..Default::default() };
    let config =
        TiSasRecConfig::new(&stats).with_settings(TiSasRecSettings { size, max_interval: 64 });
    (histories, stats, config.init(&Device::flex()).unwrap())
}

fn weights(model: &impl Module) -> Weights {
    Weights::of(model).unwrap()
}

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// A step's only piece, with the catalogue's own item ids.
fn whole_batch(batcher: &Batcher, step: u32) -> Piece {
    let [mut piece] =
        batcher.pieces(step, Sharing::Devices(1), &mut Order::default()).try_into().unwrap();
    let Piece { batch, targets, rivals, item_rows: rows, .. } = &mut piece;
    let shared = rivals.shared.iter_mut().map(|(item, _)| item);
    batch
        .items
        .iter_mut()
        .chain(&mut targets.items)
        .chain(shared)
        .for_each(|item| item.0 = rows[item.index()]);
    piece
}

/// Stops after some steps, scores epochs from a script, and keeps the last checkpoint.
#[derive(Default)]
struct Script {
    stop_after: Option<u64>,
    scores: Vec<f64>,
    status: Option<Status>,
    kept: Vec<Weights>,
    checkpoint: Option<Checkpoint>,
}

impl<M: Model> Supervisor<M> for Script {
    fn validate(&mut self, _: &M) -> Result<Option<f64>, ScoreError> {
        Ok(self.scores.get(self.status.unwrap().epoch - 1).copied())
    }

    fn keep_best(&mut self, model: &M, _: Best) -> Result<(), TrainError> {
        self.kept.push(weights(model));
        Ok(())
    }

    fn keep_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<(), TrainError> {
        self.checkpoint = Some(checkpoint);
        Ok(())
    }

    fn step_done(&mut self, status: &Status) {
        self.status = Some(*status);
    }

    fn should_stop(&mut self) -> Option<Ending> {
        (self.status.map(|status| status.steps) == self.stop_after).then_some(Ending::Interrupted)
    }
}

#[test]
fn pieces_and_sparse_rows_train_as_one_dense_batch_under_burns_adam_does() {
    let dataset = demo();
    let (histories, stats, model) = setup(&dataset);
    let settings = TrainSettings {
        epochs: 3,
        batch_size: 60,
        l2: 1e-3,
        popularity: 1.0,
        ..Default::default()
    };

    let (mut dense, mut optimizer) =
        (model.clone().train(), AdamConfig::new().with_beta_2(0.98).with_epsilon(1e-8).init());
    let batcher = Batcher::new(Examples::new(histories.clone()), 8, &stats, &settings);
    assert_eq!(
        on_threads(3, || batcher.pieces(0, Sharing::Threads, &mut Order::default())).len(),
        3
    );
    for step in 0..9 {
        let piece = whole_batch(&batcher, step);
        let mut penalty = Penalty(None);
        dense.visit(&mut penalty);
        let loss = Loss::Bce.of(&dense, &piece.batch, &piece.targets).sum()
            + penalty.0.unwrap() * settings.l2;
        let gradients = GradientsParams::from_grads(loss.backward(), &dense);
        dense = optimizer.step(settings.learning_rate, dense, gradients);
    }

    for threads in [1, 3] {
        let train = || {
            Trainer::new(&model, Examples::new(histories.clone()), &stats, &settings)?.fit(&mut ())
        };
        let trained = weights(&on_threads(threads, train).unwrap().model);
        // A key's bias cancels in the softmax, so its gradient is rounding noise, which Adam inflates.
        for (name, expected) in
            weights(&dense).0.iter().filter(|(name, _)| !name.ends_with("key.bias"))
        {
            let differences =
                trained.0[name].values.iter().zip(&expected.values).map(|(a, b)| (a - b).abs());
            let largest = differences.fold(0.0, f32::max);
            assert!(largest < 2e-5, "{name} differs by {largest} on {threads} threads");
        }
    }

    /// The sum of squares of TiSASRec's five tables: all but its vectors and square matrices.
    struct Penalty(Option<burn::tensor::Tensor<1>>);
    impl burn::module::ModuleVisitor for Penalty {
        fn visit_float<const D: usize>(
            &mut self,
            param: &burn::module::Param<burn::tensor::Tensor<D>>,
        ) {
            if ![1, 18].contains(&param.dims()[0]) {
                self.0 = self
                    .0
                    .take()
                    .into_iter()
                    .chain([param.val().square().sum()])
                    .reduce(|a, b| a + b);
            }
        }
    }
}

#[test]
fn an_epoch_takes_each_users_last_window_once_with_unseen_negatives() {
    let dataset = demo();
    let (histories, stats, _) = setup(&dataset);
    let settings = TrainSettings { batch_size: 64, negatives: 3, ..Default::default() };
    let batcher = Batcher::new(Examples::new(histories.clone()), 5, &stats, &settings);
    let epoch = |first_step: u32| {
        let mut users = Vec::new();
        for Piece { batch, targets, .. } in
            (first_step..first_step + 3).map(|step| whole_batch(&batcher, step))
        {
            assert!(targets.weights.iter().all(|&weight| weight == 1.0 / batch.items.len() as f32));
            for window in batch.windows() {
                let scored = targets.items[4 * window.start..4 * window.end].chunks(4);
                let matches = |history: &History| {
                    let events = &history.events[history.len().saturating_sub(6)..];
                    events[..events.len() - 1]
                        .iter()
                        .map(|event| (&event.item, &event.time))
                        .eq(batch.items[window.clone()].iter().zip(&batch.times()[window.clone()]))
                        && events[1..]
                            .iter()
                            .map(|event| event.item)
                            .eq(scored.clone().map(|items| items[0]))
                };
                let user =
                    histories.iter().position(matches).expect("the window is some user's last");
                assert!(
                    scored
                        .flat_map(|items| &items[1..])
                        .all(|&item| !histories[user].seen().contains(item))
                );
                users.push(user);
            }
        }
        users
    };
    let (mut first, second) = (epoch(0), epoch(3));
    assert_ne!(first, second);
    first.sort_unstable();
    assert_eq!(first, (0..150).collect::<Vec<_>>());
}

fn events(items: &[u32]) -> Vec<Event> {
    items
        .iter()
        .map(|&item| Event { item: ItemId(item), time: Timestamp::from_micros(0) })
        .collect()
}

#[test]
fn pseudo_events_carry_a_loss_only_when_asked() {
    let real = events(&[2, 3, 4]);
    let histories = vec![History { pseudo: events(&[0, 1]), ..History::new(&real) }];
    let (stats, settings) = (TrainingStats::fit(&histories, 6), TrainSettings::default());
    for (pseudo_loss, weights) in [(false, [0.0, 0.0, 0.5, 0.5]), (true, [0.25; 4])] {
        let examples = Examples::new(histories.clone()).with_pseudo_loss(pseudo_loss);
        let piece = whole_batch(&Batcher::new(examples, 50, &stats, &settings), 0);
        assert_eq!(piece.targets.items, [1, 5, 2, 5, 3, 5, 4, 5].map(ItemId));
        assert_eq!(piece.targets.weights, weights.map(|weight| [weight; 2]).as_flattened());
    }
}

#[test]
fn one_event_users_and_a_user_who_has_seen_everything_train() {
    let (single, everything) = (events(&[1]), events(&[0, 1, 2]));
    let histories = vec![History::new(&single), History::new(&[]), History::new(&everything)];
    let stats = TrainingStats::fit(&histories, 3);
    let model = SasRecConfig::new(&stats).init(&Device::flex()).unwrap();
    let settings = TrainSettings { epochs: 20, popularity: 1.0, ..Default::default() };
    let trainer = |histories: &[History<'_>]| {
        Trainer::new(&model, Examples::new(histories.to_vec()), &stats, &settings)?.fit(&mut ())
    };
    let history = trainer(&histories).unwrap().history;
    assert!(history[19].loss < history[0].loss);
    assert!(matches!(trainer(&histories[..2]), Err(TrainError::NoExamples)));
}

#[test]
fn a_run_that_stops_at_any_step_resumes_bit_for_bit() {
    let dataset = demo();
    let (histories, stats, model) = setup(&dataset);
    let plain =
        TrainSettings { epochs: 4, batch_size: 60, validate_every: 2, ..Default::default() };
    let with_options = TrainSettings {
        loss: Loss::SampledSoftmax,
        negatives: 30,
        all_windows: true,
        warmup_steps: 3,
        decay_epochs: 3,
        weight_decay: 0.5,
        clip_norm: 0.5,
        averaging: 0.2,
        ..plain.clone()
    };
    for settings in [TrainSettings { l2: 1e-3, ..plain.clone() }, plain, with_options] {
        let trainer =
            || Trainer::new(&model, Examples::new(histories.clone()), &stats, &settings).unwrap();
        let script = |stop_after| Script {
            stop_after,
            scores: vec![0.1, 0.3, 0.0, 0.2],
            ..Script::default()
        };
        let mut straight = script(None);
        let whole = trainer().fit(&mut straight).unwrap();
        for steps in 1..12 {
            let (mut first, mut second) = (script(Some(steps)), script(None));
            assert_eq!(trainer().fit(&mut first).unwrap().ending, Ending::Interrupted);
            let resumed =
                trainer().restore(first.checkpoint.unwrap()).unwrap().fit(&mut second).unwrap();
            assert_eq!(
                (weights(&resumed.model), resumed.best.unwrap().epoch),
                (weights(&whole.model), 2)
            );
            assert_eq!(
                second.checkpoint.unwrap().arrays,
                straight.checkpoint.as_ref().unwrap().arrays
            );
            assert!(
                resumed
                    .history
                    .iter()
                    .map(|record| record.loss)
                    .eq(whole.history.iter().map(|record| record.loss))
            );
        }
    }
}

#[test]
fn early_stopping_keeps_the_best_weights_and_the_last_epoch_gets_its_chance() {
    let dataset = demo();
    let (histories, stats, model) = setup(&dataset);
    let fit = |epochs, scores: &[f64]| {
        let settings =
            TrainSettings { epochs, validate_every: 2, patience: 4, ..Default::default() };
        let mut script = Script { scores: scores.to_vec(), ..Script::default() };
        let trainer =
            Trainer::new(&model, Examples::new(histories.clone()), &stats, &settings).unwrap();
        let outcome = trainer.fit(&mut script).unwrap();
        assert_eq!(script.kept.last(), Some(&weights(&outcome.model)));
        (outcome.ending, outcome.best.unwrap().epoch, outcome.history.len())
    };
    assert_eq!(
        fit(99, &[0.1, 0.2, 0.9, 0.5, 0.9, 0.4, 0.9, 0.5, 0.9, 0.9]),
        (Ending::EarlyStop, 4, 8)
    );
    assert_eq!(fit(3, &[0.1, 0.2, 0.3]), (Ending::EpochCap, 3, 3));
}

#[test]
fn divergence_names_the_step_and_leaves_the_last_good_model() {
    let dataset = demo();
    let (histories, stats, model) = setup(&dataset);
    let trainer = |epochs, learning_rate| {
        let settings = TrainSettings { epochs, learning_rate, ..Default::default() };
        Trainer::new(&model, Examples::new(histories.clone()), &stats, &settings).unwrap()
    };
    let mut script = Script { scores: vec![0.1; 9], ..Script::default() };
    trainer(1, 1e-3).fit(&mut script).unwrap();
    let reckless = trainer(9, 1e30).restore(script.checkpoint.take().unwrap()).unwrap();
    let error = reckless.fit(&mut script).unwrap_err().to_string();
    assert!(
        error.contains("diverged at step 4, in epoch 2") && error.contains("of epoch 1, is kept"),
        "{error}"
    );
    assert!(script.kept.len() == 1 && script.checkpoint.is_none());
}

#[test]
fn the_reverse_model_learns_from_long_users_back_to_front() {
    let (long, short) = (events(&[0, 1, 2, 3]), events(&[4, 5, 6]));
    let histories = [History::new(&long), History::new(&short)];
    let settings = SeTsRecSettings {
        short_below: 4,
        reverse_epochs: 60,
        pseudo_items: 2,
        ..Default::default()
    };
    assert!(ReverseData::new(&histories[1..], 8, &settings).is_none());
    let data = ReverseData::new(&histories, 8, &settings).unwrap();
    assert_eq!(data.stats().item_counts, [1, 1, 1, 1, 0, 0, 0, 0]);

    let trainer = data.trainer(&settings, &TrainSettings::default(), &Device::flex()).unwrap();
    let reverse = trainer.fit(&mut ()).unwrap().model;
    // 3 is never a target going backwards, as 0 is never one going forwards.
    let (last, scorer) = (events(&[2]), seqrec_eval::Scorer::new(&reverse, None));
    let ranked = scorer.top_k(&[History::new(&last)], 3, |_| Default::default()).unwrap();
    assert_eq!(
        ranked[0].iter().map(|scored| scored.item).collect::<seqrec_data::ItemSet>().as_slice(),
        [0, 1, 2].map(ItemId)
    );
}

#[test]
fn a_frozen_parameter_stays_as_it_is() {
    struct FreezeVectors;
    impl burn::module::ModuleMapper for FreezeVectors {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            if param.dims()[0] == 1 { param.no_grad() } else { param }
        }
    }

    let dataset = demo();
    let (histories, stats, model) = setup(&dataset);
    let settings = TrainSettings { epochs: 1, ..Default::default() };
    let frozen = model.clone().train().map(&mut FreezeVectors);
    let trainer = Trainer::new(&frozen, Examples::new(histories), &stats, &settings).unwrap();
    let trained = weights(&trainer.fit(&mut ()).unwrap().model);
    for (name, before) in weights(&model).0 {
        assert_eq!(trained.0[&name] == before, before.shape[0] == 1, "{name}");
    }
}
