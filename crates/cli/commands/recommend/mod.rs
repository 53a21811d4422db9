//! `seqrec recommend`.

mod history;
mod sink;

use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use seqrec::data::files::{read_ids, read_titles};
use seqrec::models::Architecture;
use seqrec::{ItemList, Recommender, Request, SeenItems};

use self::sink::{Format, Sink, listed};
use crate::args::{DataArgs, SeenArgs};
use crate::compute::ComputeArgs;
use crate::output::{note, write_file};
use crate::request_time::{AtArgs, check_after};
use crate::source::FormatArgs;

/// Users are answered about this many at a time, so that output starts early and memory stays flat.
const USERS_AT_ONCE: usize = 4096;
const ITEMS_AT_ONCE: usize = 1 << 20;

#[derive(Args)]
pub struct RecommendArgs {
    /// A model.seqrec file
    model_file: PathBuf,
    /// The events so far, with times as in a log. A model that reads no time needs none
    #[arg(long, value_name = "ID@TIME,ID@TIME", allow_hyphen_values = true)]
    #[arg(required_unless_present = "log", conflicts_with = "log")]
    history: Option<String>,
    /// Take histories from a log's files or folder, or from a dataset
    #[arg(long, value_name = "LOG|DATASET", num_args = 1..)]
    log: Vec<PathBuf>,
    /// The user of --log to recommend for [default: every user], or whose --history it is
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    user: Option<String>,
    #[command(flatten)]
    at: AtArgs,
    /// How many items
    #[arg(short, long = "top", default_value = "10")]
    k: NonZeroUsize,
    /// Choose among these items only
    #[arg(long, value_name = "ID,ID", value_delimiter = ',', allow_negative_numbers = true)]
    allow: Option<Vec<String>>,
    /// The same, from a file with an id on each line, or a table with an item column
    #[arg(long, value_name = "FILE")]
    allow_file: Option<PathBuf>,
    /// Never recommend these items
    #[arg(long, value_name = "ID,ID", value_delimiter = ',', allow_negative_numbers = true)]
    deny: Option<Vec<String>>,
    /// The same, from a file
    #[arg(long, value_name = "FILE")]
    deny_file: Option<PathBuf>,
    #[command(flatten)]
    seen: SeenArgs,
    /// Show titles, from a table with columns such as item_id and title
    #[arg(long, value_name = "FILE")]
    items: Option<PathBuf>,
    /// Write to this .csv, .parquet or .jsonl file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The output's format [default: by the name of --out, or else table]
    #[arg(long = "format", id = "output_format", value_name = "FORMAT")]
    output_format: Option<Format>,
    /// Write one line of JSON for each user, like --format json
    #[arg(long, conflicts_with = "output_format")]
    json: bool,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    compute: ComputeArgs,
    #[command(flatten)]
    format: FormatArgs,
}

pub fn run(args: &RecommendArgs) -> Result<()> {
    let format = Format::choose(
        args.output_format.or(args.json.then_some(Format::Json)),
        args.out.as_deref(),
    )?;
    args.compute.install_one(|device| {
        let model = Recommender::load(&args.model_file, device)?;
        let answer = |out: &mut dyn Write| answer(args, &model, format, out);
        let Some(path) = &args.out else {
            let mut out = BufWriter::new(io::stdout().lock());
            answer(&mut out)?;
            return Ok(out.flush()?);
        };
        let others = [&args.allow_file, &args.deny_file, &args.items].into_iter().flatten();
        write_file(path, args.log.iter().chain(others).chain([&args.model_file]), answer)?;
        note(format_args!("Wrote {}", path.display()));
        Ok(())
    })
}

fn answer(
    args: &RecommendArgs,
    model: &Recommender,
    format: Format,
    out: &mut dyn Write,
) -> Result<()> {
    let seen_items = args.seen.or(model.eval_settings().seen_items);
    let allowed = item_list("--allow", &args.allow, &args.allow_file, model)?;
    let denied = item_list("--deny", &args.deny, &args.deny_file, model)?;
    let at = args.at.resolve(model, &args.format)?;
    let complete = |request: Request| {
        let request = at.into_iter().fold(request, Request::at);
        let request = request.top(args.k.get()).seen_items(seen_items);
        denied.iter().fold(allowed.iter().fold(request, Request::allow), Request::deny)
    };
    let titles = args.items.as_deref().map(read_titles).transpose()?;
    if titles
        .as_ref()
        .is_some_and(|titles| !model.items().names().any(|id| titles.contains_key(id)))
    {
        note("No id in --items is one of the model's items, so there are no titles.");
    }
    let mut sink = Sink::new(out, format, titles.as_ref());

    if let Some(text) = &args.history {
        let request = complete(history::parse(text, model, args.format.time_format_for(model)?)?);
        ensure!(
            args.user.is_none() || model.settings().reads_users(),
            "--user would change nothing with --history: this model has no vector for each user"
        );
        let request = args.user.iter().fold(request, Request::user);
        sink.write(None, &[model.recommend(&request)?])?;
    } else {
        let dataset = args.format.histories(&args.log, model, &args.data.store(None))?;
        let users = args
            .user
            .as_deref()
            .map_or_else(|| dataset.users().names().collect(), |user| vec![user]);
        check_after(at, &dataset, &users)?;
        for users in users
            .chunks((ITEMS_AT_ONCE / args.k.get().min(model.items().len())).clamp(1, USERS_AT_ONCE))
        {
            let requests = users.iter().map(|user| model.request_for(&dataset, user).map(complete));
            sink.write(
                Some(users),
                &model.recommend_all(&requests.collect::<Result<Vec<_>, _>>()?)?,
            )?;
        }
    }
    sink.finish()?;
    note(match seen_items {
        SeenItems::Exclude => "Items already seen are excluded; --include-seen allows them.",
        SeenItems::Include => {
            "Items already seen may be recommended; --exclude-seen leaves them out."
        }
    });
    Ok(())
}

/// Says which ids are unknown, since a mistyped one would otherwise go unnoticed.
fn item_list(
    option: &str,
    typed: &Option<Vec<String>>,
    file: &Option<PathBuf>,
    model: &Recommender,
) -> Result<Option<ItemList>> {
    let typed = typed.as_ref().map(|ids| {
        ids.iter()
            .map(|id| history::typed_id(id, model).to_owned())
            .filter(|id| !id.is_empty())
            .collect()
    });
    let lists: [Option<Vec<String>>; 2] = [typed, file.as_deref().map(read_ids).transpose()?];
    let Some(ids) = lists.into_iter().flatten().reduce(|typed, read| [typed, read].concat()) else {
        return Ok(None);
    };
    let unknown = Vec::from_iter(ids.iter().filter(|id| model.items().get(id).is_none()));
    if !unknown.is_empty() {
        note(format_args!(
            "Ignored in {option}, as unknown to the model: {}",
            listed(unknown.into_iter())
        ));
    }
    Ok(Some(ids.into_iter().collect()))
}
