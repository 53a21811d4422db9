//! Results as text.

use std::collections::HashMap;

use comfy_table::{CellAlignment, Row, Table};
use seqrec::data::files::as_text;
use seqrec::data::{Counts, Coverage, Dataset, KnownDataset};
use seqrec::eval::Metrics;
use seqrec::models::ModelSettings;
use seqrec::train::Ending;
use seqrec::{Config, DataSettings, Evaluation, Report, SeenItems, Suggestion};
use serde::Serialize;

/// Each item's title, if `--items` was given.
pub type Titles<'a> = Option<&'a HashMap<String, String>>;

/// A table without borders, whose first `text_columns` are to the left and the rest to the right.
pub fn table(
    header: impl Into<Row>,
    text_columns: usize,
    rows: impl IntoIterator<Item: Into<Row>>,
) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    for (place, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if place >= text_columns {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// Ranked items, with the name of what they are ranked by.
pub fn suggestions(measure: &str, items: &[Suggestion], titles: Titles) -> String {
    let rows = items.iter().zip(1..).map(|(Suggestion { item, score }, rank)| {
        let title = titles.and_then(|titles| titles.get(item)).map_or("", String::as_str);
        [format!("{rank}"), as_text(item).into(), as_text(title).into(), format!("{score:.4}")]
    });
    match titles {
        Some(_) => table(["rank", "item", "title", measure], 3, rows),
        None => table(
            ["rank", "item", measure],
            2,
            rows.map(|[rank, item, _, score]| [rank, item, score]),
        ),
    }
}

/// An item in JSON.
#[derive(Serialize)]
pub struct Titled<'a> {
    #[serde(flatten)]
    suggestion: &'a Suggestion,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<Option<&'a String>>,
}

pub fn titled<'a>(items: &'a [Suggestion], titles: Titles<'a>) -> Vec<Titled<'a>> {
    let titled = |suggestion: &'a Suggestion| Titled {
        suggestion,
        title: titles.map(|titles| titles.get(&suggestion.item)),
    };
    items.iter().map(titled).collect()
}

/// A dataset's size before and after its filter, beside the published size.
pub fn counts(data: &DataSettings, dataset: &Dataset) -> String {
    let row = |label: &str, Counts { events, users, items }| {
        [label.to_owned(), events.to_string(), users.to_string(), items.to_string()]
    };
    let published = data.dataset.and_then(KnownDataset::published_counts).map(|counts| {
        [
            counts.source.to_owned(),
            counts.events.to_owned(),
            counts.users.to_string(),
            counts.items.to_string(),
        ]
    });
    let rows = [row("read", dataset.unfiltered()), row("after the filter", dataset.counts())];
    let table = table(
        [data.name().as_str(), "events", "users", "items"],
        1,
        rows.into_iter().chain(published),
    );
    format!("{table}\nFilter: {}", dataset.filter())
}

/// The settings whose defaults depend on the log.
pub fn choices(config: &Config) -> String {
    let keys =
        ["model.name", "eval.seen_items", "eval.choose_by", "train.batch_size", "model.dropout"];
    let tempos = [
        "model.block_dropout",
        "model.time",
        "model.max_len",
        "model.dim",
        "model.blocks",
        "model.temperature",
        "train.loss",
        "train.negatives",
        "train.validate_every",
        "train.patience",
    ];
    let is_tempo = matches!(config.model, ModelSettings::Tempo(_));
    let keys = keys.into_iter().chain(tempos.into_iter().filter(|_| is_tempo));
    let settings =
        keys.filter_map(|key| Some(format!("{key}={}", config.get(key)?).replace('"', "")));
    format!("Settings for training: {}", Vec::from_iter(settings).join(", "))
}

