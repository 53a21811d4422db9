//! `seqrec models`.

use anyhow::Result;
use seqrec::Config;
use seqrec::data::KnownDataset;
use seqrec::models::ModelSettings;
use serde_json::json;

use crate::args::ModelsArgs;
use crate::output::{print, print_json};
use crate::presets;
use crate::tables::table;

pub fn run(args: &ModelsArgs) -> Result<()> {
    let Some(model) = &args.model else { return list(args.json) };
    let config = presets::named(args.dataset, model, &[])?;
    Ok(if args.json { print_json(&config) } else { print(config.to_toml().trim_end()) }?)
}

fn list(as_json: bool) -> Result<()> {
    let models = ModelSettings::all().into_iter().map(|model| {
        let datasets = KnownDataset::ALL.into_iter().map(Some).chain([None]);
        let datasets = datasets.filter(|&data| Config::default_model(data) == model.name());
        let names = datasets.map(|data| data.map_or("your own log", KnownDataset::name));
        (model.name(), model.summary(), names.collect::<Vec<_>>())
    });
    if as_json {
        let models = models.map(|(name, summary, datasets)| json!({ "name": name, "summary": summary, "default_for": datasets }));
        return Ok(print_json(&json!({ "models": models.collect::<Vec<_>>() }))?);
    }
    let rows = models.map(|(name, summary, datasets)| {
        [name.to_owned(), summary.to_owned(), datasets.join(", ")]
    });
    Ok(print(table(["model", "", "default for"], 3, rows))?)
}
