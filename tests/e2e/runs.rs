//! Run folders: never overwritten, and resumed exactly.

use crate::sandbox::{QUICK, Sandbox, movielens, rows};

const SASREC: &str = "train ml-1m --model sasrec";

#[test]
fn four_epochs_equal_two_plus_two() {
    let sandbox = Sandbox::with_log();
    for (n, model) in
        ["tlstsrec", "setsrec --set model.reverse_epochs=2", "fpmc"].iter().enumerate()
    {
        let train = format!("train ml-1m --model {model} {QUICK}");
        let whole = sandbox.json(&format!("{train} --set train.epochs=4 --out whole{n}"));
        sandbox.succeeds(&format!("{train} --out parts{n}"));
        let (output, notes) = sandbox
            .succeeds(&format!("{train} --set train.epochs=4 --out parts{n} --resume --json"));
        assert!(!notes.contains("epoch 2/") && notes.contains("epoch 3/4"), "{notes}");
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&output).unwrap()["test"],
            whole["test"]
        );
        assert!(
            sandbox.read(&format!("whole{n}/model.seqrec"))
                == sandbox.read(&format!("parts{n}/model.seqrec"))
        );
    }
}

#[test]
fn each_run_gets_a_fresh_folder_and_a_bare_resume_finds_its_own() {
    let sandbox = Sandbox::with_log();
    sandbox.refuses("train ml-1m --resume", "no matching run to resume");
    for extra in ["", "", "--seed 1", "--model tisasrec"] {
        let model = if extra.contains("--model") { "train ml-1m" } else { SASREC };
        sandbox.succeeds(&format!("{model} {QUICK} {extra}"));
    }
    assert_eq!(
        sandbox.list("runs"),
        ["ml-1m-sasrec-1", "ml-1m-sasrec-2", "ml-1m-sasrec-3", "ml-1m-tisasrec-1"]
    );
    for (command, folder) in [
        ("train ml-1m".to_owned(), "tisasrec-1"),
        (format!("{SASREC} {QUICK}"), "sasrec-2"),
        (format!("{SASREC} --seed 1"), "sasrec-3"),
    ] {
        let report = sandbox.json(&format!("{command} --resume --set train.epochs=3"));
        assert!(report["model_file"].as_str().unwrap().contains(folder), "{command}: {report}");
        assert_eq!(report["epochs"], 3);
    }
}

#[test]
fn a_refusal_leaves_the_run_as_it_was() {
    let sandbox = Sandbox::with_log();
    sandbox.succeeds(&format!("{SASREC} {QUICK} --out run"));
    let contents = || {
        sandbox
            .list("run")
            .iter()
            .map(|name| sandbox.read(&format!("run/{name}")))
            .collect::<Vec<_>>()
    };
    let before = contents();

    sandbox.refuses(&format!("{SASREC} --out run"), "run is not empty");
    let resume = "train ml-1m --out run --resume";
    sandbox.refuses(&format!("{resume} --set model.dim=16"), "model.dim was 8 and is now 16");
    sandbox.refuses(&format!("{resume} --model tisasrec"), "model.name was \"sasrec\"");
    sandbox.refuses(&format!("{resume} --set data.min_events=6"), "data.min_events was 5");
    sandbox.refuses(&format!("{resume} --seed 9"), "train.seed was 0");
    sandbox.refuses(&format!("{resume} --set train.epochs=1"), "already reached epoch 2");
    sandbox.refuses("train demo --out run --resume", "data.dataset was \"ml-1m\"");
    let held = seqrec::RunFolder::open(sandbox.path("run")).unwrap();
    sandbox.refuses(resume, "another process is training");
    drop(held);
    let log = sandbox.read("datasets/ml-1m/ratings.dat");
    sandbox.write("datasets/ml-1m/ratings.dat", [&log[..], b"3::3::5::1\n"].concat());
    sandbox.refuses(&format!("{resume} --set train.epochs=9"), "the data's fingerprint was");
    assert!(contents() == before);
}

#[test]
fn an_edited_config_and_a_damaged_checkpoint_are_noticed_and_a_cut_write_is_harmless() {
    let sandbox = Sandbox::with_log();
    sandbox.succeeds(&format!("{SASREC} {QUICK} --out run"));
    let resume = "train ml-1m --out run --resume --set train.epochs=3";
    let (config, checkpoint) =
        (sandbox.read("run/config.toml"), sandbox.read("run/checkpoint.seqrec"));

    sandbox.write(
        "run/config.toml",
        String::from_utf8_lossy(&config).replace("dropout = 0.2", "dropout = 0.3"),
    );
    sandbox.refuses(resume, "model.dropout was 0.2 and is now 0.3");
    sandbox.write("run/config.toml", config);
    sandbox.write("run/checkpoint.seqrec", &checkpoint[..1000]);
    sandbox.refuses(resume, "checkpoint.seqrec is cut off");
    sandbox.write("run/checkpoint.seqrec.tmp", &checkpoint[..1000]);
    sandbox.write("run/checkpoint.seqrec", checkpoint);
    assert_eq!(sandbox.json(resume)["epochs"], 3);
}

