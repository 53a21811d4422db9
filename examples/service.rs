//! The service of `docs/your-own-data.md`, which makes the model file that it loads.

use std::io::stdin;

use seqrec::{Recommender, Request, Timestamp, device_named};

type Error = Box<dyn std::error::Error + Send + Sync>;

/// What a request handler does. A `Recommender` is `Send + Sync`, so all threads can share one.
pub fn handle(model: &Recommender, events: &[(&str, Timestamp)]) -> Result<Vec<String>, Error> {
    let answer = model.recommend(&Request::new(events.iter().copied()).top(5))?;
    Ok(answer.items.into_iter().map(|next| next.item).collect())
}

/// Answers each line of item ids on standard input.
pub fn main() -> Result<(), Error> {
    let model = Recommender::load("runs/shop/model.seqrec", &device_named("cpu")?)?;
    for line in stdin().lines() {
        let (line, now) = (line?, std::time::SystemTime::now().into());
        let events: Vec<_> = line.split_whitespace().map(|item| (item, now)).collect();
        println!("{:?}", handle(&model, &events)?);
    }
    Ok(())
}
