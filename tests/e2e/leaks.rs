//! Nothing learns from, or is chosen by, what it is tested on.

use rand::RngExt;
use seqrec::Recommender;
use seqrec::data::{Purpose, random};
use seqrec::models::Weights;

use crate::sandbox::{Row, Sandbox, movielens, rows};

#[test]
fn swapping_the_test_events_around_changes_nothing_in_training() {
    let original = rows(120, 40);
    let last_rows: Vec<usize> = (0..original.len())
        .filter(|&n| original.get(n + 1).is_none_or(|next| next.0 != original[n].0))
        .collect();
    let mut swapped = original.clone();
    for (&to, &from) in last_rows.iter().zip(last_rows.iter().cycle().skip(7)) {
        swapped[to].1 = original[from].1;
        // One second after the validation event, or years: the smallest gap and the longest span.
        swapped[to].2 = original[to - 1].2 + if to % 2 == 0 { 1 } else { 100_000_000 };
    }

    for model in [
        "setsrec --set model.reverse_epochs=3",
        "tlstsrec",
        "tempo --request-time",
        "hstu",
        "bpr",
        "caser",
        "tlstsrec --set run.gaps=shuffled",
    ] {
        let [before, after] = [&original, &swapped].map(|rows| {
            let sandbox = Sandbox::empty();
            sandbox.write("datasets/ml-1m/ratings.dat", movielens(rows));
            let settings = "--set model.dim=8 --set train.epochs=6 --set train.validate_every=1 --set eval.negatives=15";
            let report = sandbox.json(&format!("train ml-1m --model {model} {settings} --out run"));
            let recommender = Recommender::load(sandbox.path("run/model.seqrec"), &seqrec::Device::flex()).unwrap();
            let trained = (Weights::of(recommender.model()).unwrap(), report["best_epoch"].clone());
            (trained, [&report["validation"]["sampled"], &report["validation"]["full"]].map(Clone::clone), report["test"]["full"].clone())
        });
        // Equal weights show that every batch, fitted constant and pseudo item was equal.
        assert!(before.0 == after.0, "{model}");
        assert_eq!(before.1, after.1, "{model}");
        assert_ne!(before.2, after.2, "{model}");
    }
}

#[test]
fn on_a_random_log_every_model_scores_at_chance() {
    let mut rng = random(2, Purpose::Demo, [0, 0]);
    let mut log: Vec<Row> = Vec::new();
    for user in 0..1500 {
        let mut second = 1_500_000_000;
        for item in rand::seq::index::sample(&mut rng, 200, 6 + user as usize % 9) {
            // The gap before an event gives its item away, to a model that sees it too early.
            second += 1 + 1000 * item as i64 + rng.random_range(0..9);
            log.push((user, item as u32, second));
        }
    }
    let sandbox = Sandbox::empty();
    sandbox.write("datasets/ml-1m/ratings.dat", movielens(&log));
    let setsrec = "setsrec --set model.reverse_epochs=3";
    for model in [
        "sasrec", "tisasrec", setsrec, "tlstsrec", "tat4srec", "tempo", "hstu", "fpmc", "caser",
        "gru4rec",
    ] {
        let settings = "--set model.dim=16 --set train.epochs=8 --set train.learning_rate=0.01";
        let report = sandbox.json(&format!("train ml-1m --model {model} {settings}"));
        let hit_rate = report["test"]["sampled"]["hr@10"].as_f64().unwrap();
        // Chance is 10 in 101, with a standard error of .008.
        assert!((hit_rate - 10.0 / 101.0).abs() < 0.03, "{model}: {hit_rate}");
    }
}
