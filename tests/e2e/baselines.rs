//! The models that read who the user is, or what kind of thing an item is.

use rand::RngExt;
use seqrec::data::files::read_categories;
use seqrec::data::{Purpose, random};
use seqrec::models::Weights;
use seqrec::{Device, Recommender};
use serde_json::{Value, json};

use crate::sandbox::{QUICK, Row, Sandbox, csv, rows};

/// A user keeps to one of eight shelves of 30 items, in no order.
fn shelves(users: std::ops::Range<u32>) -> Vec<Row> {
    let histories = users.flat_map(|user| {
        let picks =
            rand::seq::index::sample(&mut random(3, Purpose::Demo, [user.into(), 0]), 30, 14);
        picks
            .into_iter()
            .zip(0..)
            .map(move |(pick, n)| (user, user % 8 * 30 + pick as u32, 1_600_000_000 + n))
    });
    histories.collect()
}

fn hit_rate(report: &Value) -> f64 {
    report["test"]["full"]["hr@10"].as_f64().unwrap()
}

fn items(answer: &Value) -> Vec<u32> {
    let items = answer["items"].as_array().unwrap().iter();
    items.map(|each| each["item"].as_str().unwrap().parse().unwrap()).collect()
}

#[test]
fn every_baseline_learns_with_its_defaults() {
    let sandbox = Sandbox::empty();
    sandbox.write("log.csv", csv(&shelves(0..240)));
    for model in ["bpr", "fpmc", "transrec", "caser", "gru4rec", "gru4rec-plus"] {
        // Knowing the shelf gives 10 in 17, and chance 10 in 227.
        let found = hit_rate(&sandbox.json(&format!("train log.csv --model {model}")));
        assert!(found > 0.35, "{model}: {found}");
    }
}

#[test]
fn a_users_vector_follows_their_id_and_an_unknown_user_has_none() {
    let sandbox = Sandbox::empty();
    sandbox.write("log.csv", csv(&shelves(101..341)));
    sandbox.json("train log.csv --model bpr --out run");
    let ask = |more: &str| sandbox.json(&format!("recommend run/model.seqrec -k 5 {more}"));
    for who in ["--history 0 --user 107", "--log log.csv --user 107"] {
        let answer = ask(who);
        assert!(items(&answer).iter().all(|item| item / 30 == 107 % 8), "{answer}");
        assert!(answer.get("unknown_user").is_none());
    }
    let stranger = ask("--history 0 --user nobody");
    assert_eq!((&stranger["unknown_user"], &stranger), (&true.into(), &ask("--history 0")));
    let (_, notes) = sandbox.succeeds("recommend run/model.seqrec --history 0");
    assert!(notes.contains("without a user's own vector"), "{notes}");

    // Here every user has another place among the ids.
    sandbox.write("later.csv", csv(&shelves(104..341)));
    assert!(hit_rate(&sandbox.json("evaluate run/model.seqrec later.csv")) > 0.35);
    sandbox.write("more.csv", csv(&shelves(98..110)));
    sandbox.json("train more.csv --from run/model.seqrec --set train.epochs=1 --out grown");
    let kept = sandbox.json("recommend grown/model.seqrec --history 0 --user 300 -k 5");
    assert!(items(&kept).iter().all(|item| item / 30 == 300 % 8), "{kept}");

    // No other model stores who its users were.
    sandbox.write("named.csv", csv(&shelves(7_654_321..7_654_341)));
    sandbox.json(&format!("train named.csv --model sasrec {QUICK} --out other"));
    assert!(!String::from_utf8_lossy(&sandbox.read("other/model.seqrec")).contains("7654321"));
    sandbox.refuses("recommend other/model.seqrec --history 0 --user 1", "would change nothing");
}

#[test]
fn fdsa_learns_from_categories_what_the_items_are_too_rare_to_show() {
    // One of 2,000 rare items comes first, and its category says which common one follows.
    let mut rng = random(4, Purpose::Demo, [0, 0]);
    let log = (0..300).flat_map(|user| {
        let rare = [(); 3].map(|()| rng.random_range(100..2100));
        let items = rare.into_iter().flat_map(|rare| [rare, rare % 40]);
        items.zip(0..).map(move |(item, n)| (user, item, 1_600_000_000 + n))
    });
    let sandbox = Sandbox::empty();
    sandbox.write("log.csv", csv(&Vec::from_iter(log)));
    let [right, useless] = [40, 1].map(|kinds| {
        let table = (100..2100).map(|item| format!("{item},kind {}\n", item % kinds));
        sandbox.write("items.csv", format!("item_id,category\n{}", String::from_iter(table)));
        let settings = "--set model.dim=32 --set model.dropout=0.4 --set train.learning_rate=0.003 \
                        --set train.epochs=20 --set train.validate_every=20";
        hit_rate(&sandbox.json(&format!("train log.csv --model fdsa --items items.csv {settings}")))
    });
    assert!(right > useless + 0.12, "{right} against {useless}");
}

