//! Loads a model file once, and answers requests from several threads.
//!
//!     cargo run --release --example threads -- runs/demo-tlstsrec-1/model.seqrec

use std::error::Error;
use std::thread;

use seqrec::{Recommendations, Recommender, Request, Timestamp, device_named};

/// What follows each of the catalogue's first items, with a thread for each.
fn answer(recommender: &Recommender) -> Result<Vec<Recommendations>, seqrec::Error> {
    let now = Timestamp::from_micros(1_709_251_200 * Timestamp::SECOND);
    thread::scope(|scope| {
        let workers = recommender.items().names().take(4).map(|item| {
            scope.spawn(move || recommender.recommend(&Request::new([(item, now)]).top(3)))
        });
        let workers: Vec<_> = workers.collect();
        workers.into_iter().map(|worker| worker.join().expect("no request panics")).collect()
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("give the path of a model.seqrec")?;
    let recommender = Recommender::load(path, &device_named("cpu")?)?;
    for (item, answer) in recommender.items().names().zip(answer(&recommender)?) {
        let next: Vec<_> = answer.items.iter().map(|next| &next.item).collect();
        println!("after {item:?}: {next:?}");
    }
    Ok(())
}

#[test]
fn each_thread_gets_the_answer_to_its_own_request() {
    let stored = include_bytes!("../tests/stored/v1/sasrec/model.seqrec");
    let recommender = Recommender::from_bytes(stored, &device_named("cpu").unwrap()).unwrap();
    let alone = recommender.items().names().take(4).map(|item| {
        recommender.recommend(&Request::new([(item, Timestamp::from_micros(0))]).top(3)).unwrap()
    });
    assert_eq!(answer(&recommender).unwrap(), alone.collect::<Vec<_>>());
}
