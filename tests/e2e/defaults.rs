//! Settings that come from a log's statistics.

use seqrec::Config;
use seqrec::data::{Counts, Filter, synthetic_log};
use seqrec::models::ModelSettings;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, csv, rows};

fn chosen(users: usize, items: usize, events: usize) -> Value {
    let dataset = synthetic_log(Counts { events, users, items }).into_dataset(&Filter::default());
    let config = Config::for_log(&dataset.unwrap(), ModelSettings::named("tempo").unwrap());
    config.check().unwrap();
    let keys = ["model.blocks", "model.dim", "model.dropout", "train.loss", "train.negatives"];
    keys.into_iter().map(|key| config.get(key).unwrap()).collect()
}

#[test]
fn a_sparse_log_gets_a_wide_shallow_model_and_a_dense_one_gets_blocks() {
    assert_eq!(chosen(10_000, 12_000, 100_000), json!([0, 256, 0.7, "sampled-softmax", 2048]));
    assert_eq!(chosen(2000, 1000, 300_000), json!([2, 128, 0.2, "sampled-softmax", 512]));
    assert_eq!(chosen(500, 50, 3200), json!([1, 64, 0.25, "softmax", 1]));
    assert_eq!(chosen(1, 1, 3), json!([0, 32, 0.3, "softmax", 1]));
}

#[test]
fn they_are_printed_and_what_is_given_wins() {
    let sandbox = Sandbox::empty();
    sandbox.write("events.csv", csv(&rows(60, 40)));
    let (_, notes) = sandbox.succeeds("train events.csv --set train.epochs=1 --set model.dim=6");
    for setting in ["name=tempo", "dim=6", "max_len=20", "dropout=0.3", "loss=softmax", "blocks=0"]
    {
        assert!(notes.contains(setting), "{setting} in {notes}");
    }
    let (_, notes) = sandbox.succeeds("train events.csv --set train.epochs=1 --request-time");
    assert!(notes.contains("model.blocks=1"), "{notes}");
}

#[test]
fn a_dataset_may_have_a_preset_of_its_own_for_the_request_time() {
    let sandbox = Sandbox::empty();
    let lines = rows(60, 10).into_iter().map(|(user, item, time)| {
        format!("{}\n", json!({"reviewerID": user.to_string(), "asin": item.to_string(), "unixReviewTime": time}))
    });
    sandbox.write("datasets/beauty/reviews_Beauty_5.json", lines.collect::<String>());
    for (run, flag, blocks) in [("plain", "", 0), ("told", "--request-time", 1)] {
        sandbox.succeeds(&format!(
            "train beauty --model tempo --set train.epochs=1 {flag} --out {run}"
        ));
        let config = String::from_utf8(sandbox.read(&format!("{run}/config.toml"))).unwrap();
        assert!(config.contains(&format!("blocks = {blocks}\n")), "{config}");
    }
}
