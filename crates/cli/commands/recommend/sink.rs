//! Writing recommendations in each format.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, bail};
use clap::ValueEnum;
use seqrec::data::files::{TableFormat, TableWriter, as_text};
use seqrec::{Recommendations, frames};
use serde::Serialize;

use crate::output::note;
use crate::tables::{Titled, Titles, suggestions, titled};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    #[value(alias = "jsonl")]
    Json,
    Csv,
    Parquet,
}

impl Format {
    pub fn choose(asked: Option<Self>, file: Option<&Path>) -> Result<Self> {
        let ending =
            file.map(|file| file.extension().unwrap_or_default().to_string_lossy().to_lowercase());
        Ok(match (asked, ending.as_deref()) {
            (Some(Self::Parquet), None) if io::stdout().is_terminal() => {
                bail!("Parquet is not text: add --out FILE")
            }
            (Some(format), _) => format,
            (None, None | Some("txt")) => Self::Table,
            (None, Some("json" | "jsonl" | "ndjson")) => Self::Json,
            (None, Some("csv")) => Self::Csv,
            (None, Some("parquet")) => Self::Parquet,
            _ => {
                bail!("--out must end in .csv, .parquet, .jsonl or .txt, unless --format is given")
            }
        })
    }
}

/// Some ids, and how many more there are.
pub fn listed<'a>(ids: impl ExactSizeIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 20;
    let more = ids.len().saturating_sub(SHOWN);
    let shown = ids.take(SHOWN).map(|id| as_text(id).into_owned());
    Vec::from_iter(shown.chain((more > 0).then(|| format!("and {more} more")))).join(", ")
}

enum Output<'a> {
    Stream(&'a mut dyn Write),
    Table(TableWriter<&'a mut dyn Write>),
}

pub struct Sink<'a> {
    /// A table starts with its first rows, so that a refused request writes nothing.
    output: Option<Output<'a>>,
    format: Format,
    titles: Titles<'a>,
    /// What a table's columns have no room for.
    unknown_items: BTreeSet<String>,
    fallbacks: usize,
    unknown_users: usize,
}

impl<'a> Sink<'a> {
    pub fn new(out: &'a mut dyn Write, format: Format, titles: Titles<'a>) -> Self {
        Self {
            output: Some(Output::Stream(out)),
            format,
            titles,
            unknown_items: BTreeSet::new(),
            fallbacks: 0,
            unknown_users: 0,
        }
    }

    pub fn write(&mut self, users: Option<&[&str]>, answers: &[Recommendations]) -> io::Result<()> {
        let (format, titles) = (self.format, self.titles);
        self.unknown_users += answers.iter().filter(|answer| answer.unknown_user).count();
        if let (Some(Output::Stream(out)), Format::Table | Format::Json) =
            (&mut self.output, format)
        {
            let line = if format == Format::Json { json_line } else { text };
            let mut numbered = answers.iter().enumerate();
            return numbered.try_for_each(|(n, answer)| {
                writeln!(out, "{}", line(users.map(|users| users[n]), answer, titles))
            });
        }
        for answer in answers {
            self.unknown_items.extend(answer.unknown_items.iter().cloned());
            self.fallbacks += usize::from(answer.popularity_fallback);
        }
        let frame = frames::recommendations(users, answers, titles);
        let kind = if format == Format::Csv { TableFormat::Csv } else { TableFormat::Parquet };
        let table = self.output.take().map(|output| match output {
            Output::Stream(out) => TableWriter::new(out, kind, &frame),
            Output::Table(mut table) => table.write(&frame).map(|()| table),
        });
        self.output = table.transpose()?.map(Output::Table);
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        match self.output {
            Some(Output::Table(table)) => table.finish()?,
            Some(Output::Stream(out)) => out.flush()?,
            None => {}
        }
        if !self.unknown_items.is_empty() {
            note(format_args!(
                "Ignored, as unknown to the model: {}",
                listed(self.unknown_items.iter())
            ));
        }
        if self.unknown_users > 0 {
            note(format_args!(
                "Histories that were answered without a user's own vector, as --user is missing or \
                 the user was not in training: {}",
                self.unknown_users
            ));
        }
        if self.fallbacks > 0 {
            note(format_args!(
                "Histories with no known item, which got the most popular items: {}",
                self.fallbacks
            ));
        }
        Ok(())
    }
}

fn json_line(user: Option<&str>, answer: &Recommendations, titles: Titles) -> String {
    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        user: Option<&'a str>,
        items: Vec<Titled<'a>>,
        seen_items: seqrec::SeenItems,
        unknown_items: &'a [String],
        popularity_fallback: bool,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        unknown_user: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        request_time: Option<String>,
    }

    let &Recommendations {
        ref items,
        seen_items,
        ref unknown_items,
        popularity_fallback,
        unknown_user,
        ..
    } = answer;
    let (items, request_time) =
        (titled(items, titles), answer.request_time.map(|time| time.to_string()));
    let line = Line {
        user,
        items,
        seen_items,
        unknown_items,
        popularity_fallback,
        unknown_user,
        request_time,
    };
    serde_json::to_string(&line).expect("plain data")
}

fn text(user: Option<&str>, answer: &Recommendations, titles: Titles) -> String {
    let mut lines = Vec::from_iter(user.map(|user| format!("\nUser {}", as_text(user))));
    if !answer.unknown_items.is_empty() {
        lines.push(format!(
            "Ignored, as unknown to the model: {}",
            listed(answer.unknown_items.iter())
        ));
    }
    if answer.popularity_fallback {
        lines
            .push("The history has no known item, so these are the most popular items.".to_owned());
    }
    lines.push(suggestions("score", &answer.items, titles));
    lines.join("\n")
}