/// How a run's training went.
pub fn training(report: &Report) -> String {
    let Report { best_epoch, epochs, ms_per_step, seconds, .. } = report;
    let ending = match report.ending {
        Ending::EpochCap => "reached train.epochs",
        Ending::EarlyStop => "validation stopped improving for train.patience epochs",
        Ending::TimeLimit | Ending::Interrupted => "out of time; --resume continues",
    };
    let training = match best_epoch {
        0 => "nothing to train".to_owned(),
        _ => format!(
            "best epoch {best_epoch}, {epochs} finished ({ending}), {ms_per_step:.1} ms a step"
        ),
    };
    format!("{training}, {seconds:.1} s in all")
}

/// The stages that a run was measured on.
pub fn stages(report: &Report) -> Vec<(&'static str, &Evaluation)> {
    let test = report.test.as_ref().map(|test| ("test", test));
    [("validation", &report.validation)].into_iter().chain(test).collect()
}

/// The header of [`metric_rows`].
pub const METRICS: [&str; 8] =
    ["", "ranking", "users", "HR@5", "HR@10", "NDCG@5", "NDCG@10", "MRR"];

pub fn metric_rows(stages: &[(&str, &Evaluation)]) -> Vec<[String; 8]> {
    let rows = stages.iter().flat_map(|(stage, Evaluation { figures, .. })| {
        let groups = [
            ("", Some(&figures.all)),
            (", new targets", figures.new_targets.as_ref()),
            (", repeated targets", figures.repeated_targets.as_ref()),
        ];
        groups.into_iter().filter_map(|(kind, group)| Some((kind, group?))).flat_map(
            move |(kind, group)| {
                [("sampled", group.sampled), ("full", group.full)].map(|(ranking, metrics)| {
                    let Metrics { hr_5, hr_10, ndcg_5, ndcg_10, mrr } = metrics;
                    let [a, b, c, d, e] =
                        [hr_5, hr_10, ndcg_5, ndcg_10, mrr].map(|value| format!("{value:.4}"));
                    [
                        format!("{stage}{kind}"),
                        ranking.to_owned(),
                        group.users.to_string(),
                        a,
                        b,
                        c,
                        d,
                        e,
                    ]
                })
            },
        )
    });
    rows.collect()
}

/// The metrics of each stage, and the protocol of the last.
pub fn metrics(stages: &[(&str, &Evaluation)]) -> String {
    let table = table(METRICS, 2, metric_rows(stages));
    let protocol = stages.last().map(|(_, evaluation)| protocol(evaluation)).unwrap_or_default();
    format!("{table}\n\n{protocol}")
}

pub fn protocol(evaluation: &Evaluation) -> String {
    let Evaluation { figures, protocol, coverage, .. } = evaluation;
    let negatives = protocol.negatives;
    let seen = match (protocol.seen_items, &figures.repeated_targets) {
        (SeenItems::Include, _) => "seen items included".to_owned(),
        (SeenItems::Exclude, None) => "seen items excluded".to_owned(),
        (SeenItems::Exclude, Some(repeated)) => {
            format!("seen items excluded, so the {} repeated targets are misses", repeated.users)
        }
    };
    let mut lines = vec![
        format!(
            "Sampled: the target among {negatives} uniform unseen items. Full: among all items, {seen}."
        ),
        format!(
            "Split: {}; ties count against the target; data {}.",
            protocol.split, protocol.fingerprint
        ),
    ];
    if protocol.request_time_known {
        lines.push(
            "Request time known: the model saw each target's time. Compare only with such figures."
                .to_owned(),
        );
    }
    let Coverage { new_users, new_items, .. } = coverage;
    if new_users + new_items > 0 {
        lines.push(format!(
            "New in this period, with no training event: {new_users} users and {new_items} items."
        ));
    }
    lines.extend(coverage.reasons().iter().map(|reason| format!("Users not evaluated: {reason}.")));
    if let users @ 1.. = figures.users_with_small_pool {
        lines.push(format!(
            "Users who have under {negatives} unseen items, and are ranked among those: {users}."
        ));
    }
    lines.join("\n")
}
