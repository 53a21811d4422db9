//! `seqrec fetch`.

use anyhow::Result;
use seqrec::data::files::Source;
use serde_json::json;

use crate::args::FetchArgs;
use crate::output::{note, print, print_json};
use crate::progress::Reporter;

pub fn run(args: &FetchArgs) -> Result<()> {
    let store = args.data.store(Some(args.mirror.download(args.accept_mismatch)));
    let source = Source::of(args.dataset);
    let was_there = source.is_some_and(|source| source.find(&store.dir).is_some());
    let mut reporter = Reporter::new();
    let path = source
        .map(|source| store.locate(&source, &mut |progress| reporter.show(progress)))
        .transpose()?;
    reporter.clear();
    if source.is_none() {
        note(format_args!("{} is generated, so there is nothing to download.", args.dataset));
    } else if was_there {
        note("Already there; delete it to download it again.");
    }
    let path = path.map(|path| path.display().to_string());
    if args.json {
        print_json(&json!({ "dataset": args.dataset, "file": path }))?;
    } else if let Some(path) = path {
        print(path)?;
    }
    Ok(())
}
