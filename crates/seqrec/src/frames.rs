//! Results as Polars frames.

use std::collections::HashMap;

use seqrec_data::files::polars::prelude::*;

use crate::{ItemVector, Recommendations};

fn frame(columns: impl IntoIterator<Item = Column>) -> DataFrame {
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
