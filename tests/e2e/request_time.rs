//! The protocol in which a model is told when it is asked.

use std::time::SystemTime;

use rand::RngExt;
use seqrec::data::{Purpose, random};
use seqrec::{Recommender, Request, Timestamp};

use crate::sandbox::{QUICK, Row, Sandbox, csv};

const WAITS: [i64; 4] = [10, 1000, 100_000, 3_000_000];

/// How long a user waits says which quarter of the items comes next, and nothing else does.
fn waiting_log() -> Sandbox {
    let mut rng = random(3, Purpose::Demo, [0, 0]);
    let mut log: Vec<Row> = Vec::new();
    for user in 0..300 {
        let mut second = 1_500_000_000;
        for item in rand::seq::index::sample(&mut rng, 40, 8) {
            second += WAITS[item / 10] + rng.random_range(0..2);
            log.push((user, item as u32, second));
        }
    }
    let sandbox = Sandbox::empty();
    sandbox.write("events.csv", csv(&log));
    sandbox
}

#[test]
fn it_is_off_by_default_and_when_on_every_figure_says_so() {
    let sandbox = waiting_log();
    for (model, least) in [("tempo", 0.9), ("hstu --set train.patience=40", 0.6)] {
        let [plain, told] = ["", "--request-time"]
            .map(|flag| sandbox.json(&format!("train events.csv --model {model} {flag}")));
        let hits = [&plain, &told].map(|report| report["test"]["full"]["hr@10"].as_f64().unwrap());
        // Chance is 10 in 33.
        assert!(hits[0] < 0.42 && hits[1] > least, "{model}: {hits:?}");
        for (report, is_known) in [(&plain, false), (&told, true)] {
            for stage in ["validation", "test"] {
                assert_eq!(report[stage]["protocol"]["request_time_known"], is_known);
            }
            let evaluate = format!("evaluate {}", report["model_file"].as_str().unwrap());
            assert_eq!(sandbox.json(&evaluate)["test"], report["test"]);
            assert_eq!(sandbox.succeeds(&evaluate).0.contains("Request time known"), is_known);
        }
    }
}

#[test]
fn a_request_is_answered_for_its_time_which_is_now_by_default() {
    let sandbox = waiting_log();
    sandbox.succeeds("train events.csv --request-time --out run");
    let ask = "recommend run/model.seqrec --history 3@1600000000,17@1600001000 -k 3";
    for (quarter, wait) in WAITS.into_iter().enumerate() {
        let answer = sandbox.json(&format!("{ask} --at {}", 1_600_001_000 + wait));
        for item in answer["items"].as_array().unwrap() {
            let item: usize = item["item"].as_str().unwrap().parse().unwrap();
            assert_eq!(item / 10, quarter, "{answer}");
        }
    }
    let answer = sandbox.json(&format!("{ask} --at 2021-03-04T05:06:07Z"));
    assert!(answer["request_time"].as_str().unwrap().starts_with("2021-03-04"), "{answer}");
    assert!(sandbox.succeeds(ask).1.contains("The request time is now"));

    let model =
        Recommender::load(sandbox.path("run/model.seqrec"), &seqrec::Device::flex()).unwrap();
    let before = Timestamp::from(SystemTime::now());
    let request = Request::new([("3", before)]);
    assert!(model.recommend(&request).unwrap().request_time >= Some(before));
    let vector = |wait: i64| {
        let at = Timestamp::from_micros(before.micros() + wait * Timestamp::SECOND);
        model.user_vectors(&[request.clone().at(at)]).unwrap()
    };
    assert_ne!(vector(WAITS[0]), vector(WAITS[2]));
}

#[test]
fn a_time_that_cannot_be_used_is_refused() {
    let sandbox = waiting_log();
    sandbox.refuses("train events.csv --model sasrec --request-time", "only tempo and hstu");
    sandbox.succeeds(&format!("train events.csv {QUICK} --out plain"));
    sandbox.succeeds(&format!("train events.csv {QUICK} --request-time --out told"));
    let ask = |run, at| format!("recommend {run}/model.seqrec --history 3@2024-05-01 --at {at}");
    sandbox.refuses(&ask("plain", "2024-06-01"), "not trained with --request-time");
    sandbox.refuses(&ask("told", "2024-04-01"), "is before the last event");
    for command in ["recommend", "export"] {
        let ask = format!("{command} told/model.seqrec --log events.csv --at 2017-08-01");
        sandbox.refuses(&ask, "has a later event, at 2018-02-08");
    }
    sandbox.refuses(&ask("told", "soon"), "in --at");
    sandbox.refuses(&ask("told", "06/07/2024"), "--time-format");
    sandbox.refuses("train events.csv --resume --out plain --request-time", "model.request_time");
    sandbox.refuses("train events.csv --from plain/model.seqrec --request-time", "request_time");
}

#[test]
fn progress_and_history_name_the_protocol_and_a_resume_keeps_to_it() {
    let sandbox = waiting_log();
    let train = |epochs, flags| {
        sandbox.succeeds(&format!("train events.csv --set train.epochs={epochs} {flags}")).1
    };
    let notes = [train(1, ""), train(1, "--request-time")];
    for (notes, (run, is_known)) in notes.iter().zip([(1, false), (2, true)]) {
        let figure = notes.lines().find(|line| line.contains("NDCG@10")).unwrap();
        assert_eq!(figure.contains("request time known"), is_known, "{notes}");
        let history = sandbox.read(&format!("runs/events-tempo-{run}/history.csv"));
        assert_eq!(String::from_utf8(history).unwrap().contains("request_time_known"), is_known);
    }
    assert!(train(2, "--resume").contains("events-tempo-1"));
    assert!(train(2, "--resume --request-time").contains("events-tempo-2"));
}
