//! `seqrec train`.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use seqrec::data::{Dataset, UserId};
use seqrec::models::Architecture;
use seqrec::{
    Config, Device, DeviceError, Experiment, Overrides, Progress, Recommender, Report, RunFolder,
};

use crate::args::TrainArgs;
use crate::compute::describe;
use crate::interrupt::{self, Interrupted};
use crate::output::{note, print, print_json};
use crate::progress::Reporter;
use crate::{audit, presets, source, tables};

pub const RUNS: &str = "runs";

pub fn run(args: &TrainArgs) -> Result<()> {
    let started = Instant::now();
    args.compute.install(|devices| train(args, devices, started))
}

fn train(args: &TrainArgs, devices: &[Device], started: Instant) -> Result<()> {
    let overrides = overrides(args)?;
    let (mut config, resumed) = plan(args, &overrides)?;
    ensure!(
        args.items.is_none() || config.model.reads_categories(),
        "--items would change nothing: {} reads no categories, as fdsa does",
        config.model.name()
    );
    let take_folder = |config: &Config| match (&resumed, &args.out) {
        (Some(path), _) => RunFolder::open(path),
        (None, Some(path)) => RunFolder::create(path),
        (None, None) => RunFolder::numbered(Path::new(RUNS), config),
    };
    // A bad folder is refused now, but none is held while loading: Ctrl-C would leave it behind.
    drop(take_folder(&config)?);

    let mut reporter = Reporter::new();
    let store = args.data.store(Some(args.mirror.download(false)));
    let mut dataset = source::load(&store, &config.data, &mut reporter)?;
    reporter.line(&tables::counts(&config.data, &dataset));
    if config.data.dataset.is_none() {
        if resumed.is_none() && config.run.from.is_none() {
            config = presets::suit(&overrides, &dataset)?;
        }
        for finding in audit::of(&dataset, &config)?.findings {
            reporter.show(Progress::Note(&finding));
        }
        reporter.line(&tables::choices(&config));
    }

    if config.model.reads_categories() {
        let categories =
            store.categories(&config.data, &dataset, &mut |news| reporter.show(news))?;
        dataset = dataset.with_categories(categories);
    }

    let interrupt = interrupt::on_signals()?;
    let folder = take_folder(&config)?;
    if config.model.reads_request_time() {
        reporter.protocol = " (request time known)";
    }
    note(format_args!(
        "{} {}{} on {} with {} thread(s), in {}",
        if args.resume { "Resuming" } else { "Training" },
        config.model.name(),
        reporter.protocol,
        describe(devices),
        rayon::current_num_threads(),
        folder.path().display()
    ));
    let experiment = Experiment::new(&config, &dataset, &devices[0])
        .with_helpers(&devices[1..])
        .started_at(started)
        .with_test(!args.no_test)
        .with_max_time(args.max_time)
        .with_interrupt(&interrupt);
    let finished = experiment.run(&folder, &mut |progress| {
        // From here on everything is on disk, so one Ctrl-C is enough.
        interrupt.fetch_or(matches!(progress, Progress::Evaluating), Ordering::Relaxed);
        reporter.show(progress);
    });
    let finished = finished.map_err(|error| match error {
        seqrec::Error::Device(cause) => anyhow!("{cause}. {}", next_step(&cause, &folder)),
        other => other.into(),
    })?;
    let (_, report) = finished.ok_or_else(|| Interrupted(format!("{}.", to_continue(&folder))))?;
    let page = crate::report::write_for_run(folder.path(), &config, &report)?;

    if args.json {
        return Ok(print_json(&report)?);
    }
    print(summary(&report, &page))?;
    next_command(&report, &dataset).into_iter().for_each(note);
    Ok(())
}

fn to_continue(folder: &RunFolder) -> String {
    format!("To continue {}, run the same command with --resume", folder.path().display())
}

/// What to do after a device has failed.
fn next_step(cause: &DeviceError, folder: &RunFolder) -> String {
    let can_resume = RunFolder::config_in(folder.path()).is_ok();
    let again = if can_resume {
        to_continue(folder)
    } else {
        "Nothing was trained; run it again".to_owned()
    };
    match cause {
        DeviceError::OutOfMemory => format!(
            "{again} on a --device with more, such as cpu. Or start a new run with a smaller \
             train.batch_size, model.max_len or model.dim"
        ),
        DeviceError::Failed(_) => format!("{again}, on any --device"),
    }
}

/// A command that recommends for the end of a real history, unless a shell would misread it.
fn next_command(report: &Report, dataset: &Dataset) -> Option<String> {
    let events = dataset.history(UserId(0));
    let events = events[events.len().saturating_sub(3)..].iter().map(|event| {
        let item = dataset.items().name(event.item);
        if dataset.origin().lacks_times {
            item.to_owned()
        } else {
            format!("{item}@{}", event.time)
        }
    });
    let program = std::env::args_os().next()?.into_string().ok()?;
    let (model, history) =
        (report.model_file.as_ref()?.to_str()?, events.collect::<Vec<_>>().join(","));
    let is_plain =
        |c: char| c.is_ascii_alphanumeric() || "@,.:_-/".contains(c) || c == MAIN_SEPARATOR;
    let is_safe = [&program, model, &history].iter().all(|word| word.chars().all(is_plain));
    is_safe.then(|| format!("Next: {program} recommend {model} --history \"{history}\""))
}

fn overrides(args: &TrainArgs) -> Result<Overrides> {
    let mut overrides = args.source.overrides(&args.format)?;
    args.model.iter().for_each(|model| overrides.set_value("model.name", model.as_str()));
    args.seed.iter().for_each(|&seed| overrides.set_value("train.seed", seed));
    if args.request_time {
        overrides.set_value("model.request_time", true);
    }
    args.from.iter().for_each(|path| overrides.set_value("run.from", path.to_string_lossy()));
    args.items.iter().for_each(|path| overrides.set_value("data.items", path.to_string_lossy()));
    if args.refit {
        overrides.set_value("run.refit", true);
    }
    Ok(overrides)
}

/// The config of a new run, as far as it can be known before the data is read.
fn fresh(overrides: &Overrides) -> Result<Config> {
    let Some(path) = overrides.earlier_model() else { return Ok(presets::resolve(overrides)?) };
    Ok(Config::continuing(&Recommender::load(path, &seqrec::device_named("cpu")?)?, overrides)?)
}

/// The run's config and, with `--resume`, the folder to continue.
fn plan(args: &TrainArgs, overrides: &Overrides) -> Result<(Config, Option<PathBuf>)> {
    Ok(match (args.resume, &args.out) {
        (false, _) => (fresh(overrides)?, None),
        (true, Some(path)) => (seqrec::resumed_config(path, overrides)?, Some(path.clone())),
        (true, None) => {
            let fresh = fresh(overrides).ok();
            let path = seqrec::latest_run(Path::new(RUNS), overrides, fresh.as_ref())?;
            (seqrec::resumed_config(&path, overrides)?, Some(path))
        }
    })
}

fn summary(report: &Report, page: &Path) -> String {
    let Report { model, dataset, .. } = report;
    let (training, metrics) = (tables::training(report), tables::metrics(&tables::stages(report)));
    let file = report.model_file.as_deref().unwrap_or(Path::new("")).display();
    let refit = if report.refit { ", refitted on every event after these figures" } else { "" };
    let page = page.display();
    format!("\n{model} on {dataset}: {training}\n\n{metrics}\nReport: {page}\nModel: {file}{refit}")
}
