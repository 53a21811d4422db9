//! The report of one run.

use std::path::{Path, PathBuf};

use anyhow::Result;
use seqrec::eval::Spread;
use seqrec::train::EpochRecord;
use seqrec::{Config, Report};

use super::charts::{Chart, Content};
use crate::comparison::sheet;
use crate::document::Block;
use crate::tables;

pub fn write_for_run(folder: &Path, config: &Config, report: &Report) -> Result<PathBuf> {
    let Report { model, dataset, data, read, device, catalogue_coverage, .. } = report;
    let stages = tables::stages(report);
    let (stage, last) = stages[stages.len() - 1];
    let curve = |title: String, value: fn(&EpochRecord) -> Option<f64>| {
        let points = report
            .history
            .iter()
            .filter_map(|record| Some((record.epoch as f64, Spread::of([value(record)?]))));
        let series = vec![((*model).to_owned(), points.collect())];
        Chart {
            title,
            x_name: "epoch".to_owned(),
            content: Content::Lines { series, ticks: Vec::new() },
        }
    };
    let curves = (!report.history.is_empty()).then(|| {
        let score = format!("Validation NDCG@10, {}", config.eval.choose_by.name());
        let loss = curve("Training loss".to_owned(), |record| Some(record.loss));
        Block::Charts(vec![loss, curve(score, |record| record.validation)])
    });
    let refit =
        if report.refit { " The stored model was then refitted on every event." } else { "" };
    let mut blocks = vec![
        Block::Text(format!("{data}. On {device}: {}.{refit}", tables::training(report))),
        sheet(
            "The best model's figures".to_owned(),
            tables::METRICS,
            2,
            tables::metric_rows(&stages),
        ),
    ];
    blocks.extend(curves);

    let listed =
        report.most_recommended.iter().map(|(item, lists)| [item.clone(), lists.to_string()]);
    let title = format!(
        "The most recommended items. {:.1}% of the catalogue is in some user's top ten, on the {stage} events",
        100.0 * catalogue_coverage
    );
    blocks.extend([
        sheet(title, ["item", "users"], 1, listed),
        Block::Heading("Protocol".to_owned()),
    ]);
    let protocol = format!("{}\nFilter: {}\n{read}", tables::protocol(last), last.protocol.filter);
    blocks.extend(protocol.lines().map(|line| Block::Text(line.to_owned())));
    blocks.push(Block::Folded("Every setting".to_owned(), vec![Block::Code(config.to_toml())]));

    // A folder's name may start with a dash.
    let file = Path::new(".").join(folder).join("config.toml").display().to_string();
    let rerun = ["train".to_owned(), file]
        .into_iter()
        .chain(report.test.is_none().then(|| "--no-test".to_owned()));
    super::write(&folder.join("report.html"), &format!("{model} on {dataset}"), &blocks, rerun)
}
