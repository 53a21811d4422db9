//! The baselines against their formulas, worked out one number at a time.

use burn::tensor::Device;
use rand::RngExt;
use seqrec_data::{
    Batch, Event, History, ItemId, Purpose, Timestamp, TrainingStats, UserId, random,
};
use seqrec_kernels::to_host;
use seqrec_models::*;

const DIM: usize = 9;
const ITEMS: [usize; 8] = [3, 0, 5, 1, 6, 2, 7, 4];

/// A model with random weights everywhere, and a history that has every item.
struct Subject {
    model: AnyModel,
    weights: Weights,
}

fn events() -> [Event; 8] {
    ITEMS.map(|item| Event { item: ItemId(item as u32), time: Timestamp::from_micros(0) })
}

impl Subject {
    fn new(name: &str) -> Self {
        let mut settings = serde_json::to_value(ModelSettings::named(name).unwrap()).unwrap();
        settings["dim"] = DIM.into();
        let stats = TrainingStats::fit(&[History::of_user(UserId(2), &events())], ITEMS.len());
        let settings: ModelSettings = serde_json::from_value(settings).unwrap();
        let model = ModelConfig { settings, stats, seed: 0 }.init(&Device::flex()).unwrap();
        let (mut weights, mut rng) =
            (Weights::of(&model).unwrap(), random(1, Purpose::Demo, [0, 0]));
        let values = weights.0.values_mut().flat_map(|array| &mut array.values);
        values.for_each(|value| *value = rng.random_range(-0.5..0.5));
        Self { model: weights.clone().load_into(model).unwrap(), weights }
    }

    fn row(&self, name: &str, row: usize) -> Vec<f32> {
        let Array { shape, values } = &self.weights.0[name];
        values[row * shape[1]..][..shape[1]].to_vec()
    }

    /// `x` times the matrix of this name.
    fn times(&self, x: &[f32], name: &str) -> Vec<f32> {
        let terms = x.iter().enumerate().map(|(n, &x)| scaled(&self.row(name, n), x));
        terms.reduce(|a, b| plus(&a, &b)).unwrap()
    }

    fn user(&self, user: Option<u32>) -> Vec<f32> {
        user.map_or(vec![0.0; DIM], |user| self.row("users.table", user as usize))
    }

    fn output(&self, query: &[f32], item: usize) -> f32 {
        dot(query, &self.row("output.table", item)) + self.row("output.bias", item)[0]
    }

    /// Checks each item's lead over item 0, for a known user and an unknown one.
    fn assert_scores(&self, expected: impl Fn(Option<u32>, usize) -> f32) {
        let (table, events) = (to_host(self.model.output_table()).unwrap(), events());
        let bias = to_host(self.model.output_bias().unwrap()).unwrap();
        for user in [Some(1), None] {
            let history = History { user: user.map(UserId), ..History::new(&events) };
            let batch = Batch::of(&[history], self.model.max_len());
            let query = to_host(self.model.last_queries(&batch)).unwrap();
            let score = |item: usize| dot(&query, &table[item * query.len()..]) + bias[item];
            for item in 1..ITEMS.len() {
                let (found, lead) =
                    (score(item) - score(0), expected(user, item) - expected(user, 0));
                assert!(
                    (found - lead).abs() < 1e-4,
                    "{user:?}, item {item}: {found} against {lead}"
                );
            }
        }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn plus(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn scaled(x: &[f32], factor: f32) -> Vec<f32> {
    x.iter().map(|x| x * factor).collect()
}

#[test]
fn bpr_and_fpmc_are_their_factorisations() {
    let bpr = Subject::new("bpr");
    bpr.assert_scores(|user, item| bpr.output(&bpr.user(user), item));
    let fpmc = Subject::new("fpmc");
    fpmc.assert_scores(|user, item| {
        fpmc.output(&[fpmc.user(user), fpmc.row("as_last", ITEMS[7])].concat(), item)
    });
}

#[test]
fn transrec_ranks_by_the_distance_from_the_translated_item() {
    let model = Subject::new("transrec");
    let unit = |item| {
        let row = model.row("items.table", item);
        scaled(&row, dot(&row, &row).sqrt().recip())
    };
    model.assert_scores(|user, item| {
        let moved = plus(&plus(&unit(ITEMS[7]), &model.row("translation", 0)), &model.user(user));
        let apart = plus(&moved, &scaled(&unit(item), -1.0));
        model.row("items.bias", item)[0] - dot(&apart, &apart)
    });
}

#[test]
fn caser_convolves_the_last_five_items() {
    let model = Subject::new("caser");
    let image = Vec::from_iter(ITEMS.iter().rev().take(5).map(|&item| model.row("items", item)));
    let vertical = (0..4).flat_map(|filter| {
        let terms =
            image.iter().zip(model.row("vertical", filter)).map(|(row, by)| scaled(row, by));
        terms.reduce(|a, b| plus(&a, &b)).unwrap()
    });
    let mut state = model.times(&Vec::from_iter(vertical), "to_state.weight");
    state = plus(&state, &model.row("to_state.bias", 0));
    for height in 1..=5 {
        let name = |part| format!("horizontal.{}.{part}", height - 1);
        let found = image.windows(height).map(|rows| {
            plus(
                &model.times(&rows.concat(), &name("filters.weight")),
                &model.row(&name("filters.bias"), 0),
            )
        });
        let pooled =
            found.fold(vec![0f32; 16], |a, b| a.iter().zip(b).map(|(a, b)| a.max(b)).collect());
        state = plus(&state, &model.times(&pooled, &name("to_state")));
    }
    let state = Vec::from_iter(state.iter().map(|value| value.max(0.0)));
    model.assert_scores(|user, item| {
        model.output(&[state.clone(), model.user(user)].concat(), item)
    });
}

#[test]
fn both_gru4recs_run_a_gated_unit_over_the_items() {
    for (name, table) in [("gru4rec", "items"), ("gru4rec-plus", "output.table")] {
        let (model, sigmoid) = (Subject::new(name), |x: f32| 1.0 / (1.0 + (-x).exp()));
        let state = ITEMS.iter().fold(vec![0.0; DIM], |h, &item| {
            let x =
                model.times(&scaled(&model.row(table, item), (DIM as f32).sqrt()), "input.weight");
            let (x, u) = (plus(&x, &model.row("input.bias", 0)), model.times(&h, "recurrent"));
            let next = (0..DIM).map(|n| {
                let [reset, keep] = [n, DIM + n].map(|at| sigmoid(x[at] + u[at]));
                keep * h[n] + (1.0 - keep) * (x[2 * DIM + n] + reset * u[2 * DIM + n]).tanh()
            });
            next.collect()
        });
        model.assert_scores(|_, item| model.output(&state, item));
    }
}

#[test]
fn fdsa_is_refused_without_categories() {
    let stats = TrainingStats::fit(&[History::new(&events())], ITEMS.len());
    let refusal = FdsaConfig::new(&stats).init(&Device::flex()).unwrap_err();
    assert!(refusal.to_string().contains("categories is missing"), "{refusal}");
}