#[test]
fn a_time_limit_ends_the_run_with_a_model_and_it_resumes() {
    let sandbox = Sandbox::with_log();
    for model in ["sasrec", "setsrec"] {
        let train = format!("train ml-1m --model {model} {QUICK}");
        let report = sandbox.json(&format!("{train} --max-time 0 --out {model}"));
        assert_eq!(
            (report["ending"].as_str(), report["epochs"].as_u64()),
            (Some("time_limit"), Some(0))
        );
        assert_eq!(sandbox.json(&format!("evaluate {model}/model.seqrec"))["test"], report["test"]);
        let (_, notes) = sandbox.succeeds(&format!("{train} --out {model} --resume"));
        assert!(notes.contains("epoch 2/2") && !notes.contains("reverse epoch"), "{notes}");
        assert_eq!(notes.contains("stopped the reverse model after 0 of"), model == "setsrec");
    }
    sandbox.succeeds(&format!("{SASREC} {QUICK} --out whole"));
    assert!(sandbox.read("whole/model.seqrec") == sandbox.read("sasrec/model.seqrec"));
}

#[test]
fn a_run_without_its_checkpoint_is_not_started_again_over_its_model() {
    let sandbox = Sandbox::with_log();
    sandbox.succeeds(&format!("train ml-1m {QUICK} --set model.reverse_epochs=1 --out run"));
    sandbox.succeeds("train ml-1m --model pop --out pop");
    std::fs::remove_file(sandbox.path("run/checkpoint.seqrec")).unwrap();
    sandbox.write("mine/config.toml", "[data]\ndataset = 'ml-1m'\n");
    for folder in ["run", "pop", "mine"] {
        sandbox.refuses(&format!("train ml-1m --out {folder} --resume"), "has no checkpoint");
    }
}

#[test]
fn a_bare_resume_tells_runs_apart_by_their_file() {
    let sandbox = Sandbox::empty();
    for users in [50, 60] {
        sandbox.write(&users.to_string(), movielens(&rows(users, 40)));
        sandbox.succeeds(&format!("{SASREC} {QUICK} --set data.file={users}"));
    }
    for settings in [QUICK, ""] {
        sandbox.succeeds(&format!("{SASREC} --set data.file=60 --resume"));
        let report = sandbox.json(&format!("{SASREC} {settings} --set data.file=50 --resume"));
        assert_eq!(report["data"]["users"], 50);
    }
}

#[test]
fn a_better_model_from_before_a_resume_is_not_lost() {
    let sandbox = Sandbox::with_log();
    let score =
        |report: serde_json::Value| report["validation"]["sampled"]["ndcg@10"].as_f64().unwrap();
    // Only the first and last epochs are validated, and at this rate the score goes up and down.
    let settings = "--set train.learning_rate=0.1 --set train.validate_every=99";
    let train = format!("{SASREC} {QUICK} {settings} --out run");
    let (mut before, mut setbacks) = (score(sandbox.json(&train)), 0);
    for epochs in 3..20 {
        let model = sandbox.read("run/model.seqrec");
        let after = score(sandbox.json(&format!("{train} --resume --set train.epochs={epochs}")));
        let kept =
            std::fs::read(sandbox.path(&format!("run/model-epoch-{}.seqrec", epochs - 1))).ok();
        assert!(kept == (after < before).then_some(model), "epoch {epochs}");
        (setbacks, before) = (setbacks + usize::from(after < before), after);
    }
    assert!(setbacks > 0);
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_a_run_that_resumes_exactly() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    let sandbox = Sandbox::with_log();
    let endless = "--set train.epochs=1000000 --set train.patience=1000000";
    let mut run = sandbox.command(&format!("{SASREC} {QUICK} {endless} --out run"));
    let mut child = run.stderr(Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    notes.find(|line| line.starts_with("epoch 2/")).unwrap();
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    assert!(notes.last().unwrap().contains("--resume"));
    assert_eq!(child.wait().unwrap().code(), Some(130));
    sandbox.succeeds("recommend run/model.seqrec --history 1,2");

    let epochs = String::from_utf8(sandbox.read("run/history.csv")).unwrap().lines().count() + 2;
    let cap = format!("--set train.epochs={epochs} --set train.patience=1000000");
    sandbox.succeeds(&format!("train ml-1m --out run --resume {cap}"));
    sandbox.succeeds(&format!("{SASREC} {QUICK} {cap} --out whole"));
    assert!(sandbox.read("whole/model.seqrec") == sandbox.read("run/model.seqrec"));
}
