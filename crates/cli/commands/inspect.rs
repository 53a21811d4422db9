//! `seqrec inspect`.

use anyhow::Result;
use seqrec::data::KnownDataset;
use serde_json::json;

use crate::args::InspectArgs;
use crate::output::{print, print_json};
use crate::progress::Reporter;
use crate::{audit, presets, source, tables};

pub fn run(args: &InspectArgs) -> Result<()> {
    args.threads.install(|| inspect(args))
}

fn inspect(args: &InspectArgs) -> Result<()> {
    let overrides = args.source.overrides(&args.format)?;
    let data = presets::resolve(&overrides)?.data;
    let dataset = source::load(&args.data.store(None), &data, &mut Reporter::new())?;
    let config = presets::suit(&overrides, &dataset)?;
    let audit = audit::of(&dataset, &config)?;
    if !args.json {
        let counts =
            format!("{}\nFingerprint: {}", tables::counts(&data, &dataset), dataset.fingerprint());
        let sections = [vec![counts], audit::sections(&audit), vec![tables::choices(&config)]];
        return Ok(print(sections.concat().join("\n\n"))?);
    }
    let counts = dataset.counts();
    Ok(print_json(&json!({
        "dataset": data.name(),
        "events": counts.events,
        "users": counts.users,
        "items": counts.items,
        "unfiltered": dataset.unfiltered(),
        "published": data.dataset.and_then(KnownDataset::published_counts),
        "filter": dataset.filter(),
        "fingerprint": dataset.fingerprint(),
        "read": dataset.origin(),
        "audit": audit,
    }))?)
}
