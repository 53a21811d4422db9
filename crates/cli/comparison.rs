//! A comparison's tables, and the formats that they are printed in.

use std::io;

use anyhow::Result;
use clap::{Args, ValueEnum};
use seqrec::compare::{Comparison, Contrast, Row, Slice};
use seqrec::data::files::{TableFormat, TableWriter};
use seqrec::eval::{Difference, Metric, Ranking, Spread};
use seqrec::frames;
use serde::Serialize;

use crate::document::{self, Block, Sheet};
use crate::output::{print, print_json};

#[derive(Args)]
pub struct OutputArgs {
    /// How to print the results
    #[arg(long = "format", id = "output_format", value_name = "FORMAT", default_value = "table")]
    format: Format,
    /// Print JSON, like --format json
    #[arg(long, conflicts_with = "output_format")]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Markdown,
    Latex,
    Csv,
    Json,
}

impl OutputArgs {
    pub fn is_csv(&self) -> bool {
        matches!(self.format, Format::Csv)
    }

    /// The same results in three shapes: for people, for JSON, and as named tables for CSV.
    pub fn print(
        &self,
        blocks: &[Block],
        whole: &impl Serialize,
        tables: &[(String, String, &Comparison)],
    ) -> Result<()> {
        Ok(match if self.json { Format::Json } else { self.format } {
            Format::Table => print(document::for_terminal(blocks)),
            Format::Markdown => print(document::as_markdown(blocks)),
            Format::Latex => print(document::as_latex(blocks)),
            Format::Json => print_json(whole),
            Format::Csv => {
                TableWriter::new(io::stdout(), TableFormat::Csv, &frames::comparisons(tables))?
                    .finish()
            }
        }?)
    }
}

pub fn shown(Spread { mean, sd }: Spread, digits: usize) -> String {
    format!("{mean:.digits$}{}", sd.map_or(String::new(), |sd| format!(" ± {sd:.digits$}")))
}

pub fn sheet(
    title: String,
    header: impl IntoIterator<Item = impl ToString>,
    text_columns: usize,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> Block {
    let header = header.into_iter().map(|name| name.to_string()).collect();
    let rows = rows.into_iter().map(Vec::from_iter).collect();
    Block::Table(Sheet { title, header, text_columns, rows })
}

/// Its metric with its ranking: `sampled NDCG@10`.
pub fn measure(comparison: &Comparison) -> String {
    format!("{} {}", comparison.ranking.name(), comparison.metric)
}

pub fn figures(comparison: &Comparison) -> Block {
    let &Comparison { metric, ranking, stage, users, ref dataset, ref rows, .. } = comparison;
    let other = ranking.pick(Ranking::Full, Ranking::Sampled);
    let own = Metric::ALL
        .into_iter()
        .filter(|&each| [metric, Metric::Hr10, Metric::Ndcg10].contains(&each));
    let columns = Vec::from_iter(own.map(|metric| (metric, ranking)).chain([(metric, other)]));
    let names = columns.iter().map(|(metric, ranking)| format!("{} {metric}", ranking.name()));
    let header = ["model", "seeds"].map(String::from).into_iter().chain(names);
    let row = |row: &Row| {
        let values = columns.iter().map(|&(metric, ranking)| shown(row.value(metric, ranking), 4));
        let best = match row.best_epoch.mean {
            0.0 => String::new(),
            best => format!("{best:.0} of {}", row.epoch_cap),
        };
        let rest = [format!("{:.1}%", 100.0 * row.catalogue_coverage.mean), best];
        Vec::from_iter(
            [row.label.clone(), row.seeds.len().to_string()].into_iter().chain(values).chain(rest),
        )
    };
    let title = format!(
        "Mean ± standard deviation over seeds, on the {stage} events of {users} users of {dataset}"
    );
    sheet(
        title,
        header.chain(["coverage", "best epoch"].map(String::from)),
        1,
        rows.iter().map(row),
    )
}

pub fn differences(comparison: &Comparison) -> Vec<Block> {
    let count = comparison.differences.len();
    let row = |Contrast { first, second, difference, .. }: &Contrast| {
        let Difference { mean, interval: [low, high], p_corrected, is_significant, .. } =
            *difference;
        let verdict = match (is_significant, mean > 0.0) {
            (false, _) => "within chance",
            (true, true) => "better",
            (true, false) => "worse",
        };
        let p = if p_corrected < 1e-4 { "<0.0001".to_owned() } else { format!("{p_corrected:.4}") };
        let interval = format!("{low:+.4} to {high:+.4}");
        [first.clone(), second.clone(), verdict.to_owned(), format!("{mean:+.4}"), interval, p]
    };
    let title = format!(
        "Differences in {}, paired by user; intervals and p-values are corrected for {count} test(s)",
        measure(comparison)
    );
    let header = ["model", "against", "verdict", "difference", "95% interval", "p"];
    let table = sheet(title, header, 3, comparison.differences.iter().map(row));
    let is_single = |row: &Row| row.seeds.len() == 1 && row.best_epoch.mean > 0.0;
    let warning = comparison.rows.iter().any(is_single).then(|| {
        Block::Text(
            "With one seed, a verdict is about that run alone: another seed may change it.".into(),
        )
    });
    if count == 0 { Vec::new() } else { [table].into_iter().chain(warning).collect() }
}

pub fn slices(comparison: &Comparison) -> [Block; 2] {
    let table = |by: &str, slices: &[Slice]| {
        let names = slices.iter().map(|Slice { range: [least, most], .. }| match least == most {
            true => least.to_string(),
            false => format!("{least} to {most}"),
        });
        let row = |label: &str, cell: &dyn Fn(&Slice) -> String| {
            Vec::from_iter([label.to_owned()].into_iter().chain(slices.iter().map(cell)))
        };
        let rows = comparison.rows.iter().enumerate();
        let rows =
            rows.map(|(n, Row { label, .. })| row(label, &|slice| shown(slice.values[n], 4)));
        let users = row("(users)", &|slice| slice.users.to_string());
        let header = ["model".to_owned()].into_iter().chain(names);
        sheet(format!("{by}: {}", measure(comparison)), header, 1, rows.chain([users]))
    };
    [
        table("By history length, in events", &comparison.by_history_length),
        table(
            "By item popularity, in the target's training events",
            &comparison.by_item_popularity,
        ),
    ]
}

pub fn protocol(Comparison { protocol, .. }: &Comparison) -> Block {
    let get = |key: &str| protocol.get(key).map(seqrec::as_typed).unwrap_or_default();
    Block::Text(format!(
        "Protocol: split {}; sampled is among {} items, {}; seen items in the full ranking: {}; {}; \
         request time known: {}; data {}. Coverage is the share of the catalogue that is in some user's top ten.",
        get("split"),
        get("negatives"),
        get("candidates"),
        get("seen_items"),
        get("ties"),
        get("request_time_known"),
        get("fingerprint"),
    ))
}
