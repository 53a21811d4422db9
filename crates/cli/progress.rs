//! Progress on standard error: a bar on a terminal, and plain lines anywhere else.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressStyle};
use seqrec::train::Status;
use seqrec::{Phase, Progress};

use crate::output::note;

/// Without a terminal, the longest silence during an epoch or a download.
const LINE_INTERVAL: Duration = Duration::from_secs(30);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

pub struct Reporter {
    on_terminal: bool,
    bar: Option<ProgressBar>,
    shown_at: Instant,
    /// The phase under way, and when and at which step this process began it.
    pace: Option<(Phase, Instant, u64)>,
    /// What follows each figure, to name an unusual protocol.
    pub protocol: &'static str,
}

impl Reporter {
    pub fn new() -> Self {
        let on_terminal = io::stderr().is_terminal() && !ProgressBar::no_length().is_hidden();
        Self { on_terminal, bar: None, shown_at: Instant::now(), pace: None, protocol: "" }
    }

    pub fn show(&mut self, progress: Progress) {
        match progress {
            Progress::Downloading(source, url) => {
                self.line(&format!("Downloading {url}\nTerms: {}", source.terms))
            }
            Progress::Downloaded(done, total) if self.is_due() => {
                let of_total =
                    total.map_or(String::new(), |total| format!(" of {}", HumanBytes(total)));
                self.update(done, total, format!("{}{of_total}", HumanBytes(done)));
            }
            Progress::Reading(path) => self.line(&format!("Reading {}", path.display())),
            Progress::Step(phase, status) => {
                if self.pace.is_none_or(|(known, ..)| known != phase) {
                    self.pace = Some((phase, Instant::now(), status.steps));
                }
                if self.is_due() {
                    let text = self.describe(phase, status, status.best.map(|best| ("best", best)));
                    self.update(status.steps, Some(total_steps(status)), text);
                }
            }
            Progress::Epoch(phase, record, status)
                if !self.on_terminal || record.validation.is_some() =>
            {
                let text =
                    self.describe(phase, status, record.validation.map(|score| ("val", score)));
                self.line(&text);
            }
            Progress::Evaluating => self.line("Evaluating the best model"),
            Progress::Note(text) => self.line(&format!("Note: {text}")),
            _ => {}
        }
    }

    pub fn is_due(&self) -> bool {
        self.shown_at.elapsed() >= if self.on_terminal { REDRAW_INTERVAL } else { LINE_INTERVAL }
    }

    fn describe(&self, phase: Phase, status: &Status, score: Option<(&str, f64)>) -> String {
        let Status { epoch, epochs, loss, events_per_second, .. } = *status;
        let which = match phase {
            Phase::Reverse => "reverse ",
            Phase::Forward => "",
            Phase::Refit => "refit ",
        };
        let score = score.map_or(String::new(), |(label, score)| {
            format!("  {label} NDCG@10 {score:.4}{}", self.protocol)
        });
        // Early stopping may end the run sooner than the epoch cap.
        let left = self.pace.and_then(|(_, since, first)| {
            let per_step = since.elapsed().as_secs_f64() / (status.steps - first) as f64;
            Duration::try_from_secs_f64(per_step * (total_steps(status) - status.steps) as f64).ok()
        });
        let left = left.map_or(String::new(), |left| format!("  {:#} left", HumanDuration(left)));
        let speed = events_per_second / 1e3;
        format!("{which}epoch {epoch}/{epochs}  loss {loss:.4}{score}  {speed:.0}k events/s{left}")
    }

    pub fn update(&mut self, done: u64, total: Option<u64>, text: String) {
        if !self.on_terminal {
            return self.line(&text);
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} {wide_bar}").expect("a valid template");
            ProgressBar::no_length().with_style(style)
        });
        bar.update(|state| {
            state.set_len(total.unwrap_or(u64::MAX));
            state.set_pos(done);
        });
        bar.set_message(text);
        self.shown_at = Instant::now();
    }

    pub fn line(&mut self, text: &str) {
        self.clear();
        note(text);
        self.shown_at = Instant::now();
    }

    pub fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.clear();
    }
}

fn total_steps(status: &Status) -> u64 {
    status.steps_per_epoch.saturating_mul(status.epochs as u64)
}
