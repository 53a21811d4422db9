//! Serving, through the library and the program.

use std::process::Stdio;

use seqrec::data::{KnownDataset, LeaveOneOut, Stage};
use seqrec::eval::Metrics;
use seqrec::models::{AnyModel, Model};
use seqrec::{DataSettings, DataStore, Device, ItemList, Recommender, Request, Timestamp};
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
    sandbox.refuses("recommend moved --history 3@03/04/2024", "--time-format dmy");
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

#[test]
fn lists_apply_before_the_best_are_chosen_and_change_no_score() {
    // This model has a prior, and gives a short history pseudo events.
    let (sandbox, _) = trained("setsrec --set model.reverse_epochs=1");
    let recommender = Recommender::load(sandbox.path("run/model.seqrec"), &Device::flex()).unwrap();
    let ids = |step| (0..40).step_by(step).map(|id: u32| id.to_string()).chain(["new".to_owned()]);
    let [even, thirds, none]: [ItemList; 3] =
        [ids(2).collect(), ids(3).collect(), ids(1).take(0).collect()];
    let (mut requests, mut expected) = (Vec::new(), Vec::new());
    // The second history gets the popularity fallback.
    for history in ["4", "new"] {
        let plain = Request::new([(history, Timestamp::from_micros(0))]).top(5);
        let all = recommender.recommend(&plain.clone().top(99)).unwrap().items;
        let mut case = |request, keeps: fn(u32) -> bool| {
            let kept = all.iter().filter(|each| keeps(each.item.parse().unwrap()));
            expected.push(kept.take(5).cloned().collect::<Vec<_>>());
            requests.push(request);
        };
        case(plain.clone().allow(&even), |id| id % 2 == 0);
        case(plain.clone().allow(&thirds), |id| id % 3 == 0);
        case(plain.clone().deny(&even), |id| id % 2 != 0);
        case(plain.clone().allow(&even).deny(&thirds), |id| id % 2 == 0 && id % 3 != 0);
        case(plain.clone().allow(&none), |_| false);
        case(plain.deny(&none), |_| true);
    }
    let answers = recommender.recommend_all(&requests).unwrap();
    assert_eq!(answers.into_iter().map(|answer| answer.items).collect::<Vec<_>>(), expected);

    let ask = "recommend run/model.seqrec --history 4@1 --allow 4,6,8,nine --deny 6 --json";
    let (answer, notes) = sandbox.succeeds(ask);
    assert_eq!(items(&answer.parse().unwrap()), ["8"]);
    assert!(notes.contains("Ignored in --allow, as unknown to the model: nine"), "{notes}");
}

#[test]
fn similar_items_are_ranked_by_cosine() {
    let sandbox = Sandbox::empty();
    // Item 77 is only ever a test target.
    let mut log = rows(120, 40);
    log.extend((0..5).map(|user| (user, 77, 2_000_000_000)));
    sandbox.write("datasets/ml-1m/ratings.dat", movielens(&log));
    sandbox.json(&format!("train ml-1m --model sasrec {QUICK} --out run"));
    let recommender = Recommender::load(sandbox.path("run/model.seqrec"), &Device::flex()).unwrap();
    let table = seqrec::kernels::to_host(recommender.model().output_table()).unwrap();
    let vector = |id: &str| &table[8 * recommender.items().get(id).unwrap().index()..][..8];
    let dot = |a, b| vector(a).iter().zip(vector(b)).map(|(a, b)| a * b).sum::<f32>();

    let answer = sandbox.json("similar run/model.seqrec 7 -k 99");
    let scores =
        answer["items"].as_array().unwrap().iter().map(|each| each["score"].as_f64().unwrap());
    assert!(scores.clone().is_sorted_by(|a, b| a >= b) && items(&answer).len() == 39);
    for (item, score) in items(&answer).into_iter().zip(scores) {
        let cosine = dot("7", item) / (dot("7", "7") * dot(item, item)).sqrt();
        assert!(!["7", "77"].contains(&item) && (f64::from(cosine) - score).abs() < 1e-5, "{item}");
    }
    sandbox.refuses("similar run/model.seqrec 07", "does not know the item \"07\"");
    sandbox.refuses("similar run/model.seqrec 77", "has no training event");
    sandbox.json("train ml-1m --model pop --out pop");
    sandbox.refuses("similar pop/model.seqrec 7", "no item vectors");
}

#[test]
fn a_module_is_taken_out_of_a_model_file_changed_and_saved_again() {
    let load = |sandbox: &Sandbox| {
        Recommender::load(sandbox.path("run/model.seqrec"), &Device::flex()).unwrap()
    };
    let [first, second, deeper] =
        ["tlstsrec", "tlstsrec --seed 1", "tlstsrec --set model.decoder_blocks=3"]
            .map(|model| trained(model).0);
    let AnyModel::TlstsRec(module) = load(&second).model().clone() else { panic!("another model") };
    load(&first).with_weights(&module).unwrap().save(first.path("changed.seqrec")).unwrap();

    let ask =
        |sandbox: &Sandbox, file| sandbox.json(&format!("recommend {file} --history 4@1,5@900"));
    assert_eq!(ask(&first, "changed.seqrec"), ask(&second, "run/model.seqrec"));
    assert_ne!(ask(&first, "changed.seqrec"), ask(&first, "run/model.seqrec"));
    let refusal = load(&first).with_weights(load(&deeper).model()).unwrap_err().to_string();
    assert!(refusal.contains("not of this model's kind and size"), "{refusal}");
}

#[test]
fn completions_know_the_commands_and_options() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let (script, _) = Sandbox::empty().succeeds(&format!("completions {shell}"));
        assert!(script.contains("serve-device") && script.contains("max-time"), "{shell}");
    }
}
