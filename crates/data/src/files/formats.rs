//! One line of each published format.

use std::borrow::Cow;

use serde::Deserialize;

use super::python;
use crate::{TimeFormat, Timestamp};

/// The syntax of a published file's lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `user::movie::rating::seconds`.
    MovieLens,
    /// JSON objects with `reviewerID`, `asin` and `unixReviewTime`.
    AmazonReviews,
    /// Python 2 dict literals with `username`, `product_id` and `date`.
    SteamReviews,
    /// `user,item,category,behavior,seconds`.
    UserBehavior,
}

pub(super) struct ParsedRow<'a> {
    pub user: Cow<'a, str>,
    pub item: Cow<'a, str>,
    pub time: Timestamp,
}

/// What is wrong with a line, starting with the column where there is one.
#[derive(Debug)]
pub(super) struct BadLine(pub String);

impl BadLine {
    /// A fault at a byte of the line.
    pub fn at(line: &[u8], offset: usize, problem: &str) -> Self {
        let found = excerpt(&line[offset.min(line.len())..]);
        Self(format!("column {}: {problem}, found {found}", offset + 1))
    }
}

/// The start of some text, quoted and escaped so that it is safe to print.
pub(super) fn excerpt(text: &[u8]) -> String {
    match text {
        [] => "the end of the line".to_owned(),
        _ => format!("{:?}", String::from_utf8_lossy(&text[..text.len().min(60)])),
    }
}

/// serde_json's message without its place, which counts lines from the one that it was given.
pub(super) fn json_problem(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem).to_owned()
}

impl Format {
    /// The row on a trimmed line, or `None` if the line is blank.
    pub(super) fn parse(self, line: &[u8]) -> Result<Option<ParsedRow<'_>>, BadLine> {
        // Spreadsheets save an empty row as its separators.
        if line.iter().all(|&byte| byte == b',') {
            return Ok(None);
        }
        let line = str::from_utf8(line)
            .map_err(|fault| BadLine::at(line, fault.valid_up_to(), "expected UTF-8 text"))?;
        Ok(Some(match self {
            Self::MovieLens => {
                separated(line, line.split("::"), "::", ["user", "movie", "rating", "time"])?
            }
            Self::UserBehavior => {
                let names = ["user", "item", "category", "behavior", "time"];
                separated(line, line.split(','), ",", names)?
            }
            Self::AmazonReviews => amazon(line)?,
            Self::SteamReviews => {
                let [user, item, date] = python::strings(line, ["username", "product_id", "date"])?;
                ParsedRow { user, item, time: time(&date, || "date".to_owned())? }
            }
        }))
    }
}

fn time(text: &str, column: impl Fn() -> String) -> Result<Timestamp, BadLine> {
    TimeFormat::Seconds.read(text).map_err(|cause| {
        BadLine(format!("column {}: {text:.60?} is not a time: {cause}", column()))
    })
}

/// Fields that start with the user and the item, and end with the time.
fn separated<'a, const N: usize>(
    line: &'a str,
    mut split: impl Iterator<Item = &'a str>,
    separator: &str,
    names: [&str; N],
) -> Result<ParsedRow<'a>, BadLine> {
    let fields = [(); N].map(|()| split.next());
    if fields[N - 1].is_none() || split.next().is_some() {
        let (expected, found) = (names.join(separator), excerpt(line.as_bytes()));
        return Err(BadLine(format!("expected {N} columns ({expected}), found {found}")));
    }
    let column = |n: usize| format!("{} ({})", n + 1, names[n]);
    let field = |n: usize| match fields[n].unwrap_or_default().trim_ascii().trim_matches('"') {
        "" => Err(BadLine(format!("column {}: the value is empty", column(n)))),
        value => Ok(value),
    };
    let (user, item) = (field(0)?.into(), field(1)?.into());
    Ok(ParsedRow { user, item, time: time(field(N - 1)?, || column(N - 1))? })
}

fn amazon(line: &str) -> Result<ParsedRow<'_>, BadLine> {
    #[derive(Deserialize)]
    struct Review<'a> {
        #[serde(rename = "reviewerID", borrow)]
        user: Cow<'a, str>,
        #[serde(borrow)]
        asin: Cow<'a, str>,
        #[serde(rename = "unixReviewTime")]
        seconds: i64,
    }

    let review: Review = serde_json::from_str(line).map_err(|cause| {
        let problem = json_problem(&cause);
        let keys = serde_json::from_str::<serde_json::Map<_, _>>(line)
            .map(|object| format!("; its keys are {:?}", object.keys().collect::<Vec<_>>()));
        let context = keys.unwrap_or_else(|_| format!(", in {}", excerpt(line.as_bytes())));
        BadLine(format!("column {}: {problem}{context}", cause.column()))
    })?;
    for (key, id) in [("reviewerID", &review.user), ("asin", &review.asin)] {
        if id.is_empty() {
            return Err(BadLine(format!("column {key}: the value is empty")));
        }
    }
    let time = match Timestamp::from_seconds(review.seconds) {
        Ok(time) => time,
        Err(_) => time(&review.seconds.to_string(), || "unixReviewTime".to_owned())?,
    };
    Ok(ParsedRow { user: review.user, item: review.asin, time })
}
