//! Results as text.

use comfy_table::{CellAlignment, Table};
use seqrec::data::{Counts, Dataset, KnownDataset};
use seqrec::eval::Metrics;
use seqrec::{Evaluation, SeenItems, Suggestion};

use crate::output::as_text;

/// A table without borders, whose first `text_columns` are to the left and the rest to the right.
pub fn table<const N: usize>(
    header: [&str; N],
    text_columns: usize,
    rows: impl IntoIterator<Item = [String; N]>,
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
pub fn suggestions(measure: &str, items: &[Suggestion]) -> String {
    let rows = items.iter().zip(1..).map(|(suggestion, rank)| {
        [format!("{rank}"), as_text(&suggestion.item), format!("{:.4}", suggestion.score)]
    });
    table(["rank", "item", measure], 2, rows)
}

/// A dataset's size before and after its filter, beside the published size.
pub fn counts(name: KnownDataset, dataset: &Dataset) -> String {
    let row = |label: &str, Counts { events, users, items }| {
        [label.to_owned(), events.to_string(), users.to_string(), items.to_string()]
    };
    let published = name.published_counts().map(|counts| {
        [
            counts.source.to_owned(),
            counts.events.to_owned(),
            counts.users.to_string(),
            counts.items.to_string(),
        ]
    });
    let rows = [row("read", dataset.unfiltered()), row("after the filter", dataset.counts())];
    let table =
        table([name.name(), "events", "users", "items"], 1, rows.into_iter().chain(published));
    format!("{table}\nFilter: {}", dataset.filter())
}

/// The metrics of each stage, and the protocol of the last.
pub fn metrics(stages: &[(&str, &Evaluation)]) -> String {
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
    let table =
        table(["", "ranking", "users", "HR@5", "HR@10", "NDCG@5", "NDCG@10", "MRR"], 2, rows);
    let protocol = stages.last().map(|(_, evaluation)| protocol(evaluation)).unwrap_or_default();
    format!("{table}\n\n{protocol}")
}

fn protocol(evaluation: &Evaluation) -> String {
    let Evaluation { figures, protocol, users_too_short, users_with_unknown_target, .. } =
        evaluation;
    let negatives = protocol.settings.negatives;
    let seen = match (protocol.settings.seen_items, &figures.repeated_targets) {
        (SeenItems::Include, _) => "seen items included".to_owned(),
        (SeenItems::Exclude, None) => "seen items excluded".to_owned(),
        (SeenItems::Exclude, Some(repeated)) => {
            format!("seen items excluded, so the {} repeated targets are misses", repeated.users)
        }
    };
    let exceptions = [
        (*users_too_short, "have too few events to be evaluated".to_owned()),
        (
            *users_with_unknown_target,
            "are not evaluated: the model does not know their last item".to_owned(),
        ),
        (
            figures.users_with_small_pool,
            format!("have under {negatives} unseen items, and are ranked among those"),
        ),
    ];
    let mut lines = vec![
        format!(
            "Sampled: the target among {negatives} uniform unseen items. Full: among all items, {seen}."
        ),
        format!(
            "Split: {}; ties count against the target; data {}.",
            protocol.split, protocol.fingerprint
        ),
    ];
    let exceptions = exceptions.iter().filter(|(users, _)| *users > 0);
    lines.extend(exceptions.map(|(users, what)| format!("Users who {what}: {users}.")));
    lines.join("\n")
}
