//! Training on a user's log, and taking the model to production.

use seqrec::data::files::{LogFormat, read_files};
use seqrec::data::{Filter, TimeFormat};
use seqrec::models::ModelSettings;
use seqrec::{Config, Experiment, Recommender, device_named};

use crate::sandbox::{QUICK, Row, Sandbox, csv, movielens, rows};

fn with_csv(rows: &[Row]) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write("events.csv", csv(rows));
    sandbox
}

fn load(sandbox: &Sandbox, path: &str) -> Recommender {
    Recommender::load(sandbox.path(path), &device_named("cpu").unwrap()).unwrap()
}

fn config(sandbox: &Sandbox, run: &str) -> Config {
    Config::from_toml(load(sandbox, &format!("{run}/model.seqrec")).config()).unwrap()
}

#[test]
fn a_log_trains_tempo_on_every_row_and_its_run_can_be_repeated_and_resumed() {
    let sandbox = with_csv(&[rows(120, 40), vec![(500, 999, 1_511_600_000)]].concat());
    let report = sandbox.json(&format!("train events.csv {QUICK}"));
    assert_eq!((&report["model"], &report["data"]["users"]), (&"tempo".into(), &121.into()));
    assert_eq!(report["read"]["columns"][0]["item"], "item");
    assert_eq!(sandbox.json("evaluate runs/events-tempo-1/model.seqrec")["test"], report["test"]);
    assert_eq!(
        sandbox.json("train runs/events-tempo-1/config.toml --out again")["test"],
        report["test"]
    );

    sandbox.write("other.csv", csv(&rows(50, 40)));
    sandbox.succeeds(&format!("train other.csv {QUICK}"));
    let resumed = sandbox.json("train events.csv --resume --set train.epochs=4");
    assert_eq!(
        resumed["validation"],
        sandbox.json(&format!("train events.csv {QUICK} --set train.epochs=4"))["validation"]
    );
    sandbox.refuses("train other.csv --resume --out again", "fingerprint");
}

#[test]
fn seen_items_are_included_where_repeats_are_common() {
    for (items, rule) in [(40, "exclude"), (6, "include")] {
        let report = with_csv(&rows(60, items)).json(&format!("train events.csv {QUICK}"));
        assert_eq!(report["test"]["protocol"]["seen_items"], rule);
    }
}

#[test]
fn by_default_a_model_learns_to_choose_among_a_users_own_items() {
    // Each user loops through ten items of their own.
    let looped = (0..60).flat_map(|user| {
        (0..30).map(move |n| (user, user % 6 * 10 + (user + n) % 10, 1_511_600_000 + i64::from(n)))
    });
    let report = with_csv(&Vec::from_iter(looped)).json("train events.csv --set train.epochs=100");
    assert!(report["test"]["full"]["ndcg@10"].as_f64() > Some(0.9), "{report}");
}

#[test]
fn a_continued_model_is_not_tested_on_what_it_was_trained_on_under_another_filter() {
    let sandbox = with_csv(&rows(60, 40));
    sandbox.succeeds(&format!("train events.csv {QUICK} --out old"));
    // Without each user's last two events, every target is one that the old model was trained on.
    let all = rows(60, 40);
    let earlier = all.chunk_by(|a, b| a.0 == b.0).flat_map(|user| &user[..user.len() - 2]);
    sandbox.write("fewer.csv", csv(&Vec::from_iter(earlier.copied())));
    assert!(sandbox.json("train fewer.csv --from old/model.seqrec")["test"].is_null());
    assert_eq!(sandbox.json("train events.csv --from old/model.seqrec")["test"]["users"], 60);
}

#[test]
fn without_times_only_the_models_that_read_none_are_trained() {
    let sandbox = with_csv(&rows(60, 40));
    let untimed = format!("train events.csv --time-col none {QUICK}");
    let figures = |command: &str| sandbox.json(command)["test"]["full"].clone();
    for (model, timed) in [("", "--set model.time=false"), ("--model sasrec", "")] {
        assert_eq!(
            figures(&format!("{untimed} {model}")),
            figures(&format!("train events.csv {QUICK} {model} {timed}"))
        );
    }
    sandbox.succeeds("recommend runs/events-tempo-1/model.seqrec --history 1,2");
    sandbox.refuses(&format!("{untimed} --request-time"), "false for a log without times");
    sandbox.refuses(&format!("{untimed} --set model.time=true"), "the model tempo needs times");
    sandbox.refuses(&format!("{untimed} --model tlstsrec"), "the model tlstsrec needs times");
    sandbox.refuses(&format!("{untimed} --split time"), "a split by time needs times");
    sandbox.succeeds(&format!("train events.csv {QUICK} --model tisasrec --out timed"));
    sandbox.refuses("recommend timed/model.seqrec --log events.csv --time-col none", "needs times");
}

