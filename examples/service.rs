//! The service of `docs/your-own-data.md`, which makes the model file that it loads.

use std::io::stdin;

use seqrec::{Recommender, Request, Timestamp, device_named};

type Error = Box<dyn std::error::Error + Send + Sync>;

/// What a request handler does. A `Recommender` is `Send + Sync`, so all threads can share one.
pub fn handle(model: &Recommender, events: &[(&str, Timestamp)]) -> Result<Vec<String>, Error> {
    let answer = model.recommend(&Request::new(events.iter().copied()).top(5))?;
    Ok(answer.items.into_iter().map(|next| next.item).collect())
}

/// Answers each line on standard input, such as `0111@2024-06-01 0121@2024-06-02T09:30`.
pub fn main() -> Result<(), Error> {
    let model = Recommender::load("runs/shop/model.seqrec", &device_named("cpu")?)?;
    for line in stdin().lines() {
        let (line, mut events) = (line?, Vec::new());
        for event in line.split_whitespace() {
            let (item, time) = event.rsplit_once('@').ok_or("expected ID@TIME")?;
            events.push((item, time.parse()?));
        }
        println!("{:?}", handle(&model, &events)?);
    }
    Ok(())
}
