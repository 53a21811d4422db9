//! `seqrec study` and `seqrec does-time-help`.

mod listing;
mod progress;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use seqrec::study::{Plan, Results, Study, TimeVerdict, Workers};
use seqrec::{Config, Error};
use serde::Serialize;

use self::progress::Overall;
use crate::args::DataArgs;
use crate::comparison::OutputArgs;
use crate::compute::ComputeArgs;
use crate::document::{Block, for_terminal};
use crate::interrupt::{self, Interrupted};
use crate::output::{note, write_file};
use crate::progress::Reporter;
use crate::source::{FormatArgs, SourceArgs};
use crate::{presets, report};

#[derive(Args)]
pub struct StudyArgs {
    /// A study's TOML file, or the name of one that is built in: tlstsrec, setsrec or baselines
    #[arg(value_name = "FILE|NAME")]
    file: PathBuf,
    /// Run its quick form, which shows that it works and little else
    #[arg(long)]
    quick: bool,
    /// Only these of its datasets or logs
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Run all of it on this dataset or log, in the place of its own. Repeat it for several
    #[arg(long, value_name = "LOG|DATASET", conflicts_with = "only")]
    on: Vec<String>,
    #[command(flatten)]
    running: RunningArgs,
}

#[derive(Args)]
pub struct TimeArgs {
    #[command(flatten)]
    source: SourceArgs,
    /// A model that reads times [default: tempo, or that of the dataset's paper]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The seeds that each of the three is trained with
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "0,1,2")]
    seeds: Vec<u64>,
    #[command(flatten)]
    running: RunningArgs,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(Args)]
struct RunningArgs {
    /// The folder of the runs and the report. Finished runs in it are kept [default: in runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How many runs go at once [default: one for each thread, or for each GPU]
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
    /// List the runs, their time and what is missing, and train nothing
    #[arg(long, conflicts_with_all = ["output_format", "json"])]
    dry_run: bool,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    compute: ComputeArgs,
    #[command(flatten)]
    output: OutputArgs,
}

/// The content of `results.json`.
#[derive(Serialize)]
struct Findings {
    #[serde(flatten)]
    results: Results,
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<TimeVerdict>,
}

pub fn run(args: &StudyArgs) -> Result<()> {
    let built_in = args.file.to_str().and_then(presets::study);
    let mut study = built_in.map_or_else(|| Study::read(&args.file), Study::from_toml)?;
    let mut name = args.file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    if args.quick {
        (study, name) = (study.quick()?, name + "-quick");
    }
    if !args.only.is_empty() {
        study = study.only_on(&args.only)?;
    }
    if !args.on.is_empty() {
        study = study.moved_to(&args.on)?;
    }
    // The report on other data does not replace the study's own.
    let subset =
        String::from_iter(args.only.iter().chain(&args.on).map(|name| format!("-{name:.30}")));
    let subset = subset.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "-");
    args.running.conduct(study, [&format!("study-{name}"), &subset], |_| None)
}

pub fn does_time_help(args: &TimeArgs) -> Result<()> {
    let mut settings = args.source.overrides(&args.format)?;
    args.model.iter().for_each(|model| settings.set_value("model.name", model.as_str()));
    let named = Config::named_by(&settings)?.with(&settings)?;
    let name = format!("time-{}-{}", named.data.name(), named.model.name());
    args.running.conduct(Study::of_time(&settings, &args.seeds)?, [&name, ""], |results| {
        TimeVerdict::of(&results.sections.first()?.comparison)
    })
}

impl RunningArgs {
    fn conduct(
        &self,
        study: Study,
        [name, subset]: [&str; 2],
        judge: fn(&Results) -> Option<TimeVerdict>,
    ) -> Result<()> {
        let folder = self.out.clone().unwrap_or_else(|| Path::new(super::train::RUNS).join(name));
        self.compute.install(|devices| {
            let (store, mut reporter) = (self.data.store(None), Reporter::new());
            let plan =
                Plan::new(study, &store, &folder, &presets::suit, &mut |news| reporter.show(news))?;
            note("Timing a few steps of each run");
            let schedule =
                plan.schedule(Workers { devices, jobs: self.jobs.map(NonZeroUsize::get) });
            let listing = for_terminal(&listing::blocks(&plan, &schedule));
            if self.dry_run {
                return Ok(crate::output::print(listing)?);
            }
            note(format_args!("\n{listing}\n"));

            let (overall, stop) = (Overall::new(&schedule), interrupt::on_signals()?);
            let failures = match plan.run(&schedule, &stop, |run, news| overall.show(run, news)) {
                Err(Error::Interrupted) => Err(Interrupted("The same command continues.".into()))?,
                finished => finished?,
            };
            drop(overall);
            let results = plan.results(failures)?;
            self.publish(&Findings { verdict: judge(&results), results }, &folder, subset)
        })
    }

    fn publish(&self, findings: &Findings, folder: &Path, subset: &str) -> Result<()> {
        let Findings { results, verdict } = findings;
        let mut blocks = report::of_study(results);
        blocks.extend(verdict.iter().map(|verdict| Block::Text(verdict.to_string())));
        let form = if results.is_quick { " (quick form)" } else { "" };
        let tables = results.sections.iter();
        let tables =
            tables.map(|each| (each.title.clone() + form, each.described_data(), &each.comparison));
        write_file(&folder.join(format!("results{subset}.json")), [], |file| {
            Ok(serde_json::to_writer(file, findings)?)
        })?;
        let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let title = if results.title.is_empty() { "A study" } else { &results.title };
        let page =
            report::write(&folder.join(format!("report{subset}.html")), title, &blocks, words)?;
        self.output.print(&blocks, findings, &Vec::from_iter(tables))?;
        verdict.iter().filter(|_| self.output.is_csv()).for_each(note);
        note(format_args!("\nReport: {}", page.display()));
        let failed = results.failures.len();
        ensure!(failed == 0, "{failed} of the runs failed; the same command tries those again");
        Ok(())
    }
}
