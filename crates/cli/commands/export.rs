//! `seqrec export`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use seqrec::data::Dataset;
use seqrec::data::files::{TableFormat, TableWriter};
use seqrec::models::archive::to_safetensors;
use seqrec::{Recommender, Request, Timestamp, frames};
use serde_json::json;

use crate::args::DataArgs;
use crate::compute::ComputeArgs;
use crate::output::{note, print, print_json, write_file};
use crate::request_time::{AtArgs, check_after};
use crate::source::FormatArgs;

/// Rows of one Parquet row group.
const ROWS_AT_ONCE: usize = 1 << 15;

#[derive(Args)]
pub struct ExportArgs {
    /// A model.seqrec file
    model_file: PathBuf,
    /// The folder to write to
    #[arg(long, value_name = "DIR", default_value = "export")]
    out: PathBuf,
    /// Also write a vector for each user of this log or dataset
    #[arg(long, value_name = "LOG|DATASET", num_args = 1..)]
    log: Vec<PathBuf>,
    #[command(flatten)]
    at: AtArgs,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    compute: ComputeArgs,
    /// Print the files' paths as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    format: FormatArgs,
}

pub fn run(args: &ExportArgs) -> Result<()> {
    args.compute.install_one(|device| {
        let model = Recommender::load(&args.model_file, device)?;
        let items = model.item_vectors()?;
        let histories = (!args.log.is_empty())
            .then(|| args.format.histories(&args.log, &model, &args.data.store(None)));
        let histories = histories.transpose()?;
        fs::create_dir_all(&args.out)
            .with_context(|| format!("cannot write {}", args.out.display()))?;

        let mut files = Vec::new();
        let mut write = |name: &str, content: &dyn Fn(&mut dyn Write) -> Result<()>| {
            let path = args.out.join(name);
            files.push(path.display().to_string());
            write_file(&path, args.log.iter().chain([&args.model_file]), content)
        };
        match &histories {
            Some(dataset) => {
                let at = args.at.resolve(&model, &args.format)?;
                check_after(at, dataset, &Vec::from_iter(dataset.users().names()))?;
                write("user-vectors.parquet", &|file| write_users(file, &model, dataset, at))?
            }
            None => note("A model holds no users: for their vectors, add --log."),
        }
        write("item-vectors.parquet", &|file| {
            let mut table =
                TableWriter::new(file, TableFormat::Parquet, &frames::item_vectors(&[]))?;
            items
                .chunks(ROWS_AT_ONCE)
                .try_for_each(|items| table.write(&frames::item_vectors(items)))?;
            Ok(table.finish()?)
        })?;
        write("weights.safetensors", &|file| {
            Ok(file.write_all(&to_safetensors(&model.weights()?)?)?)
        })?;
        Ok(if args.json {
            print_json(&json!({ "files": files }))
        } else {
            print(files.join("\n"))
        }?)
    })
}

fn write_users(
    file: &mut dyn Write,
    model: &Recommender,
    dataset: &Dataset,
    at: Option<Timestamp>,
) -> Result<()> {
    let mut table = TableWriter::new(file, TableFormat::Parquet, &frames::user_vectors(&[]))?;
    for users in Vec::from_iter(dataset.users().names()).chunks(ROWS_AT_ONCE) {
        let requests = users.iter().map(|user| model.request_for(dataset, user));
        let requests =
            requests.map(|request| anyhow::Ok(at.into_iter().fold(request?, Request::at)));
        let vectors = model.user_vectors(&requests.collect::<Result<Vec<_>, _>>()?)?;
        table.write(&frames::user_vectors(&Vec::from_iter(users.iter().copied().zip(vectors))))?;
    }
    Ok(table.finish()?)
}
