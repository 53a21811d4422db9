//! `seqrec recommend`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use seqrec::data::{Filter, UserId};
use seqrec::models::Architecture;
use seqrec::{Config, ItemList, Recommendations, Recommender, Request, SeenItems, Timestamp};
use serde::Serialize;

use crate::args::{RecommendArgs, data_named};
use crate::output::{as_text, note, print, print_json};
use crate::progress::Reporter;
use crate::tables::suggestions;

/// Users are answered this many at a time, so that output starts early and memory stays flat.
const USERS_AT_ONCE: usize = 2048;

pub fn run(args: &RecommendArgs) -> Result<()> {
    args.compute.install_one(|device| {
        let recommender = Recommender::load(&args.model_file, device)?;
        let seen_items = args.seen.or(recommender.eval_settings().seen_items);
        let allowed = item_list("--allow", &args.allow, &recommender);
        let denied = item_list("--deny", &args.deny, &recommender);
        let printer = Printer { args, recommender, seen_items, allowed, denied };
        match &args.log {
            Some(log) => printer.for_log(log),
            None => printer.for_history(args.history.as_deref().unwrap_or_default()),
        }
    })
}

/// Says which ids are unknown, since a mistyped one would otherwise go unnoticed.
fn item_list(option: &str, ids: &Option<Vec<String>>, model: &Recommender) -> Option<ItemList> {
    let ids = ids.as_ref()?.iter().map(|id| id.trim()).filter(|id| !id.is_empty());
    let unknown: Vec<_> = ids.clone().filter(|id| model.items().get(id).is_none()).collect();
    if !unknown.is_empty() {
        note(format_args!(
            "Ignored in {option}, as unknown to the model: {}",
            as_text(&unknown.join(", "))
        ));
    }
    Some(ids.collect())
}

struct Printer<'a> {
    args: &'a RecommendArgs,
    recommender: Recommender,
    seen_items: SeenItems,
    allowed: Option<ItemList>,
    denied: Option<ItemList>,
}

impl Printer<'_> {
    fn for_history(&self, text: &str) -> Result<()> {
        let request = self.complete(Request::new(parse_history(text, &self.recommender)?));
        self.state_rule();
        self.print(None, &self.recommender.recommend(&request)?)
    }

    fn for_log(&self, log: &Path) -> Result<()> {
        let mut data = data_named(Some(log), Config::from_toml(self.recommender.config())?.data)?;
        // Only faulty times are dropped: a user who is too short to train on can still be served.
        data.filter =
            Filter { from: data.filter.from, until: data.filter.until, ..Filter::default() };
        let mut reporter = Reporter::new();
        let dataset =
            self.args.data.store(None).load(&data, &mut |progress| reporter.show(progress))?;
        let users: Vec<UserId> = match &self.args.user {
            Some(name) => {
                vec![
                    dataset
                        .users()
                        .get(name)
                        .with_context(|| format!("{} has no user {name:?}", log.display()))?,
                ]
            }
            None => dataset.histories().map(|(user, _)| user).collect(),
        };

        self.state_rule();
        for users in users.chunks(USERS_AT_ONCE) {
            let requests = users.iter().map(|&user| {
                let events = dataset.history(user).iter();
                self.complete(Request::new(
                    events.map(|event| (dataset.items().name(event.item), event.time)),
                ))
            });
            let answers = self.recommender.recommend_all(&requests.collect::<Vec<_>>())?;
            for (&user, answer) in users.iter().zip(&answers) {
                self.print(Some(dataset.users().name(user)), answer)?;
            }
        }
        Ok(())
    }

    fn complete(&self, request: Request) -> Request {
        let request = request.top(self.args.k.get()).seen_items(self.seen_items);
        self.denied.iter().fold(self.allowed.iter().fold(request, Request::allow), Request::deny)
    }

    fn state_rule(&self) {
        note(match self.seen_items {
            SeenItems::Exclude => "Items already seen are excluded; --include-seen allows them.",
            SeenItems::Include => {
                "Items already seen may be recommended; --exclude-seen leaves them out."
            }
        });
    }

    fn print(&self, user: Option<&str>, answer: &Recommendations) -> Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(skip_serializing_if = "Option::is_none")]
            user: Option<&'a str>,
            #[serde(flatten)]
            answer: &'a Recommendations,
        }

        if self.args.json {
            return Ok(print_json(&Line { user, answer })?);
        }
        let mut lines: Vec<String> =
            user.iter().map(|user| format!("\nUser {}", as_text(user))).collect();
        if !answer.unknown_items.is_empty() {
            lines.push(format!(
                "Ignored, as unknown to the model: {}",
                as_text(&answer.unknown_items.join(", "))
            ));
        }
        if answer.popularity_fallback {
            lines.push(
                "The history has no known item, so these are the most popular items.".to_owned(),
            );
        }
        lines.push(suggestions("score", &answer.items));
        Ok(print(lines.join("\n"))?)
    }
}

/// Reads `ID@TIME,ID@TIME`. A model that reads no time also takes bare ids, in the order given.
fn parse_history<'a>(
    text: &'a str,
    recommender: &Recommender,
) -> Result<Vec<(&'a str, Timestamp)>> {
    let entries: Vec<&str> =
        text.split(',').map(str::trim).filter(|entry| !entry.is_empty()).collect();
    let is_bare = |entry: &&str| !entry.contains('@') || recommender.items().get(entry).is_some();
    let model = recommender.settings();
    if !model.reads_time() && entries.iter().all(is_bare) {
        return Ok(entries.into_iter().map(|item| (item, Timestamp::from_micros(0))).collect());
    }
    let events = entries.into_iter().map(|entry| {
        let Some((item, time)) = entry.rsplit_once('@') else {
            let reason =
                if model.reads_time() { "this model reads times" } else { "other events have one" };
            bail!("{entry:?} in --history has no time, and {reason}: write ID@TIME");
        };
        let time =
            time.trim().parse().with_context(|| format!("{time:?} in --history is not a time"))?;
        Ok((item.trim_end(), time))
    });
    events.collect()
}
