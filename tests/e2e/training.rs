//! Training from the command line.

use seqrec::data::KnownDataset;
use seqrec::models::ModelSettings;
use serde_json::json;

use crate::sandbox::{QUICK, Sandbox, rows};

#[test]
fn on_the_demo_the_models_that_read_time_beat_sasrec() {
    let sandbox = Sandbox::empty();
    let ndcg = |arguments| {
        let report = sandbox.json(&format!("train demo --model {arguments}"));
        report["test"]["full"]["ndcg@10"].as_f64().unwrap()
    };
    let (pop, sasrec) = (ndcg("pop"), ndcg("sasrec"));
    assert!(sasrec > pop + 0.1, "{sasrec} against {pop}");
    for model in ["setsrec", "tlstsrec --set train.epochs=8", "tempo --set train.epochs=8"] {
        let timed = ndcg(model);
        assert!(timed > sasrec + 0.05, "{model}: {timed} against {sasrec}");
    }
}

#[test]
fn a_run_fills_its_folder_and_evaluate_repeats_its_figures() {
    let sandbox = Sandbox::with_log();
    for model in ModelSettings::all().iter().map(ModelSettings::name) {
        let settings = if model == "pop" { "" } else { QUICK };
        let report = sandbox.json(&format!("train ml-1m --model {model} {settings}"));
        let folder = format!("runs/ml-1m-{model}-1");
        assert_eq!((&report["model"], &report["device"]), (&json!(model), &json!("cpu")));
        assert!(
            report["best_epoch"].is_u64()
                && report["ms_per_step"].is_f64()
                && report["seconds"].is_f64()
        );
        for stage in ["validation", "test"] {
            assert_eq!(report[stage]["users"], 120);
            assert_eq!(report[stage]["protocol"]["split"], "leave-one-out");
            for metric in ["hr@5", "hr@10", "ndcg@5", "ndcg@10", "mrr"] {
                assert!(
                    ["sampled", "full"]
                        .iter()
                        .all(|ranking| report[stage][ranking][metric].is_f64())
                );
            }
        }
        let stored: serde_json::Value =
            serde_json::from_slice(&sandbox.read(&format!("{folder}/metrics.json"))).unwrap();
        assert_eq!(stored, report);
        let files = sandbox.list(&folder);
        let expected =
            ["checkpoint.seqrec", "config.toml", "history.csv", "metrics.json", "model.seqrec"];
        assert!(
            expected[usize::from(model == "pop")..]
                .iter()
                .all(|name| files.iter().any(|file| file == name)),
            "{files:?}"
        );
        assert_eq!(
            sandbox.json(&format!("evaluate {folder}/model.seqrec"))["test"],
            report["test"]
        );
    }
}

#[test]
fn the_stored_config_reruns_the_run_and_a_seed_changes_it() {
    let sandbox = Sandbox::with_log();
    sandbox.succeeds(&format!(
        "train ml-1m {QUICK} --set data.iterate=false --set model.reverse_epochs=2 --seed 5 --out a"
    ));
    sandbox.succeeds("train a/config.toml --out b");
    assert!(sandbox.read("a/model.seqrec") == sandbox.read("b/model.seqrec"));
    let [same, other] = ["5", "6"]
        .map(|seed| sandbox.json(&format!("train a/config.toml --seed {seed}"))["test"].clone());
    assert_ne!(same, other);
}

#[test]
fn every_model_has_a_preset_on_every_dataset_that_reads_back() {
    let sandbox = Sandbox::empty();
    for dataset in KnownDataset::ALL {
        for model in ModelSettings::all().iter().map(ModelSettings::name) {
            let (text, _) = sandbox.succeeds(&format!("models {model} --dataset {dataset}"));
            let config = seqrec::Config::from_toml(&text).unwrap();
            assert_eq!(
                (config.data.dataset, config.model.name(), config.to_toml()),
                (Some(dataset), model, text)
            );
            let preset = format!("{}/configs/{dataset}/{model}.toml", env!("CARGO_MANIFEST_DIR"));
            let named = seqrec::Config::from_toml(&std::fs::read_to_string(preset).unwrap());
            assert_eq!(named.unwrap(), config);
        }
    }
}

#[test]
fn a_setting_can_be_turned_off_and_a_config_saved_on_windows_is_read() {
    let sandbox = Sandbox::empty();
    let text = "\u{feff}[data]\r\ndataset = \"Demo\"\r\nmax_users = 10\r\n";
    sandbox.write("plain.toml", text);
    sandbox.write("wide.toml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    for file in ["plain.toml", "wide.toml"] {
        assert_eq!(sandbox.json(&format!("inspect {file}"))["users"], 10);
    }
    assert_eq!(sandbox.json("inspect plain.toml --set data.max_users=none")["users"], 4000);
}

