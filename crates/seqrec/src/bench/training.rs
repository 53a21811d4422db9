//! Timing the steps of the real training loop.

use std::time::{Duration, Instant};

use burn::tensor::Device;
use seqrec_data::History;
use seqrec_kernels::Traffic;
use seqrec_models::AnyModel;
use seqrec_train::{Ending, Examples, Status, Supervisor, TrainError, TrainSettings, Trainer};

use crate::model_file::Description;

const WARM_UP_STEPS: u64 = 3;

/// A trainer that goes on until it is told to stop.
pub(super) fn endless_trainer<'a>(
    model: &AnyModel,
    histories: Vec<History<'a>>,
    description: &Description,
    settings: &TrainSettings,
) -> Result<Trainer<'a, AnyModel>, TrainError> {
    let settings =
        TrainSettings { epochs: usize::MAX, validate_every: usize::MAX, ..settings.clone() };
    Trainer::new(model, Examples::new(histories), &description.model.stats, &settings)
}

/// Runs between the steps. Its clock stands still between epochs, where a run would validate.
pub(super) struct Stopwatch<'a> {
    devices: &'a [Device],
    /// How long to time for. With `None`, one epoch's number of steps.
    limit: Option<Duration>,
    created: Instant,
    /// When the clock was last started, and the traffic up to then.
    running: Option<(Instant, Traffic)>,
    is_warm: bool,
    pub warm_up: Duration,
    pub timed: Duration,
    pub traffic: Traffic,
    pub steps: u64,
    pub events: usize,
    pub steps_per_epoch: u64,
}

impl<'a> Stopwatch<'a> {
    pub fn start(devices: &'a [Device], limit: Option<Duration>) -> Self {
        Self {
            devices,
            limit,
            created: Instant::now(),
            running: None,
            is_warm: false,
            warm_up: Duration::ZERO,
            timed: Duration::ZERO,
            traffic: Traffic::default(),
            steps: 0,
            events: 0,
            steps_per_epoch: 0,
        }
    }

    /// The time once the devices have done all that is queued.
    fn now(&self) -> Instant {
        // The trainer reports a failure, at its next read.
        self.devices.iter().for_each(|device| drop(device.sync()));
        Instant::now()
    }

    fn pause(&mut self) {
        if let Some((since, before)) = self.running.take() {
            self.timed += self.now() - since;
            let after = Traffic::so_far();
            self.traffic.launches += after.launches - before.launches;
            self.traffic.read_backs += after.read_backs - before.read_backs;
        }
    }

    fn is_done(&self) -> bool {
        let elapsed =
            self.timed + self.running.map_or(Duration::ZERO, |(since, _)| since.elapsed());
        self.steps > 0
            && self.limit.map_or(self.steps == self.steps_per_epoch, |all| elapsed >= all)
    }
}

impl<M> Supervisor<M> for Stopwatch<'_> {
    fn step_done(&mut self, status: &Status) {
        self.steps_per_epoch = status.steps_per_epoch;
        if self.is_warm {
            self.steps += 1;
            self.events += status.events;
        } else if status.steps == WARM_UP_STEPS {
            (self.is_warm, self.warm_up) = (true, self.now() - self.created);
        }
        if status.steps.is_multiple_of(status.steps_per_epoch) {
            self.pause();
        }
    }

    fn should_stop(&mut self) -> Option<Ending> {
        if self.is_done() {
            self.pause();
            return Some(Ending::Interrupted);
        }
        if self.is_warm && self.running.is_none() {
            self.running = Some((self.now(), Traffic::so_far()));
        }
        None
    }
}
