//! Training a study's runs, several at a time.
//!
//! Small models gain less from a second thread than from a second run, and a run on one thread gives
//! the same bits however many cores the machine has.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use burn::tensor::Device;
use seqrec_kernels::is_cpu;
use serde::Serialize;
use sysinfo::System;

use super::{Plan, Run};
use crate::bench::Forecast;
use crate::{Config, Error, Experiment, Phase, Progress, Report, RunFolder};

/// Where runs go.
#[derive(Clone, Copy, Debug)]
pub struct Workers<'a> {
    /// At least one device. Each run is on one of them.
    pub devices: &'a [Device],
    /// How many runs go at once. The default is one for each thread of the current pool, as far as
    /// memory allows, or else one for each device.
    pub jobs: Option<usize>,
}

/// The runs of a study, and what they will take.
#[derive(Debug)]
#[non_exhaustive]
pub struct Schedule<'a> {
    /// Each with the seconds that it would take to reach its epoch cap, or `None` if it is finished.
    pub runs: Vec<(Run, Option<f64>)>,
    /// How many more there will be once settings have been chosen, and their seconds.
    pub later: (usize, f64),
    /// How many go at once.
    pub jobs: usize,
    /// The threads of each.
    pub threads: usize,
    devices: &'a [Device],
}

/// News from one of the runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum News<'a> {
    /// It has come this share of the way to its epoch cap.
    Advanced(f64),
    /// It has finished.
    Finished(&'a Report),
    /// It has failed, and the others go on.
    Failed(&'a str),
}

/// A run that gave no result.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The name of its data.
    pub data: String,
    /// The name of its row.
    pub label: String,
    /// Its seed.
    pub seed: u64,
    /// Why.
    pub cause: String,
}

impl Schedule<'_> {
    /// The wall time that is left, at most.
    pub fn seconds(&self) -> f64 {
        let each = self.runs.iter().filter_map(|(_, seconds)| *seconds);
        each.clone().fold((each.sum::<f64>() + self.later.1) / self.jobs as f64, f64::max)
    }

    /// Calls `work` on each of `runs`, in order, as workers come free.
    fn share<T: Sync>(&self, runs: &[T], work: impl Fn(&T, &Device) + Sync) {
        let next = AtomicUsize::new(0);
        let worker = |device| {
            while let Some(run) = runs.get(next.fetch_add(1, Ordering::Relaxed)) {
                work(run, device);
            }
        };
        if self.jobs == 1 && self.threads == rayon::current_num_threads() {
            return worker(&self.devices[0]);
        }
        std::thread::scope(|scope| {
            for device in self.devices.iter().cycle().take(self.jobs) {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads);
                let pool = pool.stack_size(8 << 20).build().expect("threads can be started");
                scope.spawn(move || pool.install(|| worker(device)));
            }
        });
    }
}

