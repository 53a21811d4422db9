//! The progress of all of a study's runs together.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use seqrec::study::{News, Run, Schedule};

use super::listing::roughly;
use crate::progress::Reporter;
use crate::report;

/// The bar's length.
const WHOLE: u64 = 1000;

pub struct Overall(Mutex<State>);

struct State {
    reporter: Reporter,
    /// The share that each run has done of its forecast.
    runs: HashMap<PathBuf, (f64, f64)>,
    /// The forecast of the runs that are not yet known, and of each of them.
    later: (f64, f64),
    ended: usize,
    started: Instant,
}

impl Overall {
    pub fn new(schedule: &Schedule) -> Self {
        let runs = schedule
            .runs
            .iter()
            .filter_map(|(run, seconds)| Some((run.folder.clone(), (0.0, (*seconds)?))));
        let (count, seconds) = schedule.later;
        Self(Mutex::new(State {
            reporter: Reporter::new(),
            runs: runs.collect(),
            later: (seconds, seconds / count.max(1) as f64),
            ended: 0,
            started: Instant::now(),
        }))
    }

    pub fn show(&self, run: &Run, news: News) {
        let (share, ending) = match news {
            News::Advanced(share) => (share, None),
            News::Failed(cause) => (1.0, Some(format!("FAILED: {cause}"))),
            News::Finished(finished) => {
                let page = report::write_for_run(&run.folder, &run.config, finished);
                let trouble = page.err().map_or(String::new(), |cause| format!("; {cause:#}"));
                let figures = &finished.validation.figures.all;
                let [sampled, full] = [figures.sampled.ndcg_10, figures.full.ndcg_10];
                let seconds = finished.seconds;
                (
                    1.0,
                    Some(format!(
                        "validation NDCG@10 {sampled:.4} sampled, {full:.4} full, in {seconds:.0} s{trouble}"
                    )),
                )
            }
            _ => return,
        };
        let state = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match state.runs.get_mut(&run.folder) {
            Some(known) => known.0 = share.max(known.0),
            None => {
                state.later.0 = (state.later.0 - state.later.1).max(0.0);
                state.runs.insert(run.folder.clone(), (share, state.later.1));
            }
        }
        if let Some(ending) = ending {
            state.ended += 1;
            let (Run { data, label, config, .. }, (done, _)) = (run, state.done());
            state.reporter.line(&format!(
                "[{:3.0}%] {data}, {label}, seed {}: {ending}",
                100.0 * done,
                config.train.seed
            ));
        } else if state.reporter.is_due() {
            let (done, left) = state.done();
            let text = format!(
                "{} run(s) ended, {:.0}% done, about {} left",
                state.ended,
                100.0 * done,
                roughly(left)
            );
            state.reporter.update((done * WHOLE as f64) as u64, Some(WHOLE), text);
        }
    }
}

impl State {
    /// The share of the work that is done, and the seconds that are left at the pace so far.
    fn done(&self) -> (f64, f64) {
        let all = self.later.0 + self.runs.values().map(|run| run.1).sum::<f64>();
        let done = self.runs.values().map(|(share, seconds)| share * seconds).sum::<f64>();
        let done = if all > 0.0 { (done / all).max(1e-6) } else { 1.0 };
        (done, self.started.elapsed().as_secs_f64() * (1.0 - done) / done)
    }
}
