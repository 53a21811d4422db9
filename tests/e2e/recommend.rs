//! Serving, through the library and the program.

use std::process::Stdio;

use seqrec::data::{KnownDataset, LeaveOneOut, Stage};
use seqrec::eval::Metrics;
use seqrec::{DataSettings, DataStore, Device, Recommender, Request, Timestamp};
use serde_json::{Value, json};

use crate::sandbox::{QUICK, Sandbox, movielens, rows};

fn trained(model: &str) -> (Sandbox, Value) {
    let sandbox = Sandbox::with_log();
    let report = sandbox.json(&format!("train ml-1m --model {model} {QUICK} --out run"));
    (sandbox, report)
}

fn items(answer: &Value) -> Vec<&str> {
    answer["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["item"].as_str().unwrap())
        .collect()
}

#[test]
fn metrics_from_recommendations_equal_those_of_evaluation_at_any_batch_size() {
    for model in ["setsrec --set model.reverse_epochs=3", "tlstsrec --set eval.seen_items=include"]
    {
        let (sandbox, report) = trained(model);
        let recommender =
            Recommender::from_bytes(&sandbox.read("run/model.seqrec"), &Device::flex()).unwrap();
        let store = DataStore::new(sandbox.path("datasets"));
        let dataset =
            store.load(&DataSettings::new(KnownDataset::MovieLens1M), &mut |_| {}).unwrap();
        let cases = LeaveOneOut::new(&dataset).cases(Stage::Test);
        let requests = cases.iter().map(|case| {
            // Newest first, because a request is sorted by time.
            let events = case.history.events.iter().rev();
            Request::new(events.map(|event| (dataset.items().name(event.item), event.time)))
                .top(usize::MAX)
        });
        let requests: Vec<_> = requests.cycle().take(1000).collect();

        let answers = recommender.recommend_all(&requests).unwrap();
        let ranks = cases.iter().zip(&answers).map(|(case, answer)| {
            let target = dataset.items().name(case.target);
            answer
                .items
                .iter()
                .position(|suggestion| suggestion.item == target)
                .map(|place| place + 1)
        });
        assert_eq!(json!(Metrics::of_ranks(ranks)), report["test"]["full"], "{model}");
        for size in [1, 7] {
            let parts = requests[..120]
                .chunks(size)
                .flat_map(|part| recommender.recommend_all(part).unwrap());
            assert!(parts.eq(answers[..120].iter().cloned()), "{model} in batches of {size}");
        }
    }
}

#[test]
fn setsrec_augments_a_short_history_when_it_recommends() {
    let (sandbox, _) = trained("setsrec --set model.reverse_epochs=3 --set train.add_back=false");
    let recommender = Recommender::load(sandbox.path("run/model.seqrec"), &Device::flex()).unwrap();
    let without_pseudo_events = seqrec::eval::Scorer::new(recommender.model(), None);
    for (length, is_short) in [(3, true), (30, false)] {
        let named: Vec<_> = (0..length)
            .map(|n| (n.to_string(), Timestamp::from_seconds(60 * n).unwrap()))
            .collect();
        let event = |(item, time): &(String, _)| seqrec::data::Event {
            item: recommender.items().get(item).unwrap(),
            time: *time,
        };
        let events: Vec<_> = named.iter().map(event).collect();
        let history = [seqrec::data::History::new(&events)];
        let bare =
            without_pseudo_events.top_k(&history, 1, |_| history[0].seen()).unwrap()[0][0].score;
        let served = recommender.recommend(&Request::new(named)).unwrap().items[0].score;
        assert_eq!(served != bare, is_short);
    }
}

#[test]
fn the_model_file_needs_nothing_else_and_states_its_seen_item_rule() {
    let (sandbox, _) = trained("tlstsrec");
    std::fs::rename(sandbox.path("run/model.seqrec"), sandbox.path("moved")).unwrap();
    ["run", "datasets"]
        .iter()
        .for_each(|name| std::fs::remove_dir_all(sandbox.path(name)).unwrap());

    let recommend = "recommend moved --history 3@2024-01-01,5@1704070800 -k 100";
    let (table, notes) = sandbox.succeeds(recommend);
    assert!(
        table.starts_with("rank") && notes.contains("excluded; --include-seen"),
        "{table}{notes}"
    );
    let (default, turned) =
        (sandbox.json(recommend), sandbox.json(&format!("{recommend} --include-seen")));
    assert_eq!(
        (&default["seen_items"], &turned["seen_items"]),
        (&json!("exclude"), &json!("include"))
    );
    let mut unseen = items(&turned);
    unseen.retain(|item| !["3", "5"].contains(item));
    assert_eq!((items(&default), items(&turned).len()), (unseen, 40));
    sandbox.refuses("recommend moved --history 3,5", "write ID@TIME");
    sandbox.refuses("recommend moved --history 3@1700000000000", "milliseconds");
}

#[test]
fn unknown_items_are_reported_and_an_empty_history_gets_labelled_popular_items() {
    let (sandbox, _) = trained("sasrec");
    sandbox.succeeds("train ml-1m --model pop --out pop");
    let popular = sandbox.json("recommend pop/model.seqrec --history 1 --include-seen");
    for history in ["", "nothing@5,known@6"] {
        let answer = sandbox.json(&format!("recommend run/model.seqrec --history={history}"));
        assert_eq!(
            (&answer["popularity_fallback"], &answer["items"]),
            (&json!(true), &popular["items"])
        );
    }
    let partly = sandbox.json("recommend run/model.seqrec --history 1,01,2");
    assert_eq!(
        (&partly["popularity_fallback"], &partly["unknown_items"]),
        (&json!(false), &json!(["01"]))
    );
    assert_eq!(
        partly["items"],
        sandbox.json("recommend run/model.seqrec --history 1@5,2@9")["items"]
    );
}

#[test]
fn ids_come_back_as_they_were_and_stay_text_on_a_terminal() {
    let ids = ["0", "007", "7", "NA", "9007199254740993", "雪だるま", "a@b", "\x1b[2Jgone"];
    let sandbox = Sandbox::empty();
    let lines = ids.iter().enumerate().map(|(n, id)| format!("{}::{id}::5::{n}\n", ids[n / 4]));
    sandbox.write("odd.dat", lines.collect::<String>());
    sandbox.succeeds(
        "train ml-1m --model pop --set data.file=odd.dat --set data.min_events=1 --out run",
    );
    let answer = sandbox.json("recommend run/model.seqrec --log odd.dat --user 007 --include-seen");
    assert!(
        answer["user"] == "007" && ids.iter().all(|id| items(&answer).contains(id)),
        "{answer}"
    );
    assert_eq!(
        sandbox.json("recommend run/model.seqrec --history a@b")["unknown_items"],
        json!([])
    );
    let (table, _) = sandbox.succeeds("recommend run/model.seqrec --history 7");
    assert!(table.contains(r"\u{1b}[2Jgone") && !table.contains('\x1b'), "{table}");
}

#[test]
fn every_user_of_a_log_gets_a_line_and_a_closed_pipe_ends_quietly() {
    let (sandbox, _) = trained("sasrec");
    // One user is too short for the training filter.
    sandbox.write("large.dat", movielens(&rows(3000, 40)) + "short::1::5::1\n");
    let recommend = "recommend run/model.seqrec --log large.dat --json";
    assert_eq!(sandbox.succeeds(recommend).0.lines().count(), 3001);
    sandbox.refuses(&format!("{recommend} --user nobody"), "has no user \"nobody\"");

    let mut child =
        sandbox.command(recommend).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("error"));
}

#[test]
fn a_recommender_can_be_shared_between_threads() {
    let (sandbox, _) = trained("sasrec");
    let recommender = Recommender::load(sandbox.path("run/model.seqrec"), &Device::flex()).unwrap();
    let request = Request::new([("3", Timestamp::from_micros(0))]);
    let expected = recommender.recommend(&request).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(recommender.recommend(&request).unwrap(), expected));
        }
    });
}
