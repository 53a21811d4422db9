//! The argument that says when recommendations are asked for.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use clap::Args;
use seqrec::data::Dataset;
use seqrec::models::Architecture;
use seqrec::{Recommender, Timestamp};

use crate::output::note;
use crate::source::FormatArgs;

#[derive(Args)]
pub struct AtArgs {
    /// When the items are asked for, if the model was trained with --request-time [default: now]
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    at: Option<String>,
}

impl AtArgs {
    /// The time that was given, if one was. Says which the model is told, if it reads one.
    pub fn resolve(&self, model: &Recommender, format: &FormatArgs) -> Result<Option<Timestamp>> {
        if !model.settings().reads_request_time() {
            ensure!(
                self.at.is_none(),
                "--at would change nothing: this model was not trained with --request-time"
            );
            return Ok(None);
        }
        let given = self.at.as_deref().map(str::trim).filter(|at| !at.eq_ignore_ascii_case("now"));
        let Some(text) = given else {
            let now = Timestamp::from(SystemTime::now());
            note(format_args!("The request time is now, {now}; --at sets another."));
            return Ok(None);
        };
        let time = format.time_format_for(model)?.read_all(&[text]).context("in --at")?[0];
        note(format_args!("The request time is {time}."));
        Ok(Some(time))
    }
}

/// Refuses a time before the last event of any of `users`, before the first of them is answered.
pub fn check_after(at: Option<Timestamp>, dataset: &Dataset, users: &[&str]) -> Result<()> {
    let Some(at) = at else { return Ok(()) };
    let last_events = users
        .iter()
        .filter_map(|&user| Some((dataset.history(dataset.users().get(user)?).last()?.time, user)));
    if let Some((last, user)) = last_events.max() {
        ensure!(at >= last, "--at is {at}, but user {user:?} has a later event, at {last}");
    }
    Ok(())
}
