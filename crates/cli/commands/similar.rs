//! `seqrec similar`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use seqrec::Recommender;
use seqrec::data::files::read_titles;
use serde_json::json;

use crate::compute::ComputeArgs;
use crate::output::{print, print_json};
use crate::tables;

#[derive(Args)]
pub struct SimilarArgs {
    /// A model.seqrec file
    model_file: PathBuf,
    /// The item's id
    #[arg(allow_negative_numbers = true)]
    item: String,
    /// How many items
    #[arg(short, long = "top", default_value = "10")]
    k: NonZeroUsize,
    /// Show titles, from a table with columns such as item_id and title
    #[arg(long, value_name = "FILE")]
    items: Option<PathBuf>,
    #[command(flatten)]
    compute: ComputeArgs,
    /// Print the items as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &SimilarArgs) -> Result<()> {
    args.compute.install_one(|device| {
        let items =
            Recommender::load(&args.model_file, device)?.similar(&args.item, args.k.get())?;
        let titles = args.items.as_deref().map(read_titles).transpose()?;
        if args.json {
            return Ok(print_json(
                &json!({ "item": args.item, "items": tables::titled(&items, titles.as_ref()) }),
            )?);
        }
        Ok(print(tables::suggestions("cosine", &items, titles.as_ref()))?)
    })
}
