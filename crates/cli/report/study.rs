//! What a study found, as blocks.

use seqrec::compare::{Comparison, Row};
use seqrec::eval::Ranking;
use seqrec::study::{Curve, Extra, Failure, Likeness, Published, Results, Section, Trial};

use super::charts::{Chart, Content};
use crate::comparison::{self, measure, sheet, shown};
use crate::document::Block;

pub fn of_study(results: &Results) -> Vec<Block> {
    let quick =
        "This is the quick form. It shows that the study runs; its figures support no claim.";
    let missing = results.missing.iter().map(|cause| format!("Left out: {cause}"));
    let failures = results.failures.iter().map(|Failure { data, label, seed, cause, .. }| {
        format!("Failed: {data}, {label}, seed {seed}: {cause}")
    });
    let notes =
        results.is_quick.then(|| quick.to_owned()).into_iter().chain(missing).chain(failures);
    notes.map(Block::Text).chain(results.sections.iter().flat_map(section)).collect()
}

fn section(section: &Section) -> Vec<Block> {
    let (Section { title, comparison, .. }, data) = (section, section.described_data());
    let mut blocks =
        vec![Block::Heading(if title.is_empty() { data } else { format!("{title}, on {data}") })];
    blocks.extend((!section.trials.is_empty()).then(|| trials(&section.trials)));
    blocks.push(comparison::figures(comparison));
    blocks.extend(section.published.iter().map(|published| beside(comparison, published)));
    blocks.extend(section.show.contains(&Extra::Time).then(|| times(comparison)));

    let by_key =
        section.curves.iter().map(|curve| &curve.key).collect::<std::collections::BTreeSet<_>>();
    let mut charts = Vec::from_iter(by_key.into_iter().map(|key| over_setting(section, key)));
    charts.extend(learning_curves(comparison));
    blocks.push(Block::Charts(charts));
    blocks.extend(comparison::differences(comparison));
    blocks.extend(
        (!section.embeddings.is_empty())
            .then(|| embeddings(&section.embeddings))
            .into_iter()
            .flatten(),
    );
    let slices = comparison::slices(comparison).into();
    blocks.push(Block::Folded("By history length and by item popularity".to_owned(), slices));
    blocks.push(comparison::protocol(comparison));
    blocks
}

fn trials(trials: &[Trial]) -> Block {
    let rows = trials.iter().map(|Trial { label, validation, is_chosen, .. }| {
        let score = validation.map_or("failed".to_owned(), |score| format!("{score:.4}"));
        [label.clone(), if *is_chosen { "chosen" } else { "" }.to_owned(), score]
    });
    let score = format!("{} NDCG@10", trials[0].ranking.name());
    sheet(
        "The settings that were tried, on validation events".to_owned(),
        ["model", "", &score],
        2,
        rows,
    )
}

fn beside(comparison: &Comparison, Published { source, metrics, rows }: &Published) -> Block {
    let names = metrics.iter().flat_map(|metric| [format!("our {metric}"), "published".to_owned()]);
    let row = |row: &Row| {
        let pairs = metrics.iter().zip(rows.get(&row.label)?).flat_map(|(&metric, theirs)| {
            [shown(row.value(metric, Ranking::Sampled), 4), format!("{theirs:.4}")]
        });
        Some(Vec::from_iter([row.label.clone()].into_iter().chain(pairs)))
    };
    let header = ["model".to_owned()].into_iter().chain(names);
    sheet(
        format!("Among sampled items, beside {source}"),
        header,
        1,
        comparison.rows.iter().filter_map(row),
    )
}

fn times(comparison: &Comparison) -> Block {
    let rows = comparison.rows.iter().filter(|row| row.best_epoch.mean > 0.0).map(|row| {
        let Row { label, seconds_per_epoch, best_epoch, seconds_to_best, .. } = row;
        [
            label.clone(),
            shown(*seconds_per_epoch, 2),
            shown(*best_epoch, 0),
            shown(*seconds_to_best, 1),
        ]
    });
    let header = ["model", "seconds an epoch", "best epoch", "seconds until then"];
    sheet("Training time, without validation or a reverse model".to_owned(), header, 1, rows)
}

fn over_setting(section: &Section, key: &str) -> Chart {
    let (mut ticks, mut series) = (Vec::<String>::new(), Vec::new());
    for Curve { label, points, .. } in section.curves.iter().filter(|curve| curve.key == key) {
        let placed = points.iter().map(|(value, spread)| {
            let tick = seqrec::as_typed(value);
            let place = ticks.iter().position(|known| *known == tick).unwrap_or(ticks.len());
            ticks.extend((place == ticks.len()).then_some(tick));
            (place as f64, *spread)
        });
        series.push((label.clone(), placed.collect()));
    }
    let title = format!("Test {} over {key}", measure(&section.comparison));
    Chart { title, x_name: key.to_owned(), content: Content::Lines { series, ticks } }
}

/// A chart for each ranking that chose epochs, since their scores are far apart.
fn learning_curves(comparison: &Comparison) -> impl Iterator<Item = Chart> {
    [Ranking::Sampled, Ranking::Full].into_iter().filter_map(|ranking| {
        let rows = comparison
            .rows
            .iter()
            .filter(|row| row.chosen_by == ranking && !row.learning_curve.is_empty());
        let series = Vec::from_iter(rows.map(|row| {
            let points = row.learning_curve.iter().map(|&(epoch, score)| (epoch as f64, score));
            (row.label.clone(), points.collect())
        }));
        let title = format!("Validation NDCG@10, {}", ranking.name());
        let content =
            (!series.is_empty()).then_some(Content::Lines { series, ticks: Vec::new() })?;
        Some(Chart { title, x_name: "epoch".to_owned(), content })
    })
}

fn embeddings(all: &[Likeness]) -> [Block; 2] {
    let distances = [1, 5, 10, 15, 20];
    let rows = all.iter().map(|each| {
        [each.label.clone()]
            .into_iter()
            .chain(distances.map(|bins| format!("{:.2}", each.at_distance(bins))))
    });
    let title =
        "The mean cosine of the time vectors of durations that are so many bins apart".to_owned();
    let header = ["model".to_owned()].into_iter().chain(distances.map(|bins| bins.to_string()));
    let pictures = all.iter().map(|Likeness { label, bin_seconds, cosines, .. }| Chart {
        title: format!("{label}: cosines of time vectors, blue if positive"),
        x_name: format!("bins of {:.2} hours", bin_seconds / 3600.0),
        content: Content::Heat(cosines.clone()),
    });
    [sheet(title, header, 1, rows), Block::Charts(pictures.collect())]
}