#[test]
fn categories_are_needed_checked_and_kept_in_the_model() {
    let sandbox = Sandbox::with_log();
    sandbox.write("log.csv", csv(&rows(120, 40)));
    sandbox.write("titles.csv", "item_id,title\n1,Tea\n");
    sandbox.write("other.csv", "item_id,genre\nx,Tea\n");
    sandbox.refuses("train log.csv --model fdsa", "log comes with none: give a table");
    sandbox.refuses(
        "train log.csv --model fdsa --items titles.csv",
        "item_id and category are needed",
    );
    sandbox.refuses("train log.csv --model fdsa --items other.csv", "none for the log's items");
    sandbox.write("lists.jsonl", r#"{"item_id": "1", "genres": ["a", "b"]}"#);
    sandbox.refuses("train log.csv --model fdsa --items lists.jsonl", "join each list");
    sandbox.refuses("train log.csv --model sasrec --items other.csv", "would change nothing");

    let train = format!("train ml-1m --model fdsa {QUICK}");
    let report = sandbox.json(&format!("{train} --out published"));
    sandbox.json(&format!("{train} --items datasets/ml-1m/movies.dat --out given"));
    let weights = |run: &str| {
        let model = Recommender::load(sandbox.path(run).join("model.seqrec"), &Device::flex());
        Weights::of(model.unwrap().model()).unwrap()
    };
    // Eight genres, and a row for having none.
    assert_eq!(weights("published").0["features.input.items"].shape, [9, 8]);
    assert!(weights("published") == weights("given"));

    sandbox.write("datasets/ml-1m/movies.dat", "1::Tea::Drama\n");
    sandbox.refuses(&format!("{train} --out published --resume"), "the categories' fingerprint");
    assert_eq!(sandbox.json("evaluate published/model.seqrec")["test"], report["test"]);
    sandbox.json(&format!("{train} --seed 1 --out changed"));
    sandbox.json(&format!("{train} --seed 2 --out again"));
    let rows_of = sandbox.json("compare published changed again")["rows"].clone();
    assert_eq!([&rows_of[0]["seeds"], &rows_of[1]["seeds"]], [&json!([0]), &json!([1, 2])]);
    sandbox.write("more.csv", csv(&rows(120, 50)));
    sandbox.write("new.csv", "item_id,category\n45,G1|Unheard of\n");
    sandbox.json("train more.csv --from published/model.seqrec --items new.csv --out grown");
    assert_eq!(weights("grown").0["features.input.items"].shape, [9, 8]);
}

#[test]
fn categories_are_read_as_people_write_them() {
    let sandbox = Sandbox::empty();
    for text in [
        "item_id,title,genres\n007,Tea,Hot | Green\n8,Cup,\n",
        "Category;SKU\r\nHot;007\r\nGreen;007\r\nHot;007\r\n",
        "movieId,categories\n007,\"['Hot', 'Green']\"\n8,[]\n",
        "asin,categories\n007,\"[['Hot', 'Green'], ['Hot']]\"\n",
        "007::Tea: A Story::Hot|Green\n9::Milk::Cold\n",
        "{\"id\": \"007\", \"tags\": \"Green|Hot\"}\n",
    ] {
        sandbox.write("items", text);
        let categories = read_categories(&sandbox.path("items")).unwrap();
        assert_eq!(Vec::from_iter(categories.of("007")), ["Green", "Hot"], "{text}");
        assert_eq!(categories.of("8").chain(categories.of("7")).count(), 0, "{text}");
    }
}

#[test]
fn steam_and_userbehavior_bring_their_own_categories() {
    let (sandbox, log) = (Sandbox::empty(), rows(120, 40));
    let reviews = log.iter().map(|(user, item, _)| {
        format!("{{u'username': u'{user}', u'product_id': u'{item}', u'date': u'2017-01-01'}}\n")
    });
    let games =
        (2..40).map(|id| format!("{{u'genres': [u'Indie', u'G{}'], u'id': u'{id}'}}\n", id % 3));
    let events =
        log.iter().map(|(user, item, time)| format!("{user},{item},{},pv,{time}\r\n", item % 5));
    sandbox.write("datasets/steam/steam_reviews.json", String::from_iter(reviews));
    sandbox.write(
        "datasets/steam/steam_games.json",
        String::from_iter(games) + "{u'price': 1.5}\n{u'id': u'1'}\n",
    );
    sandbox.write("datasets/userbehavior/UserBehavior.csv", String::from_iter(events));
    for (dataset, count) in [("steam", 4), ("userbehavior", 5)] {
        let train =
            format!("train {dataset} --model fdsa {QUICK} --set data.min_events=5 --out {dataset}");
        let (_, notes) = sandbox.succeeds(&train);
        assert_eq!(
            notes.contains("2 of the 40 items have no category"),
            dataset == "steam",
            "{notes}"
        );
        let model = Recommender::load(sandbox.path(dataset).join("model.seqrec"), &Device::flex());
        let weights = Weights::of(model.unwrap().model()).unwrap();
        assert_eq!(weights.0["features.input.items"].shape[0], count + 1);
    }
}
