//! `seqrec inspect`.

use anyhow::Result;
use serde_json::json;

use crate::args::InspectArgs;
use crate::output::{print, print_json};
use crate::progress::Reporter;
use crate::{presets, tables};

pub fn run(args: &InspectArgs) -> Result<()> {
    let data = presets::resolve(&args.source.overrides()?)?.data;
    let mut reporter = Reporter::new();
    let dataset = args.data.store(None).load(&data, &mut |progress| reporter.show(progress))?;
    if !args.json {
        let counts = tables::counts(data.dataset, &dataset);
        return Ok(print(format_args!("{counts}\nFingerprint: {}", dataset.fingerprint()))?);
    }
    let counts = dataset.counts();
    Ok(print_json(&json!({
        "dataset": data.dataset,
        "events": counts.events,
        "users": counts.users,
        "items": counts.items,
        "unfiltered": dataset.unfiltered(),
        "published": data.dataset.published_counts(),
        "filter": dataset.filter(),
        "fingerprint": dataset.fingerprint(),
    }))?)
}
