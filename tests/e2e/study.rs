//! `seqrec study` and `seqrec does-time-help`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rand::RngExt;
use seqrec::data::{Purpose, random};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, csv};

const SMALL: &str = "set = { model.dim = 8, train.batch_size = 16, train.validate_every = 1 }\n";

fn labels(section: &Value) -> Vec<&str> {
    let rows = section["comparison"]["rows"].as_array().unwrap().iter();
    rows.map(|row| row["label"].as_str().unwrap()).collect()
}

#[test]
fn a_study_that_is_killed_again_and_again_ends_with_the_same_tables() {
    let sandbox = Sandbox::with_log();
    let study = "data = 'ml-1m'\nmodels = ['pop', 'fpmc', 'sasrec', 'setsrec']\nmax_epochs = 12\n";
    sandbox.write("s.toml", [study, SMALL].concat());
    let (whole, _) = sandbox.succeeds("study s.toml --out whole --format csv");

    for _ in 0..3 {
        let mut command = sandbox.command("study s.toml --out parts");
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        // When one run ends, the other worker is in the middle of its own.
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(lines.map(Result::unwrap).any(|line| line.contains("validation NDCG@10")));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    let (parts, notes) = sandbox.succeeds("study s.toml --out parts --format csv");
    assert!((1..=9).contains(&notes.matches("validation NDCG@10").count()), "{notes}");
    assert_eq!(parts, whole);
    let (again, notes) = sandbox.succeeds("study s.toml --out parts --format csv");
    assert!(again == whole && notes.contains("0 of 12 runs are left"), "{notes}");
    assert_eq!(notes.matches("Reading").count(), 1, "{notes}");
}

#[test]
fn it_goes_on_past_missing_data_and_a_failed_run_and_shares_runs_among_tables() {
    let sandbox = Sandbox::with_log();
    let parts = "
        [[part]]
        title = 'Main'
        models = ['pop', 'sasrec']
        variants.wild = { model.name = 'sasrec', train.learning_rate = 1e30 }
        published.ml-1m = { source = 'a paper', metrics = ['hr@10'], rows.pop = [0.4321] }
        [[part]]
        title = 'Width'
        models = ['sasrec', 'bpr']
        grid.model.dim = [4, 8]";
    sandbox.write(
        "s.toml",
        ["data = ['Beauty', 'ml-1m', 'gone.csv']\nseeds = [3]\nmax_epochs = 2\n", SMALL, parts]
            .concat(),
    );
    let (listing, _) = sandbox.succeeds("study s.toml --dry-run");
    for expected in
        ["6 of 6 runs are left", "seqrec fetch beauty", "gone.csv is no file", "ml-1m is a sample"]
    {
        assert!(listing.contains(expected), "{listing}");
    }

    let (status, output, notes) = sandbox.run("study s.toml --json");
    assert!(status == Some(1) && notes.contains("1 of the runs failed"), "{notes}");
    let results: Value = output.parse().unwrap();
    assert_eq!(results, sandbox.text("runs/study-s/results.json").parse::<Value>().unwrap());
    let [main, width] = [0, 1].map(|n| &results["sections"][n]);
    assert_eq!(
        (labels(main), &results["failures"][0]["label"]),
        (vec!["pop", "sasrec"], &json!("wild"))
    );
    assert_eq!(main["comparison"]["rows"][1]["folders"], width["comparison"]["rows"][1]["folders"]);
    assert_eq!(width["comparison"]["differences"].as_array().unwrap().len(), 4);
    assert_eq!(
        width["curves"][1]["points"][1][1],
        width["comparison"]["rows"][3]["sampled"]["ndcg@10"]
    );
    let page = sandbox.text("runs/study-s/report.html");
    assert!(page.contains("Main, on a sample of ml-1m") && !page.contains("a paper"));

    // A study's run is the run that `train` gives.
    let alone = sandbox.json(
        "train ml-1m --model sasrec --seed 3 --threads 1 --set model.dim=8 --set train.epochs=2 \
         --set train.batch_size=16 --set train.validate_every=1",
    );
    assert_eq!(alone["test"]["full"]["mrr"], main["comparison"]["rows"][1]["full"]["mrr"]["mean"]);
}

#[test]
fn settings_are_chosen_on_validation_and_the_others_never_meet_the_test() {
    let sandbox = Sandbox::with_log();
    let study = "data = 'ml-1m'\nmodels = 'sasrec'\nseeds = [0, 1]\nmax_epochs = 6\nchoose = true\n\
                 grid.train.learning_rate = [1e-6, 0.02, 1e-5]\n";
    sandbox.write("s.toml", [study, SMALL].concat());
    let section = sandbox.json("study s.toml --out out")["sections"][0].clone();
    assert_eq!(labels(&section), ["sasrec learning_rate=0.02"]);
    assert_eq!(section["comparison"]["rows"][0]["seeds"], json!([0, 1]));

    sandbox.write("s.toml", [&study.replace("[0, 1]", "[0, 1, 2]"), SMALL].concat());
    let (listing, _) = sandbox.succeeds("study s.toml --out out --dry-run");
    assert!(listing.contains("1 of 5 runs are left,"), "{listing}");

    let data = sandbox.list("out").into_iter().find(|name| name.starts_with("ml-1m")).unwrap();
    let runs = sandbox.list(&format!("out/{data}")).into_iter();
    let runs = runs.map(|run| {
        sandbox.text(&format!("out/{data}/{run}/metrics.json")).parse::<Value>().unwrap()
    });
    let runs = Vec::from_iter(runs);
    assert_eq!(
        Vec::from_iter(runs.iter().map(|run| run.get("test").is_some())),
        [false, true, false, true]
    );
    assert!(
        (0..3)
            .all(|n| section["trials"][n]["validation"]
                == runs[n]["validation"]["sampled"]["ndcg@10"])
    );
}

#[test]
fn narrower_settings_win_and_a_subset_has_a_report_of_its_own() {
    let sandbox = Sandbox::with_log();
    sandbox.write("log.csv", csv(&crate::sandbox::rows(30, 30)));
    let study = "data = ['ml-1m', 'log.csv']\nseeds = [0]\nmax_epochs = 1\nmodels = ['pop', 'fdsa']\n\
                 grid.train.batch_size = [8, 32]\nvariants.own = { model.name = 'bpr', train.batch_size = 64 }\n\
                 on.'log.csv' = { max_epochs = 2, set.data.items = 'gone.csv' }\n";
    sandbox.write("s.toml", [study, SMALL].concat());
    let results = sandbox.json("study s.toml --out out");
    let [whole, own] = [0, 1].map(|n| &results["sections"][n]);
    assert_eq!(labels(whole), ["pop", "fdsa batch_size=8", "fdsa batch_size=32", "own"]);
    assert_eq!(
        (labels(own), &own["comparison"]["rows"][1]["epoch_cap"]),
        (vec!["pop", "own"], &json!(2))
    );
    assert!(results["missing"][0].as_str().unwrap().contains("gone.csv"));
    sandbox.succeeds("study s.toml --out out --only log.csv");
    let pages =
        ["report.html", "report-log-csv.html"].map(|page| sandbox.text(&format!("out/{page}")));
    assert_eq!(pages.map(|page| page.contains("ml-1m")), [true, false]);
}

#[test]
fn a_faulty_study_is_refused_before_anything_is_trained() {
    let sandbox = Sandbox::with_log();
    let start = "data = 'ml-1m'\nmodels = ['sasrec', 'hstu']\n";
    for (more, expected) in [
        ("seed = [1]", "unknown field `seed`"),
        ("seeds = 3", "expected a sequence"),
        ("seeds = [1, 1]", "has 1 twice"),
        ("set.model.dimm = 4", "the nearest is `model.dim`"),
        ("grid.model.dim = 4", "needs a list of values"),
        ("grid.model.dim = [8, 1]", "for \"sasrec dim=1\", model.dim is 1"),
        ("grid.model.bins = [8, 16]", "none of its models has"),
        ("grid.train.seed = [1, 2]", "is set by `seeds`"),
        ("grid.eval.negatives = [20, 30]", "could not be compared"),
        ("grid.model.request_time = [true]", "could not be compared"),
        ("grid.data.min_events = [5, 6]", "keys of [data]"),
        ("variants.deep.model.blocks = 3", "needs a model.name"),
        ("set.model.bins = 8", "none of its models has"),
        ("grid.model.name = ['bpr']", "is set by `models`"),
        ("set.data.log = 'other.csv'", "is named by `data`"),
        ("set.run.from = 'model.seqrec'", "not for a study"),
        (
            "published.ml-1m = { source = '', metrics = ['mrr'], rows.SASRec = [1.0] }",
            "the rows are",
        ),
        ("against = 'pop'", "the rows are"),
        ("[on.steam]\nmax_epochs = 1", "not among the study's data"),
        ("[[part]]\nmodels = 'pop'", "`models` belongs in a [[part]]"),
    ] {
        sandbox.write("s.toml", [start, more].concat());
        sandbox.refuses("study s.toml", expected);
    }
    assert!(sandbox.list("runs").is_empty());
    sandbox.write("s.toml", start);
    sandbox.refuses("study s.toml --quick", "no [quick] table");
    sandbox.refuses("study s.toml --out datasets", "is no study's folder");
    sandbox.refuses("study s.toml --data-dir nowhere", "none of the study's data is here");
    sandbox.refuses("study nothing.toml", "cannot read nothing.toml");
}

#[test]
fn the_built_in_studies_run() {
    let sandbox = Sandbox::with_log();
    sandbox.write("datasets/beauty/reviews_Beauty_5.json", String::from_iter(crate::sandbox::rows(40, 20).iter().map(
        |(user, item, time)| json!({"reviewerID": user.to_string(), "asin": item.to_string(), "unixReviewTime": time}).to_string() + "\n",
    )));
    for (paper, sections) in [("setsrec", 5), ("tlstsrec", 5)] {
        let results = sandbox.json(&format!("study {paper} --quick --only beauty"));
        assert_eq!(results["sections"].as_array().unwrap().len(), sections, "{paper}");
        if paper == "tlstsrec" {
            // The window makes neighbouring bins alike, and nothing else does.
            let embeddings = &results["sections"][1]["embeddings"];
            let [with, without] =
                [0, 1].map(|n| embeddings[n]["cosines"][20][21].as_f64().unwrap());
            assert!(with > 0.9 && without < 0.5, "{with} {without}");
            assert!(results["missing"][0].as_str().unwrap().starts_with("fdsa on beauty"));
        }
    }
    sandbox.write("mine.csv", csv(&crate::sandbox::rows(40, 20)));
    let sections = sandbox.json("study setsrec --quick --on mine.csv")["sections"].clone();
    assert!((0..5).all(|n| sections[n]["data"] == "mine.csv"), "{sections}");
    assert!(sandbox.succeeds("study baselines --only ml-1m --dry-run").0.contains("42 of 42 runs"));
}

#[test]
fn time_is_found_to_help_where_it_decides_the_next_item_and_not_where_it_is_noise() {
    let sandbox = Sandbox::empty();
    for (is_telling, expected) in [(true, "helps"), (false, "no evidence")] {
        let mut rng = random(5, Purpose::Demo, [0, 0]);
        let mut log = Vec::new();
        for user in 0..300 {
            let (mut item, mut second) = (rng.random_range(0..60), 1_600_000_000);
            for _ in 0..10 {
                let is_long = rng.random_bool(0.5);
                second += if is_long { 90_000 } else { 20 };
                log.push((user, item, second));
                let is_far = if is_telling { is_long } else { rng.random_bool(0.5) };
                item = (item + if is_far { 5 } else { 1 }) % 60;
            }
        }
        sandbox.write("log.csv", csv(&log));
        let results = sandbox.json(
            "does-time-help log.csv --set model.dim=16 --set model.blocks=1 --set train.epochs=15",
        );
        assert_eq!(results["verdict"]["answer"], expected, "{}", results["verdict"]);

        // A model keeps the gaps that it was trained with.
        for row in &results["sections"][0]["comparison"]["rows"].as_array().unwrap()[1..] {
            let run = row["folders"][0].as_str().unwrap();
            let stored: Value = sandbox.text(&format!("{run}/metrics.json")).parse().unwrap();
            assert_eq!(
                sandbox.json(&format!("evaluate {run}/model.seqrec"))["test"],
                stored["test"]
            );
            let [near, far] = [1_600_000_020, 1_600_090_000].map(|second| {
                sandbox.json(&format!(
                    "recommend {run}/model.seqrec --history 1@1600000000,2@{second}"
                ))
            });
            assert_eq!(near == far, row["label"] == "no times");
        }
    }
    sandbox.refuses("does-time-help log.csv --model sasrec", "reads no time");
    sandbox.refuses("does-time-help log.csv --time-col none", "needs times");
}