impl Plan {
    /// Lists the runs, and times a few steps of each kind that is not finished.
    pub fn schedule<'a>(&self, Workers { devices, jobs }: Workers<'a>) -> Schedule<'a> {
        let (runs, cores) = (self.known_runs(), rayon::current_num_threads());
        let usual = if devices.iter().all(is_cpu) { cores } else { devices.len() };
        // Finished runs count too, so that a study has the same threads when it is started again.
        let most = jobs.unwrap_or(usual).clamp(1, self.most_runs());
        let threads = (cores / most).max(1);
        let mut schedule =
            Schedule { runs: Vec::new(), later: (0, 0.0), jobs: most, threads, devices };

        let kind = |run: &Run| {
            let train = seqrec_train::TrainSettings { seed: 0, ..run.config.train.clone() };
            (run.source, Config { train, ..run.config.clone() }.to_toml())
        };
        let waiting = runs.iter().filter(|run| !run.is_finished());
        let kinds: HashMap<_, _> = waiting.map(|run| (kind(run), run)).collect();
        // One at a time, since what they need of the memory is not yet known.
        let (forecasts, alone) =
            (Mutex::new(HashMap::new()), Schedule { jobs: 1, runs: Vec::new(), ..schedule });
        alone.share(&Vec::from_iter(kinds), |(kind, run), device| {
            // A run that cannot start says why when its turn comes.
            let forecast = Forecast::of(&run.config, &self.sources[run.source].dataset, device);
            forecasts
                .lock()
                .expect("no holder panics")
                .insert(kind.clone(), forecast.unwrap_or_default());
        });
        let forecasts = forecasts.into_inner().expect("no holder panics");
        let seconds = |run: &Run| Some(forecasts.get(&kind(run))?.seconds);

        if let (None, Ok(mut system)) = (jobs, System::new()) {
            system.refresh_memory();
            let largest = forecasts.values().map(|forecast| forecast.bytes).max().unwrap_or(0);
            schedule.jobs = most.min((system.available_memory() / largest.max(1)).max(1) as usize);
        }
        for table in self.tables.iter().filter(|table| table.chooses) {
            for rows in table.rows.chunk_by(|a, b| a.0.series == b.0.series) {
                let longest = rows
                    .iter()
                    .filter(|(_, runs)| table.score(runs).is_none())
                    .filter_map(|(_, runs)| seconds(&runs[0]))
                    .reduce(f64::max);
                let count = longest.map_or(0, |_| rows[0].1.len() - 1);
                schedule.later.0 += count;
                schedule.later.1 += count as f64 * longest.unwrap_or(0.0);
            }
        }
        let timed =
            runs.iter().map(|run| (run.clone(), seconds(run).filter(|_| !run.is_finished())));
        Schedule { runs: timed.collect(), ..schedule }
    }

    /// Trains each run that is not finished, from its checkpoint if it has one, and gives those that
    /// failed. Once `interrupt` is set, it leaves checkpoints and returns [`Error::Interrupted`].
    pub fn run(
        &self,
        schedule: &Schedule,
        interrupt: &AtomicBool,
        news: impl Fn(&Run, News) + Sync,
    ) -> Result<Vec<Failure>, Error> {
        let failed = Mutex::new(Vec::<(PathBuf, Failure)>::new());
        let work = |run: &Run, device: &Device| {
            let has_failed =
                failed.lock().expect("no holder panics").iter().any(|known| known.0 == run.folder);
            if interrupt.load(Ordering::Relaxed) || has_failed || run.is_finished() {
                return;
            }
            match self.train(run, device, interrupt, &news) {
                Ok(report) => report.iter().for_each(|report| news(run, News::Finished(report))),
                Err(cause) => {
                    let Run { data, label, config, folder, .. } = run.clone();
                    let failure =
                        Failure { data, label, seed: config.train.seed, cause: cause.to_string() };
                    news(run, News::Failed(&failure.cause));
                    failed.lock().expect("no holder panics").push((folder, failure));
                }
            }
        };
        // The longest go first, so that no core is left waiting for one of them at the end.
        let mut first = Vec::from_iter(&schedule.runs);
        first.sort_by(|a, b| b.1.unwrap_or(0.0).total_cmp(&a.1.unwrap_or(0.0)));
        schedule.share(&first, |(run, _), device| work(run, device));
        schedule.share(&self.chosen_runs(), work);
        if interrupt.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        let mut failed = failed.into_inner().expect("no holder panics");
        failed.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(failed.into_iter().map(|(_, failure)| failure).collect())
    }

    fn train(
        &self,
        run: &Run,
        device: &Device,
        interrupt: &AtomicBool,
        news: &impl Fn(&Run, News),
    ) -> Result<Option<Report>, Error> {
        let experiment = Experiment::new(&run.config, &self.sources[run.source].dataset, device)
            .with_test(!run.is_trial)
            .with_interrupt(interrupt);
        let finished = experiment.run(&RunFolder::own(&run.folder)?, &mut |progress| {
            if let Progress::Step(Phase::Forward, status) = progress {
                let all = status.steps_per_epoch as f64 * status.epochs as f64;
                news(run, News::Advanced(status.steps as f64 / all));
            }
        })?;
        match finished {
            Some((_, Report { test: None, .. })) if !run.is_trial => {
                Err(super::StudyError::Invalid("no user has a test target".to_owned()).into())
            }
            finished => Ok(finished.map(|(_, report)| report)),
        }
    }
}
