//! `seqrec bench`.
//!
//! Each row runs in a process of its own, so that its peak memory and its compilation are its own.

use std::num::NonZeroUsize;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use seqrec::data::{Counts, KnownDataset, Split};
use seqrec::{Benchmark, DeviceInfo, Measurement, device_names};
use serde_json::json;

use crate::args::duration;
use crate::compute::{ThreadArgs, open};
use crate::output::{note, print, print_json};
use crate::presets;
use crate::tables::table;

/// About 3 GB of log.
const MOST_EVENTS: usize = 100_000_000;

#[derive(Args)]
pub struct BenchArgs {
    /// A device, or a list that shares each batch. Repeat it to compare [default: each backend's first real device]
    #[arg(long)]
    device: Vec<String>,
    /// The models
    #[arg(
        long,
        value_name = "NAME,NAME",
        value_delimiter = ',',
        default_value = "sasrec,setsrec,tlstsrec"
    )]
    model: Vec<String>,
    /// Users in a step
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "128")]
    batch_size: Vec<NonZeroUsize>,
    /// The longest window
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "50")]
    length: Vec<NonZeroUsize>,
    /// The dataset whose presets give all other settings. Its file is not read
    #[arg(long, value_name = "DATASET", default_value = "steam")]
    preset: KnownDataset,
    /// Change a setting, such as model.dim=64
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The synthetic log's users
    #[arg(long, default_value = "20000")]
    users: NonZeroUsize,
    /// Its items
    #[arg(long, default_value = "12000")]
    items: NonZeroUsize,
    /// Its events [default: users times length]
    #[arg(long)]
    events: Option<NonZeroUsize>,
    /// How long each of training, evaluation and recommending is timed
    #[arg(long, value_parser = duration, default_value = "2s")]
    time: Duration,
    /// Time training over one whole epoch
    #[arg(long)]
    epoch: bool,
    /// On GPUs, run each op's plain definition and not its tuned kernel
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    threads: ThreadArgs,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// Run only this case, on this device, in this process.
    #[arg(long, hide = true, num_args = 2)]
    case: Vec<String>,
}

pub fn run(args: &BenchArgs) -> Result<()> {
    let cases = args.cases()?;
    if let [number, device] = &args.case[..] {
        seqrec::use_plain_definitions(args.plain);
        return args.threads.install(|| {
            let devices = open(device)?;
            let case = cases.get(number.parse::<usize>()?);
            let measured = case.map(|case| case.run(&devices[0], &devices[1..])).transpose()?;
            Ok(print_json(&measured)?)
        });
    }

    let (mut rows, mut failures) = (Vec::<Measurement>::new(), 0);
    for device in args.devices()? {
        for (number, Benchmark { config, .. }) in cases.iter().enumerate() {
            let (model, batch_size) = (config.model.name(), config.train.batch_size);
            note(format_args!("Timing {model} at batch {batch_size} on {device}"));
            let output = Command::new(std::env::current_exe()?)
                .args(std::env::args_os().skip(1))
                .args(["--case", &number.to_string(), &device])
                .stderr(Stdio::inherit())
                .output()?;
            match serde_json::from_slice::<Measurement>(&output.stdout) {
                Ok(row) => {
                    let software = if row.is_software { ", on a software adapter" } else { "" };
                    note(format_args!("  {:.2} ms a step{software}", row.ms_per_step));
                    rows.push(row);
                }
                Err(_) => failures += 1,
            }
        }
    }
    if args.json { print_json(&json!({ "results": rows })) } else { print(report(&rows)) }?;
    ensure!(failures == 0, "{failures} of the cases failed, and have no row");
    Ok(())
}

impl BenchArgs {
    fn cases(&self) -> Result<Vec<Benchmark>> {
        let mut cases = Vec::new();
        for model in &self.model {
            for length in &self.length {
                for batch_size in &self.batch_size {
                    cases.push(self.case(model, length.get(), batch_size.get())?);
                }
            }
        }
        Ok(cases)
    }

    fn case(&self, model: &str, length: usize, batch_size: usize) -> Result<Benchmark> {
        let mut settings = vec![format!("train.batch_size={batch_size}")];
        let has_window = presets::named(self.preset, model, &[])?.get("model.max_len").is_some();
        settings.extend(has_window.then(|| format!("model.max_len={length}")));
        settings.extend_from_slice(&self.set);
        let config = presets::named(self.preset, model, &settings)?;

        let (users, items) = (self.users.get(), self.items.get());
        // Two events are held out, and two more make one to train on.
        let fewest = users.saturating_mul(Split::MIN_EVENTS + 1).max(items);
        let events =
            self.events.map_or(users.saturating_mul(length).max(fewest), NonZeroUsize::get);
        ensure!(
            events <= MOST_EVENTS,
            "the log would have {events} events; the limit is {MOST_EVENTS}"
        );
        ensure!(events >= fewest, "--events is {events}, but these users and items need {fewest}");
        let log = Counts { events, users, items };
        Ok(Benchmark { config, log, time: self.time, whole_epoch: self.epoch })
    }

    /// The devices' full names. Any that is named must work.
    fn devices(&self) -> Result<Vec<String>> {
        if !self.device.is_empty() {
            return self.device.iter().map(|list| Ok(device_names(&open(list)?))).collect();
        }
        let found = seqrec::built_in_backends().into_iter().rev().filter_map(|backend| {
            let reason = match open(backend).map(|devices| DeviceInfo::of(&devices[0])) {
                Ok(info) if !info.is_software => return Some(info.name),
                Ok(info) => format!("there is only {info}"),
                Err(unavailable) => unavailable.to_string(),
            };
            note(format_args!("Skipping {backend}: {reason}"));
            None
        });
        Ok(found.collect())
    }
}

fn report(rows: &[Measurement]) -> String {
    let header = [
        "device",
        "model",
        "batch",
        "length",
        "warm-up s",
        "ms/step",
        "events/s",
        "s/epoch",
        "launches",
        "read-backs",
        "eval users/s",
        "p50 ms",
        "p99 ms",
        "host MB",
        "device MB",
    ];
    let cells = rows.iter().map(|row| {
        let trained = |text: String| if row.steps > 0 { text } else { String::new() };
        [
            row.device.clone(),
            row.model.clone(),
            row.batch_size.to_string(),
            row.length.to_string(),
            format!("{:.2}", row.warm_up_seconds),
            trained(format!("{:.2}", row.ms_per_step)),
            trained(format!("{:.0}", row.train_events_per_second)),
            trained(format!("{:.1}", row.seconds_per_epoch)),
            trained(format!("{:.0}", row.launches_per_step)),
            trained(format!("{:.2}", row.read_backs_per_step)),
            format!("{:.0}", row.evaluation_users_per_second),
            format!("{:.2}", row.recommend_p50_ms),
            format!("{:.2}", row.recommend_p99_ms),
            format!("{:.0}", row.peak_host_mb),
            row.peak_device_mb.map_or(String::new(), |megabytes| format!("{megabytes:.0}")),
        ]
    });
    let legend = rows.chunk_by(|a, b| a.device == b.device).map(|rows| {
        let Measurement { device, hardware, threads, is_software, .. } = &rows[0];
        let warning =
            if *is_software { ". A software adapter: these are not a GPU's timings" } else { "" };
        format!("\n{device}: {hardware}, {threads} thread(s){warning}")
    });
    format!(
        "{}\n{}\nLaunches and read-backs are per step. p50 and p99 are of one `recommend` request.",
        table(header, 2, cells),
        legend.collect::<String>()
    )
}
