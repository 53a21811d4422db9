//! `seqrec compare`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rayon::prelude::*;
use seqrec::compare::{Comparison, Group, RunRecord};
use seqrec::eval::{Metric, Ranking};

use crate::comparison::{self, OutputArgs};

#[derive(Args)]
pub struct CompareArgs {
    /// Run folders. Those that differ only in their seed make one row
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// hr@5, hr@10, ndcg@5, ndcg@10 or mrr
    #[arg(long, default_value = "ndcg@10")]
    metric: Metric,
    /// What targets are ranked among [default: what chose the runs' epochs, or else full]
    #[arg(long, value_parser = PossibleValuesParser::new(["sampled", "full"]).map(ranking))]
    ranking: Option<Ranking>,
    /// Test only this row against each of the others [default: every pair]
    #[arg(long, value_name = "LABEL")]
    against: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
}

fn ranking(name: String) -> Ranking {
    if name == Ranking::Full.name() { Ranking::Full } else { Ranking::Sampled }
}

pub fn run(args: &CompareArgs) -> Result<()> {
    let runs: Vec<_> = args.runs.par_iter().map(|folder| RunRecord::read(folder)).collect();
    let groups = Group::all_of(runs.into_iter().collect::<Result<_, _>>()?)?;
    let labels = Vec::from_iter(groups.iter().map(|group| &group.label));
    let reference = args.against.as_ref().map(|label| {
        let place = labels.iter().position(|known| *known == label);
        place.with_context(|| format!("--against is {label:?}, but the rows are {labels:?}"))
    });
    let reference = reference.transpose()?;
    let is_tested = |first, second| reference.map_or(first < second, |row| first == row);
    let comparison = Comparison::new(&groups, (args.metric, args.ranking), is_tested)?;

    let mut blocks = vec![comparison::figures(&comparison)];
    blocks.extend(comparison::differences(&comparison));
    blocks.extend(comparison::slices(&comparison));
    blocks.push(comparison::protocol(&comparison));
    args.output.print(
        &blocks,
        &comparison,
        &[(String::new(), comparison.dataset.clone(), &comparison)],
    )
}
