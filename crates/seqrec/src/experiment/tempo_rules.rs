//! Tempo's settings from a log's statistics. `docs/logs.md` states the rules.

use seqrec_data::{Counts, Dataset};
use seqrec_models::TempoSettings;
use seqrec_train::{Loss, TrainSettings};

use super::Overrides;
use super::defaults::STEPS_PER_EPOCH;

/// Events for each item, up to which a log is wholly sparse, and from which it is wholly dense.
/// Settings were tuned on a log at each end, and are interpolated between them.
const SPARSE: f64 = 16.0;
const DENSE: f64 = 256.0;
/// The most numbers in an item table. Training holds about fifteen such tables.
const LARGEST_TABLE: usize = 1 << 26;
const EVENTS_PER_STEP: usize = 2000;
/// A small log's validation is noisy, so it waits for at least this many steps without a gain.
const PATIENT_STEPS: usize = 600;

/// A size that is `given` takes the place of its rule, and the later rules follow it.
pub(super) fn suit(
    dataset: &Dataset,
    given: &Overrides,
    model: &mut TempoSettings,
    train: &mut TrainSettings,
) {
    let Counts { events, users, items } = dataset.counts();
    let density =
        ((events as f64 / items as f64 / SPARSE).ln() / (DENSE / SPARSE).ln()).clamp(0.0, 1.0);
    let between = |sparse: f64, dense: f64| sparse + density * (dense - sparse);
    let rounded = |value: f64, steps: f64| (value * steps).round() / steps;

    model.time &= !dataset.origin().lacks_times;
    // Only a block can make the query depend on the wait and on the items together.
    let blocks = (between(0.0, 2.0).round() as usize).max(model.request_time.into());
    model.blocks = given.count("model.blocks").unwrap_or(blocks);
    let widest = if model.blocks == 0 { 256 } else { 128 };
    let dim = (1 << (LARGEST_TABLE / items).max(1).ilog2()).min(items.next_power_of_two());
    model.dim = given.count("model.dim").unwrap_or(dim.clamp(32, widest));
    let sparse_dropout = match model.dim {
        256.. => 0.7,
        128.. => 0.5,
        _ => 0.3,
    };
    model.dropout = rounded(between(sparse_dropout, 0.2), 20.0);
    model.block_dropout = rounded(between(0.3, 0.2), 20.0);
    model.temperature = rounded(between(0.07, 0.05), 200.0);

    let mut lengths: Vec<usize> = dataset.histories().map(|(_, events)| events.len()).collect();
    let (_, &mut long, _) = lengths.select_nth_unstable(users * 99 / 100);
    let max_len = long.next_multiple_of(10).clamp(20, 100);
    model.max_len = given.count("model.max_len").unwrap_or(max_len).max(1);

    let windows: usize = lengths.iter().map(|length| length.div_ceil(model.max_len)).sum();
    let batch_size = (EVENTS_PER_STEP * windows / events).min(windows / STEPS_PER_EPOCH);
    train.batch_size = batch_size.next_power_of_two().clamp(16, 512);
    let negatives = (items / 8).next_power_of_two().clamp(512, 2048);
    train.negatives = given.count("train.negatives").unwrap_or(negatives);
    if items <= train.negatives {
        (train.loss, train.negatives) = (Loss::Softmax, Loss::Softmax.usual_negatives());
    }

    // Ranking the catalogue for everyone is not to take longer than the training between.
    let ranking =
        users as f64 * items as f64 / (3.0 * events as f64 * train.negatives.max(512) as f64);
    train.validate_every = (ranking.ceil() as usize).clamp(train.validate_every, 10);
    train.patience = train.patience.max(PATIENT_STEPS / windows.div_ceil(train.batch_size));
}
