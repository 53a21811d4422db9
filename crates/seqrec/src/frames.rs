//! Results as Polars frames.

use std::collections::HashMap;

use seqrec_data::files::polars::prelude::*;
use seqrec_eval::{Difference, Spread};

use crate::compare::{Comparison, Contrast, Slice};
use crate::{ItemVector, Recommendations};

pub(crate) fn frame(columns: impl IntoIterator<Item = Column>) -> DataFrame {
    DataFrame::new_infer_height(columns.into_iter().collect())
        .expect("columns of one length, with distinct names")
}

fn vectors<'a>(rows: impl ExactSizeIterator<Item = Option<&'a [f32]>>) -> Column {
    let mut list = ListPrimitiveChunkedBuilder::<Float32Type>::new(
        "vector".into(),
        rows.len(),
        0,
        DataType::Float32,
    );
    rows.for_each(|row| list.append_opt_slice(row));
    list.finish().into_column()
}

/// A row for each recommended item: `user` if there are `users`, `rank`, `item`, `title` if there
/// are `titles`, `score` and `popularity_fallback`.
pub fn recommendations(
    users: Option<&[&str]>,
    answers: &[Recommendations],
    titles: Option<&HashMap<String, String>>,
) -> DataFrame {
    let rows = answers.iter().enumerate().flat_map(|(n, answer)| {
        answer.items.iter().zip(1_u32..).map(move |(each, rank)| (n, rank, each))
    });
    let rows: Vec<_> = rows.collect();
    macro_rules! column {
        ($name:literal, $value:expr) => {
            Column::new($name.into(), rows.iter().copied().map($value).collect::<Vec<_>>())
        };
    }
    let columns = [
        users.map(|users| column!("user", |(n, ..)| users[n])),
        Some(column!("rank", |(_, rank, _)| rank)),
        Some(column!("item", |(.., each)| each.item.as_str())),
        titles.map(|titles| {
            column!("title", |(.., each)| titles.get(&each.item).map(String::as_str))
        }),
        Some(column!("score", |(.., each)| each.score)),
        Some(column!("popularity_fallback", |(n, ..)| answers[n].popularity_fallback)),
    ];
    frame(columns.into_iter().flatten())
}

/// The columns `item`, `vector`, `bias` and `events`.
pub fn item_vectors(items: &[ItemVector]) -> DataFrame {
    frame([
        Column::new("item".into(), items.iter().map(|row| row.item).collect::<Vec<_>>()),
        vectors(items.iter().map(|row| Some(&row.vector[..]))),
        Column::new("bias".into(), items.iter().map(|row| row.bias).collect::<Vec<_>>()),
        Column::new("events".into(), items.iter().map(|row| row.events).collect::<Vec<_>>()),
    ])
}

/// The columns `user` and `vector`, which is null for a user with no known item.
pub fn user_vectors(users: &[(&str, Option<Vec<f32>>)]) -> DataFrame {
    frame([
        Column::new("user".into(), users.iter().map(|(user, _)| *user).collect::<Vec<_>>()),
        vectors(users.iter().map(|(_, vector)| vector.as_deref())),
    ])
}

/// Comparisons, each with the names of its part and its data, as one long table.
///
/// `table` says what a row is: one of the `figures`, one of the `differences`, or a slice by
/// `history length` or `item popularity`. A column that does not apply to it is null.
pub fn comparisons(all: &[(String, String, &Comparison)]) -> DataFrame {
    const TEXTS: [&str; 7] = ["part", "data", "table", "model", "against", "slice", "measure"];
    const NUMBERS: [&str; 5] = ["mean", "sd", "low", "high", "p_corrected"];
    let mut lines = Vec::new();
    for (part, data, comparison) in all {
        let measure = format!("{} {}", comparison.ranking.name(), comparison.metric.name());
        let mut add = |texts: [&str; 5], numbers| {
            let texts = [part.as_str(), data].into_iter().chain(texts);
            lines.push((
                Vec::from_iter(texts.map(|text| (!text.is_empty()).then(|| text.to_owned()))),
                numbers,
            ));
        };
        let spread = |Spread { mean, sd }| [Some(mean), sd, None, None, None];
        for row in &comparison.rows {
            let rankings = [("sampled", &row.sampled), ("full", &row.full)].into_iter();
            let metrics = rankings.flat_map(|(ranking, metrics)| {
                metrics.iter().map(move |(metric, value)| (format!("{ranking} {metric}"), *value))
            });
            let others = [
                ("catalogue_coverage", row.catalogue_coverage),
                ("best_epoch", row.best_epoch),
                ("seeds", Spread::of([row.seeds.len() as f64])),
            ];
            for (name, value) in metrics.chain(others.map(|(name, value)| (name.to_owned(), value)))
            {
                add(["figures", &row.label, "", "", &name], spread(value));
            }
        }
        for Contrast { first, second, difference } in &comparison.differences {
            let Difference { mean, interval: [low, high], p_corrected, .. } = *difference;
            let numbers = [Some(mean), None, Some(low), Some(high), Some(p_corrected)];
            add(["differences", first, second, "", &measure], numbers);
        }
        let sliced = [
            ("history length", &comparison.by_history_length),
            ("item popularity", &comparison.by_item_popularity),
        ];
        for (table, slices) in sliced {
            for Slice { range: [least, most], values, .. } in slices {
                let range = format!("{least} to {most}");
                for (row, &value) in comparison.rows.iter().zip(values) {
                    add([table, &row.label, "", &range, &measure], spread(value));
                }
            }
        }
    }
    let texts = TEXTS.into_iter().enumerate().map(|(n, name)| {
        Column::new(name.into(), Vec::from_iter(lines.iter().map(|line| line.0[n].as_deref())))
    });
    let numbers = NUMBERS.into_iter().enumerate().map(|(n, name)| {
        Column::new(name.into(), Vec::from_iter(lines.iter().map(|line| line.1[n])))
    });
    frame(texts.chain(numbers))
}