#[test]
fn recommend_reads_times_and_columns_as_the_training_log_was_read() {
    let sandbox = Sandbox::empty();
    let lines = rows(60, 40)
        .into_iter()
        .zip(0..)
        .map(|((user, item, _), n)| format!("{user};{item};{:02}/03/2024\n", n % 28 + 1));
    sandbox.write("export.csv", format!("who;what;date\n{}", lines.collect::<String>()));
    sandbox.succeeds(&format!(
        "train export.csv --user-col who --item-col what --model tlstsrec {QUICK} --out run"
    ));
    assert_eq!(config(&sandbox, "run").data.format.time_format, TimeFormat::DayFirst);

    sandbox.write("new.jsonl", "{\"item\":1,\"user\":\"x\",\"ts\":1709251200000}\n{\"item\":2,\"user\":\"x\",\"ts\":1709424000000}\n");
    sandbox.write("new.csv", "what,who,date\n1,x,01/03/2024\n2,x,03/03/2024\n");
    let items = |history: &str| {
        sandbox.json(&format!("recommend run/model.seqrec {history}"))["items"].clone()
    };
    let expected = items("--history 1@2024-03-01,2@2024-03-03");
    for same in [
        "--history 1@01/03/2024,2@1709424000000",
        "--history 1@Mar-1,2024,2@3-Mar-24",
        "--log new.jsonl",
        "--log new.csv",
    ] {
        assert_eq!(items(same), expected, "{same}");
    }
    assert_ne!(items("--history 1@01/03/2024,2@03/03/2024 --time-format mdy"), expected);
}

#[test]
fn a_model_of_a_published_dataset_takes_a_log_in_either_format() {
    let sandbox = Sandbox::with_log();
    sandbox.succeeds(&format!("train ml-1m --model sasrec {QUICK} --out run"));
    sandbox.write("events.csv", csv(&rows(120, 40)));
    sandbox.write("ratings.dat", movielens(&rows(120, 40)));
    let [own, table] = ["ratings.dat", "events.csv"]
        .map(|file| sandbox.json(&format!("evaluate run/model.seqrec {file}")));
    assert_eq!((&own["test"], &table["is_training_data"]), (&table["test"], &true.into()));
}

#[test]
fn under_a_split_by_time_no_later_event_reaches_the_weights() {
    const TEST_FROM: i64 = 1_511_700_000;
    let old = rows(120, 40);
    let changed = old.iter().map(|&(user, item, second)| {
        (user, if second >= TEST_FROM { (item * 7) % 50 } else { item }, second)
    });
    let [(first, weights), (second, other_weights)] = [old.clone(), changed.collect()].map(|rows| {
        let sandbox = with_csv(&rows);
        let periods = "--set eval.validation_from=2017-11-26T06:00:00Z --set eval.test_from=1511700000";
        let report = sandbox.json(&format!("train events.csv --model setsrec --set model.reverse_epochs=1 --split time {periods} {QUICK} --out run"));
        assert_eq!(sandbox.json("evaluate run/model.seqrec")["test"], report["test"]);
        (report, load(&sandbox, "run/model.seqrec").weights().unwrap())
    });
    assert_eq!(
        (weights, &first["validation"]["full"]),
        (other_weights, &second["validation"]["full"])
    );
    assert_eq!(first["test"]["new_items"], 0);
    assert!(second["test"]["new_items"].as_u64() > Some(0));
    assert!(
        first["test"]["protocol"]["split"]
            .as_str()
            .unwrap()
            .contains("test from 2017-11-26T12:40:00Z")
    );
}