#[test]
fn steam_and_userbehavior_train_and_report_repeats_under_their_own_rules() {
    let mut log = rows(120, 40);
    // The first 30 users end by going back to their first item.
    let firsts: Vec<_> =
        (0..30).map(|user| *log.iter().find(|row| row.0 == user).unwrap()).collect();
    log.extend(firsts.iter().map(|&(user, item, _)| (user, item, 1_512_300_000)));
    let steam = log.iter().map(|(user, item, time)| {
        let date = format!("{}-01-01", 1700 + (time - 1_511_600_000) / 2000);
        format!("{{u'username': u'{user}', u'product_id': u'{item}', u'date': u'{date}'}}\n")
    });
    let sandbox = Sandbox::empty();
    sandbox.write("data/steam/steam_reviews.json", steam.collect::<String>());
    let taobao = log.iter().map(|(user, item, time)| format!("{user},{item},1,pv,{time}\r\n"));
    sandbox.write("data/userbehavior/UserBehavior.csv", taobao.collect::<String>());

    for (dataset, rule) in [("steam", "exclude"), ("userbehavior", "include")] {
        let report = sandbox
            .json(&format!("train {dataset} {QUICK} --set data.min_events=5 --data-dir data"));
        let test = &report["test"];
        assert_eq!(
            (&report["model"], &test["protocol"]["seen_items"]),
            (&json!("tlstsrec"), &json!(rule))
        );
        assert_eq!(
            (&test["new_targets"]["users"], &test["repeated_targets"]["users"]),
            (&json!(90), &json!(30))
        );
        assert_eq!(test["repeated_targets"]["full"]["mrr"] == 0.0, rule == "exclude");
    }
    let evaluate = "evaluate runs/steam-tlstsrec-1/model.seqrec --data-dir data";
    assert!(sandbox.succeeds(evaluate).0.contains("the 30 repeated targets are misses"));
    assert_ne!(
        sandbox.json(&format!("{evaluate} --include-seen"))["test"]["repeated_targets"]["full"]["mrr"],
        0.0
    );
}

#[test]
fn every_user_is_evaluated_or_counted() {
    let sandbox = Sandbox::with_log();
    sandbox.succeeds("train ml-1m --model pop --set data.min_events=1 --out run");
    let extra = "short::1::5::1\nshort::2::5::2\nnew::1::5::1\nnew::2::5::2\nnew::unknown::5::3\n";
    sandbox.write(
        "newer.dat",
        [&sandbox.read("datasets/ml-1m/ratings.dat"), extra.as_bytes()].concat(),
    );
    let result = sandbox.json("evaluate run/model.seqrec newer.dat");
    let counts = ["users", "users_too_short", "users_with_unknown_target", "users_with_small_pool"];
    assert_eq!(counts.map(|key| result["test"][key].as_u64().unwrap()), [120, 1, 1, 120]);
    assert_eq!(result["is_training_data"], false);
}

#[test]
fn progress_is_plain_lines_off_a_terminal_and_no_test_gives_no_test_figures() {
    let sandbox = Sandbox::with_log();
    let (output, notes) =
        sandbox.succeeds(&format!("train ml-1m --model sasrec {QUICK} --no-test"));
    assert!(
        notes.contains("epoch 1/2  loss ")
            && notes.contains("val NDCG@10")
            && notes.contains(" left"),
        "{notes}"
    );
    assert!(notes.contains("SASRec paper") && !notes.contains(['\r', '\x1b']), "{notes}");
    assert!(output.contains("\nvalidation") && !output.contains("\ntest"), "{output}");
}

#[test]
fn every_loss_learns_the_demo_with_the_settings_that_suit_it() {
    let sandbox = Sandbox::empty();
    let ndcg = |report: serde_json::Value| report["test"]["full"]["ndcg@10"].as_f64().unwrap();
    let pop = ndcg(sandbox.json("train demo --model pop"));
    let losses = [
        ("gbce", 256, "sampled"),
        ("bpr", 1, "sampled"),
        ("sampled-softmax", 1024, "full"),
        ("softmax", 1, "full"),
    ];
    for (loss, negatives, ranking) in losses {
        let found = ndcg(
            sandbox
                .json(&format!("train demo --model sasrec --set train.loss={loss} --out {loss}")),
        );
        assert!(found > pop + 0.1, "{loss}: {found} against {pop}");
        let config = String::from_utf8(sandbox.read(&format!("{loss}/config.toml"))).unwrap();
        assert!(config.contains(&format!("negatives = {negatives}\n")), "{config}");
        assert!(config.contains(&format!("choose_by = \"{ranking}\"")), "{config}");
    }
}

#[test]
fn a_setting_that_is_given_beats_the_one_that_suits_the_loss() {
    let text = "data.dataset = 'demo'\neval.choose_by = 'sampled'\n[train]\nnegatives = 7\nloss = 'sampled-softmax'";
    let config = seqrec::Config::from_toml(text).unwrap();
    assert_eq!(
        (config.train.negatives, config.eval.choose_by),
        (7, seqrec::eval::Ranking::Sampled)
    );
    assert_eq!(seqrec::Config::from_toml(&config.to_toml()).unwrap(), config);
}
