//! `seqrec check`.

use anyhow::{Result, ensure};
use clap::Args;
use seqrec::data::{Filter, KnownDataset, demo_log};
use seqrec::models::ModelSettings;
use seqrec::{Parity, check_parity, device_names};
use serde_json::json;

use crate::compute::{ComputeArgs, describe};
use crate::output::{note, print, print_json};
use crate::presets;
use crate::tables::table;

/// Few enough for a software adapter, and enough that one changed rank is within the limit.
const USERS: usize = 512;

#[derive(Args)]
pub struct CheckArgs {
    /// The models [default: all]
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',')]
    model: Vec<String>,
    #[command(flatten)]
    compute: ComputeArgs,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &CheckArgs) -> Result<()> {
    let all = ModelSettings::all().into_iter().map(|model| model.name().to_owned()).collect();
    let configs = (if args.model.is_empty() { &all } else { &args.model }).iter().map(|model| {
        let mut settings = vec!["train.epochs=2".to_owned()];
        // CUDA pads rows of this width, and they end in the middle of the kernels' tiles.
        if !model.eq_ignore_ascii_case("pop") {
            settings.push("model.dim=50".to_owned());
        }
        presets::named(KnownDataset::Demo, model, &settings)
    });
    let configs = configs.collect::<Result<Vec<_>, _>>()?;

    args.compute.install(|devices| {
        ensure!(
            device_names(devices) != "cpu",
            "nothing was checked, as the device is the CPU itself: name another with --device"
        );
        note(format_args!("Comparing {} with the CPU", describe(devices)));
        let dataset =
            demo_log().into_dataset(&Filter { max_users: Some(USERS), ..Filter::default() })?;
        let check = |config| check_parity(config, &dataset, &devices[0], &devices[1..]);
        let results = configs.iter().map(check).collect::<Result<Vec<_>, _>>()?;
        let passes = results.iter().all(Parity::passes);
        if args.json {
            let device = device_names(devices);
            print_json(&json!({ "device": device, "passes": passes, "models": results }))?;
        } else {
            let header =
                ["model", "", "outputs", "gradients", "loss", "NDCG@10", "top 10", "loss ratio"];
            print(table(header, 2, results.iter().map(row)))?;
        }
        ensure!(passes, "a difference is over {}, or the loss did not fall", Parity::LIMIT);
        Ok(())
    })
}

fn row(parity: &Parity) -> [String; 8] {
    let Parity { model, outputs, gradients, loss, ndcg, scores, loss_ratio, .. } = *parity;
    let [outputs, gradients, loss, ndcg, scores] =
        [outputs, gradients, loss, ndcg, scores].map(|difference| format!("{difference:.1e}"));
    let verdict = if parity.passes() { "ok" } else { "FAILED" }.to_owned();
    let loss_ratio = loss_ratio.map_or(String::new(), |ratio| format!("{ratio:.2}"));
    [model.to_owned(), verdict, outputs, gradients, loss, ndcg, scores, loss_ratio]
}
