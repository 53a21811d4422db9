//! `seqrec train`.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;
use std::{fmt, process};

use anyhow::Result;
use seqrec::train::Ending;
use seqrec::{Config, Device, Experiment, Report, RunFolder};

use crate::args::TrainArgs;
use crate::output::{note, print, print_json};
use crate::progress::Reporter;
use crate::{presets, tables};

const RUNS: &str = "runs";

/// By convention, 128 plus the number of SIGINT.
pub const INTERRUPTED_STATUS: u8 = 130;

static INTERRUPT: AtomicBool = AtomicBool::new(false);

/// The user stopped the run in this folder.
#[derive(Debug)]
pub struct Interrupted(PathBuf);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Interrupted. To continue {}, run the same command with --resume.",
            self.0.display()
        )
    }
}

impl std::error::Error for Interrupted {}

pub fn run(args: &TrainArgs) -> Result<()> {
    let started = Instant::now();
    args.compute.install(|device| train(args, device, started))
}

fn train(args: &TrainArgs, device: &Device, started: Instant) -> Result<()> {
    let (config, resumed) = plan(args)?;
    let take_folder = || match (&resumed, &args.out) {
        (Some(path), _) => RunFolder::open(path),
        (None, Some(path)) => RunFolder::create(path),
        (None, None) => RunFolder::numbered(Path::new(RUNS), &config),
    };
    // A bad folder is refused now, but none is held while loading: Ctrl-C would leave it behind.
    drop(take_folder()?);

    let mut reporter = Reporter::new();
    let store = args.data.store(Some(args.mirror.download(false)));
    let dataset = store.load(&config.data, &mut |progress| reporter.show(progress))?;
    reporter.line(&tables::counts(config.data.dataset, &dataset));

    ctrlc::set_handler(|| {
        if INTERRUPT.load(Ordering::Relaxed) {
            process::exit(INTERRUPTED_STATUS.into());
        }
        note("\nStopping when the work in hand is done. Ctrl-C again quits at once.");
        INTERRUPT.store(true, Ordering::Relaxed);
    })?;
    let folder = take_folder()?;
    note(format_args!(
        "{} {} on {} with {} thread(s), in {}",
        if args.resume { "Resuming" } else { "Training" },
        config.model.name(),
        seqrec::device_name(device),
        rayon::current_num_threads(),
        folder.path().display()
    ));
    let experiment = Experiment::new(&config, &dataset, device)
        .started_at(started)
        .with_test(!args.no_test)
        .with_max_time(args.max_time)
        .with_interrupt(&INTERRUPT);
    let finished = experiment.run(&folder, &mut |progress| reporter.show(progress))?;
    let (_, report) = finished.ok_or_else(|| Interrupted(folder.path().to_owned()))?;

    if args.json {
        return Ok(print_json(&report)?);
    }
    print(summary(&report))?;
    let user = dataset.users().names().next().unwrap_or_default();
    if config.data.file.is_none() && user.chars().all(|c| c.is_ascii_alphanumeric()) {
        let (model, dataset) = (report.model_file.display(), report.dataset);
        note(format_args!("Next: seqrec recommend {model} --log {dataset} --user {user}"));
    }
    Ok(())
}

/// The run's config and, with `--resume`, the folder to continue.
fn plan(args: &TrainArgs) -> Result<(Config, Option<PathBuf>)> {
    let mut overrides = args.source.overrides()?;
    args.model.iter().try_for_each(|model| overrides.set(&format!("model.name={model}")))?;
    args.seed.iter().try_for_each(|seed| overrides.set(&format!("train.seed={seed}")))?;
    let (mut config, resumed) = match (args.resume, &args.out) {
        (false, _) => (presets::resolve(&overrides)?, None),
        (true, Some(path)) => (seqrec::resumed_config(path, &overrides)?, Some(path.clone())),
        (true, None) => {
            let fresh = presets::resolve(&overrides).ok();
            let path = seqrec::latest_run(Path::new(RUNS), &overrides, fresh.as_ref())?;
            (seqrec::resumed_config(&path, &overrides)?, Some(path))
        }
    };
    // The stored config has to rerun the run from any folder.
    config.data.file = config.data.file.map(std::path::absolute).transpose()?;
    Ok((config, resumed))
}

fn summary(report: &Report) -> String {
    let Report { model, dataset, best_epoch, epochs, ms_per_step, seconds, .. } = report;
    let ending = match report.ending {
        Ending::EpochCap => "reached train.epochs",
        Ending::EarlyStop => "validation stopped improving for train.patience epochs",
        Ending::TimeLimit | Ending::Interrupted => "out of time; --resume continues",
    };
    let training = match best_epoch {
        0 => "nothing to train".to_owned(),
        _ => format!(
            "best epoch {best_epoch}, {epochs} finished ({ending}), {ms_per_step:.1} ms a step"
        ),
    };
    let stages =
        [Some(("validation", &report.validation)), report.test.as_ref().map(|test| ("test", test))];
    let metrics = tables::metrics(&stages.into_iter().flatten().collect::<Vec<_>>());
    let file = report.model_file.display();
    format!("\n{model} on {dataset}: {training}, {seconds:.1} s in all\n\n{metrics}\nModel: {file}")
}
