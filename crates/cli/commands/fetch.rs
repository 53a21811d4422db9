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
    match source.map(|source| source.find(&store.dir)) {
        None => {
            note(format_args!("{} is generated, so there is nothing to download.", args.dataset))
        }
        Some(Some(_)) => note("Already there."),
        Some(None) => {}
    }
    let mut reporter = Reporter::new();
    let path = source
        .map(|source| store.locate(&source, &mut |progress| reporter.show(progress)))
        .transpose()?;
    reporter.clear();
    let path = path.map(|path| path.display().to_string());
    if args.json {
        print_json(&json!({ "dataset": args.dataset, "file": path }))?;
    } else if let Some(path) = path {
        print(path)?;
    }
    Ok(())
}
