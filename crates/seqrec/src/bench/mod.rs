//! Timing one model on one device, with a synthetic log.

mod forecast;
mod machine;
mod training;

use std::time::{Duration, Instant};

use burn::tensor::Device;
use seqrec_data::{Counts, Dataset, Filter, LeaveOneOut, Stage, synthetic_log};
use seqrec_eval::evaluate;
use seqrec_models::{Architecture, Model};
use serde::{Deserialize, Serialize};

pub(crate) use self::forecast::Forecast;
use self::machine::{PeakMemory, hardware};
use self::training::{Stopwatch, endless_trainer};
use crate::model_file::Description;
use crate::{Config, DeviceInfo, Error, Recommender, Request, device_names};

/// What to time.
#[derive(Clone, Debug)]
pub struct Benchmark {
    /// The model and its settings. `[data]` is not read, and SeTsRec gets no pseudo events.
    pub config: Config,
    /// The size of the synthetic log.
    pub log: Counts,
    /// How long each of training, evaluation and recommending is timed.
    pub time: Duration,
    /// Whether training is timed over one whole epoch instead.
    pub whole_epoch: bool,
}

/// The result of a [`Benchmark`]. Peak memory is the whole process's, so run each in its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measurement {
    /// The devices' names.
    pub device: String,
    /// What they are.
    pub hardware: String,
    /// Whether one is a software adapter. Then no timing here is a GPU's.
    pub is_software: bool,
    /// The size of the thread pool.
    pub threads: usize,
    /// The model's name.
    pub model: String,
    /// Users in a step.
    pub batch_size: usize,
    /// The longest window.
    pub length: usize,
    /// The width.
    pub dim: usize,
    /// The first steps, evaluation and request, in which kernels are compiled. No other figure
    /// includes them.
    pub warm_up_seconds: f64,
    /// The timed steps.
    pub steps: u64,
    /// Their mean wall time, batch building included.
    pub ms_per_step: f64,
    /// The real events of their batches, per second.
    pub train_events_per_second: f64,
    /// That pace times the steps of an epoch.
    pub seconds_per_epoch: f64,
    /// Kernels launched on this machine's GPUs.
    pub launches_per_step: f64,
    /// Waits for values from a device.
    pub read_backs_per_step: f64,
    /// Ranked among sampled items and among the whole catalogue.
    pub evaluation_users_per_second: f64,
    /// The median time of one request for ten items.
    pub recommend_p50_ms: f64,
    /// Its 99th percentile.
    pub recommend_p99_ms: f64,
    /// The process's resident memory, sampled every 10 ms.
    pub peak_host_mb: f64,
    /// What the GPUs' memory pools have reserved, at its highest after each phase.
    pub peak_device_mb: Option<f64>,
}

impl Benchmark {
    /// Runs on `device`. Each of `helpers` takes a share of every training batch.
    pub fn run(&self, device: &Device, helpers: &[Device]) -> Result<Measurement, Error> {
        let devices = [std::slice::from_ref(device), helpers].concat();
        let mut memory = PeakMemory::start(&devices);
        self.config.check()?;
        let mut dataset = synthetic_log(self.log).into_dataset(&Filter::default())?;
        if self.config.model.reads_categories() {
            // Two for each item, of about as many as ML-1M and Steam have genres.
            let items = dataset.items().names().zip(0..);
            let pairs =
                items.flat_map(|(item, n)| [n % 9, 9 + n % 11].map(|n| (item, n.to_string())));
            let categories = pairs.collect();
            dataset = dataset.with_categories(categories);
        }
        let histories = LeaveOneOut::new(&dataset).training();
        let description = Description::new(
            &self.config,
            &dataset,
            (dataset.items(), dataset.users()),
            &histories,
        );
        let model = description.model.init(device)?;

        let mut stopwatch = Stopwatch::start(&devices, (!self.whole_epoch).then_some(self.time));
        let model = if !self.config.model.is_trained() {
            model
        } else {
            let trainer = endless_trainer(&model, histories, &description, &self.config.train)?;
            drop(model);
            trainer.with_helpers(helpers).fit(&mut stopwatch)?.model
        };
        memory.note_devices();
        let recommender = Recommender::new(description, &model, None);
        let (first_evaluation, evaluation_users_per_second) =
            self.time_evaluation(&recommender, &dataset)?;
        memory.note_devices();
        let (first_request, latencies) = self.time_requests(&recommender, &dataset)?;
        let percentile =
            |percent: usize| 1e3 * latencies[latencies.len() * percent / 100].as_secs_f64();

        let (seconds, steps) = (stopwatch.timed.as_secs_f64(), stopwatch.steps.max(1) as f64);
        let (peak_host_mb, peak_device_mb) = memory.finish();
        Ok(Measurement {
            device: device_names(&devices),
            hardware: hardware(&devices),
            is_software: devices.iter().any(|device| DeviceInfo::of(device).is_software),
            threads: rayon::current_num_threads(),
            model: self.config.model.name().to_owned(),
            batch_size: self.config.train.batch_size,
            length: model.max_len(),
            dim: model.output_table().dims()[1],
            warm_up_seconds: (stopwatch.warm_up + first_evaluation + first_request).as_secs_f64(),
            steps: stopwatch.steps,
            ms_per_step: 1e3 * seconds / steps,
            train_events_per_second: stopwatch.events as f64 / seconds.max(f64::MIN_POSITIVE),
            seconds_per_epoch: seconds / steps * stopwatch.steps_per_epoch as f64,
            launches_per_step: stopwatch.traffic.launches as f64 / steps,
            read_backs_per_step: stopwatch.traffic.read_backs as f64 / steps,
            evaluation_users_per_second,
            recommend_p50_ms: percentile(50),
            recommend_p99_ms: percentile(99),
            peak_host_mb,
            peak_device_mb,
        })
    }

    /// The time of a first, small evaluation, and then users per second. Reading ranks waits for
    /// the device.
    fn time_evaluation(
        &self,
        recommender: &Recommender,
        dataset: &Dataset,
    ) -> Result<(Duration, f64), Error> {
        const USERS_AT_ONCE: usize = 4096;
        let cases = LeaveOneOut::new(dataset).cases(Stage::Test);
        let rank = |cases| evaluate(&recommender.scorer, cases, Stage::Test, &self.config.eval);
        let started = Instant::now();
        rank(&cases[..cases.len().min(16)])?;
        let (first, started, mut users) = (started.elapsed(), Instant::now(), 0);
        for cases in cases.chunks(USERS_AT_ONCE).cycle() {
            users += rank(cases)?.all.users;
            if started.elapsed() >= self.time {
                break;
            }
        }
        Ok((first, users as f64 / started.elapsed().as_secs_f64()))
    }

    /// The time of the first request, and those of the others in ascending order.
    fn time_requests(
        &self,
        recommender: &Recommender,
        dataset: &Dataset,
    ) -> Result<(Duration, Vec<Duration>), Error> {
        let requests = dataset.histories().take(1000).map(|(_, events)| {
            Request::new(events.iter().map(|event| (dataset.items().name(event.item), event.time)))
        });
        let requests: Vec<_> = requests.collect();
        let time = |request| {
            let started = Instant::now();
            recommender.recommend(request).map(|_| started.elapsed())
        };
        let (first, started, mut latencies) = (time(&requests[0])?, Instant::now(), Vec::new());
        for request in requests.iter().cycle() {
            latencies.push(time(request)?);
            if started.elapsed() >= self.time {
                break;
            }
        }
        latencies.sort();
        Ok((first, latencies))
    }
}
