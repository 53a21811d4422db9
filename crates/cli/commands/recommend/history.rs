//! Reading `--history`.

use anyhow::{Context, Result, bail};
use seqrec::data::{InvalidTime, TimeFormat};
use seqrec::models::Architecture;
use seqrec::{Recommender, Request};

/// An id without the spaces around it, unless the model knows it with them.
pub fn typed_id<'a>(text: &'a str, model: &Recommender) -> &'a str {
    if model.items().get(text).is_some() { text } else { text.trim() }
}

/// Cuts at commas, but for those inside a known id or a time such as `Mar 1, 2024`.
fn entries<'a>(text: &'a str, model: &Recommender) -> Vec<&'a str> {
    const MOST_COMMAS: usize = 8;
    let is_known = |id: &str| model.items().get(typed_id(id, model)).is_some();
    let is_whole = |entry: &str| match entry.rsplit_once('@') {
        Some((id, time)) if is_known(id) || !id.contains(',') => {
            !matches!(TimeFormat::Auto.read(time), Err(InvalidTime::Unreadable))
        }
        _ => is_known(entry),
    };
    let (mut entries, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let mut ends = rest
            .match_indices(',')
            .map(|(at, _)| at)
            .chain([rest.len()])
            .take(MOST_COMMAS)
            .peekable();
        let nearest = ends.peek().copied().unwrap_or(rest.len());
        let end = ends
            .filter(|&end| !rest[..end].ends_with(',') && is_whole(&rest[..end]))
            .last()
            .unwrap_or(nearest);
        entries.extend(Some(&rest[..end]).filter(|entry| !entry.trim().is_empty()));
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    entries
}

/// Reads `ID@TIME,ID@TIME`. A model that reads no time also takes bare ids, in the order given.
pub fn parse(text: &str, model: &Recommender, format: TimeFormat) -> Result<Request> {
    let (entries, reads_time) = (entries(text, model), model.settings().reads_time());
    let is_bare =
        |entry: &&str| !entry.contains('@') || model.items().get(typed_id(entry, model)).is_some();
    if !reads_time && entries.iter().all(is_bare) {
        return Ok(Request::in_order(entries.into_iter().map(|id| typed_id(id, model))));
    }
    let events = entries.into_iter().map(|entry| {
        let Some((id, time)) = entry.rsplit_once('@') else {
            let reason =
                if reads_time { "this model reads times" } else { "other events have one" };
            bail!("{:?} in --history has no time, and {reason}: write ID@TIME", entry.trim());
        };
        Ok((typed_id(id, model), time.trim()))
    });
    let (ids, times): (Vec<_>, Vec<_>) = events.collect::<Result<_>>()?;
    Ok(Request::new(ids.into_iter().zip(format.read_all(&times).context("in --history")?)))
}
