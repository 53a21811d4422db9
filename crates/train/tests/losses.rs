//! Each loss against its formula.

use burn::module::{Module, Param, ParamId};
use burn::tensor::{Device, Tensor};
use seqrec_data::{
    Batch, Event, History, ItemId, NegativeSampler, Purpose, Timestamp, TrainingStats, random,
};
use seqrec_kernels::to_host;
use seqrec_models::Model;
use seqrec_train::{Examples, Loss, TrainSettings, Trainer};

const ITEMS: usize = 5;
/// Each item's score, which is half from its vector and half from its bias.
const SCORES: [f64; ITEMS] = [0.5, -1.0, 2.0, 0.0, 1.5];

/// Gives every user the same scores.
#[derive(Module, Debug)]
struct Fixed {
    table: Param<Tensor<2>>,
    bias: Param<Tensor<2>>,
}

impl Fixed {
    fn new(scores: [f64; ITEMS]) -> Self {
        let half = || Param::from_data(scores.map(|score| [score as f32 / 2.0]), &Device::flex());
        Self { table: half(), bias: half() }
    }

    fn scores(&self) -> Vec<f32> {
        to_host(self.table.val() + self.bias.val()).unwrap()
    }
}

impl Model for Fixed {
    fn forward(&self, batch: &Batch) -> Tensor<2> {
        Tensor::ones([batch.items.len(), 1], &self.table.device())
    }

    fn output_table(&self) -> Tensor<2> {
        self.table.val()
    }

    fn output_bias(&self) -> Option<Tensor<2>> {
        Some(self.bias.val())
    }

    fn max_len(&self) -> usize {
        1
    }

    fn item_parameters(&self) -> Vec<ParamId> {
        vec![self.table.id, self.bias.id]
    }
}

fn events(items: &[u32]) -> Vec<Event> {
    items
        .iter()
        .map(|&item| Event { item: ItemId(item), time: Timestamp::from_micros(0) })
        .collect()
}

fn softplus(x: f64) -> f64 {
    x.exp().ln_1p()
}

#[test]
fn the_first_loss_of_a_run_is_its_formula() {
    // The next item is 3, and only item 4 can be a negative of this user's own.
    let events = events(&[0, 1, 2, 3]);
    let histories = vec![History::new(&events)];
    let stats = TrainingStats::fit(&histories, ITEMS);
    let (positive, negative) = (SCORES[3], SCORES[4]);
    let softmax = SCORES.iter().map(|score| score.exp()).sum::<f64>().ln() - positive;
    let beta = 1.0 - 0.75 * (1.0 - 2.0 / 4.0);
    for (loss, negatives, seen_negatives, expected, tolerance) in [
        (Loss::Bce, 2, false, softplus(-positive) + 2.0 * softplus(negative), 1e-5),
        (Loss::Gbce, 2, false, beta * softplus(-positive) + 2.0 * softplus(negative), 1e-5),
        (Loss::Bpr, 2, false, softplus(negative - positive), 1e-5),
        (Loss::BprMax, 4096, false, softplus(negative - positive) + negative * negative, 1e-5),
        (Loss::Softmax, 2, false, softplus(negative - positive), 1e-5),
        (Loss::Softmax, 2, true, softmax, 1e-5),
        (Loss::SampledSoftmax, 4096, false, softplus(negative - positive), 0.05),
        (Loss::SampledSoftmax, 4096, true, softmax, 0.05),
    ] {
        let settings =
            TrainSettings { loss, negatives, seen_negatives, epochs: 1, ..Default::default() };
        let trainer =
            Trainer::new(&Fixed::new(SCORES), Examples::new(histories.clone()), &stats, &settings);
        let found = trainer.unwrap().fit(&mut ()).unwrap().history[0].loss;
        assert!((found - expected).abs() < tolerance, "{loss:?}: {found} against {expected}");
    }
}

#[test]
fn shared_negatives_estimate_the_sum_over_the_catalogue_without_bias() {
    let events = events(&[0, 0, 0, 0, 0, 0, 1, 1, 2, 3]);
    let stats = TrainingStats::fit(&[History::new(&events)], ITEMS);
    let whole: f64 = SCORES.iter().map(|score| score.exp()).sum();
    for exponent in [0.0, 1.0] {
        let (sampler, mut rng) =
            (NegativeSampler::by_popularity(&stats, exponent), random(0, Purpose::Demo, [0, 0]));
        let drawn = (0..20_000).flat_map(|_| sampler.shared(3, &mut rng));
        let sum: f64 = drawn
            .map(|(item, correction)| (SCORES[item.index()] + f64::from(correction)).exp())
            .sum();
        assert!((sum / 20_000.0 / whole - 1.0).abs() < 0.03, "power {exponent}");
    }
}

#[test]
fn a_softmax_learns_the_next_items_shares_whatever_the_sampler() {
    let counts = [32, 16, 8, 4, 4];
    let users: Vec<_> =
        (0..).zip(counts).flat_map(|(item, count)| vec![events(&[0, item]); count]).collect();
    let histories: Vec<_> = users.iter().map(|events| History::new(events)).collect();
    let stats = TrainingStats::fit(&histories, ITEMS);
    for (loss, popularity) in
        [(Loss::Softmax, 0.0), (Loss::SampledSoftmax, 0.0), (Loss::SampledSoftmax, 1.0)]
    {
        let settings = TrainSettings {
            loss,
            popularity,
            negatives: 2048,
            seen_negatives: true,
            epochs: 300,
            learning_rate: 0.01,
            ..Default::default()
        };
        assert_eq!(settings.prior_exponent(), 0.0);
        let trainer = Trainer::new(
            &Fixed::new([0.0; ITEMS]),
            Examples::new(histories.clone()),
            &stats,
            &settings,
        );
        let scores = trainer.unwrap().fit(&mut ()).unwrap().model.scores();
        let total: f32 = scores.iter().map(|score| score.exp()).sum();
        for (score, count) in scores.iter().zip(counts) {
            assert!(
                (score.exp() / total - count as f32 / 64.0).abs() < 0.02,
                "{loss:?}: {scores:?}"
            );
        }
    }
}
