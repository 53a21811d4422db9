//! Settings that come from a log's statistics.

use seqrec::data::{Counts, Filter, synthetic_log};
use seqrec::{Config, Overrides};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, csv, rows};

fn chosen(users: usize, items: usize, events: usize) -> Value {
    chosen_with(users, items, events, "")
}

fn chosen_with(users: usize, items: usize, events: usize, given: &str) -> Value {
    let dataset = synthetic_log(Counts { events, users, items }).into_dataset(&Filter::default());
    let given = Overrides::from_toml(&format!("data.dataset = 'none'\n{given}")).unwrap();
    let config = Config::for_log_with(&dataset.unwrap(), &given).unwrap();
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
fn the_rules_follow_the_sizes_that_are_given() {
    let sparse = |given| chosen_with(10_000, 12_000, 100_000, given);
    assert_eq!(sparse("model.dim = 32"), json!([0, 32, 0.3, "sampled-softmax", 2048]));
    assert_eq!(sparse("model.blocks = 2"), json!([2, 128, 0.5, "sampled-softmax", 2048]));
    let few = chosen_with(500, 50, 3200, "train.negatives = 10");
    assert_eq!(few, json!([1, 64, 0.25, "sampled-softmax", 10]));
}

#[test]
fn another_loss_or_rule_for_seen_items_brings_its_settings_even_over_a_stored_config() {
    let sandbox = Sandbox::empty();
    sandbox.succeeds("train demo --model tempo --set train.epochs=1 --out first");
    let cases = [
        ("train.epochs=1", "negatives = 128"),
        ("train.loss=bce", "negatives = 1"),
        ("train.negatives=7 --set train.loss=bce", "negatives = 7"),
        ("eval.seen_items=include", "seen_negatives = true"),
        ("eval.seen_items=include --set train.seen_negatives=false", "seen_negatives = false"),
    ];
    for (run, (given, expected)) in cases.into_iter().enumerate() {
        sandbox.succeeds(&format!("train first/config.toml --set {given} --out {run}"));
        let config = String::from_utf8(sandbox.read(&format!("{run}/config.toml"))).unwrap();
        assert!(config.contains(&format!("\n{expected}\n")), "{given}: {config}");
    }
}

#[test]
fn the_audit_counts_events_as_unused_only_if_training_leaves_them_out() {
    let sandbox = Sandbox::empty();
    let log = (0..3000).map(|n| (n / 300, n, 1_600_000_000 + i64::from(n)));
    sandbox.write("events.csv", csv(&Vec::from_iter(log)));
    for (model, is_cut) in [("tempo", false), ("sasrec", true)] {
        let (audit, _) = sandbox.succeeds(&format!("inspect events.csv --set model.name={model}"));
        assert_eq!(audit.contains("last training window"), is_cut, "{audit}");
    }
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