#[test]
fn a_refit_trains_on_every_event_for_the_chosen_epochs_and_is_never_tested_on_them() {
    let sandbox = with_csv(&[rows(60, 40), vec![(0, 777, 1_600_000_000)]].concat());
    let (output, notes) = sandbox.succeeds(&format!(
        "train events.csv {QUICK} --set train.epochs=7 --refit --out run --json"
    ));
    let report: serde_json::Value = serde_json::from_str(&output).unwrap();
    let best = report["best_epoch"].as_u64().unwrap();
    assert!(notes.contains(&format!("refit epoch {best}/{best}")), "{notes}");
    let events = |file| {
        load(&sandbox, file)
            .item_vectors()
            .unwrap()
            .iter()
            .map(|item| u64::from(item.events))
            .sum::<u64>()
    };
    assert_eq!(events("run/model.seqrec"), report["data"]["events"]);
    assert_eq!(events("run/model-validated.seqrec") + 2 * 60, report["data"]["events"]);

    assert_eq!(sandbox.json("evaluate run/model-validated.seqrec")["test"], report["test"]);
    sandbox.refuses("evaluate run/model.seqrec", "may have been trained on, from 2020-09-13");
    sandbox.write("later.csv", csv(&[(1, 3, 1_600_000_001)]));
    let later = sandbox.json("evaluate run/model.seqrec events.csv later.csv");
    assert_eq!(
        (&later["test"]["users"], &later["test"]["users_with_trained_target"]),
        (&1.into(), &59.into())
    );
    let continued = sandbox.json("train events.csv --from run/model.seqrec");
    assert!(continued["test"].is_null() && continued["validation"].is_object());

    let refitted = sandbox.read("run/model.seqrec");
    sandbox.succeeds("train events.csv --out run --resume --set train.epochs=10");
    assert!(sandbox.read("run/model-earlier-refit.seqrec") == refitted);
}

#[test]
fn a_warm_start_keeps_old_vectors_and_time_scales_and_adds_new_items() {
    let old = rows(60, 40).into_iter().map(|(user, item, second)| (user, item + 10, second));
    let sandbox = with_csv(&Vec::from_iter(old.clone()));
    // The new item sorts first, so every old one moves, and item 10 is gone.
    let newer = old.map(|(user, item, second)| {
        (user, if item == 10 { 1 } else { item }, second * 2 - 1_500_000_000)
    });
    sandbox.write("newer.csv", csv(&Vec::from_iter(newer)));
    sandbox.succeeds(&format!("train events.csv --model tlstsrec {QUICK} --out old"));
    sandbox.succeeds(
        "train newer.csv --from old/model.seqrec --set train.learning_rate=1e-30 --out new",
    );

    let (old, new) = (load(&sandbox, "old/model.seqrec"), load(&sandbox, "new/model.seqrec"));
    let (before, after) = (old.item_vectors().unwrap(), new.item_vectors().unwrap());
    assert_eq!((after[0].item, after.len()), ("1", before.len() + 1));
    assert!(
        before
            .iter()
            .zip(&after[1..])
            .all(|(old, new)| (old.item, &old.vector) == (new.item, &new.vector))
    );
    let items = |run| {
        sandbox.json(&format!("recommend {run}/model.seqrec --history 11@0,12@9000 --deny 1"))["items"].clone()
    };
    assert_eq!(items("old"), items("new"));

    sandbox.refuses(
        "train newer.csv --from old/model.seqrec --set model.dim=16",
        "model.dim was 8 and is now 16",
    );
    sandbox.refuses("train newer.csv --from old/model.seqrec --model sasrec", "model.name");
    sandbox.succeeds(
        "train newer.csv --from old/model.seqrec --out new --resume --set train.epochs=3",
    );
}

#[test]
fn training_in_memory_gives_the_programs_model() {
    let sandbox = with_csv(&rows(60, 40));
    sandbox.succeeds("train events.csv --set train.epochs=2 --threads 1 --out run");
    let log = read_files(&[sandbox.path("events.csv")], &LogFormat::default()).unwrap();
    let dataset = log.into_dataset(&Filter::default()).unwrap();
    let mut config = Config::for_log(&dataset, ModelSettings::named("tempo").unwrap());
    config.train.epochs = 2;
    let experiment = Experiment::new(&config, &dataset, &device_named("cpu").unwrap());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let (trained, _) = pool.install(|| experiment.train(|_| {})).unwrap();
    assert_eq!(trained.weights().unwrap(), load(&sandbox, "run/model.seqrec").weights().unwrap());
}
