//! What a study is about to do.

use std::time::Duration;

use seqrec::study::{Plan, Schedule};

use crate::comparison::sheet;
use crate::document::Block;

/// To the second, or from ten minutes on to the minute.
pub fn roughly(seconds: f64) -> String {
    let unit = if seconds < 600.0 { 1.0 } else { 60.0 };
    let whole = Duration::from_secs(((seconds / unit).ceil() * unit) as u64);
    humantime::format_duration(whole).to_string()
}

pub fn blocks(plan: &Plan, schedule: &Schedule) -> Vec<Block> {
    let Schedule { runs, later, jobs, threads, .. } = schedule;
    let rows = runs.chunk_by(|(a, _), (b, _)| (&a.data, &a.label) == (&b.data, &b.label));
    let rows = rows.map(|seeds| {
        let (run, left) = (&seeds[0].0, Vec::from_iter(seeds.iter().filter_map(|run| run.1)));
        let time = if left.is_empty() { "finished".to_owned() } else { roughly(left.iter().sum()) };
        let counts =
            [run.config.train.epochs, seeds.len(), left.len()].map(|count| count.to_string());
        [run.data.clone(), run.label.clone()].into_iter().chain(counts).chain([time])
    });
    let header = ["data", "model", "epoch cap", "runs", "left", "time"];
    let left = runs.iter().filter(|run| run.1.is_some()).count();
    let more = match later.0 {
        0 => String::new(),
        count => format!(", and {count} more once settings are chosen"),
    };
    let summary = format!(
        "{left} of {} runs are left{more}, {jobs} at a time with {threads} thread(s) each: about {}, \
         or less where they stop early.",
        runs.len(),
        roughly(schedule.seconds())
    );
    let samples = plan.samples().map(|name| {
        format!("{name} is a sample here, so its figures are not set beside published ones.")
    });
    let missing = plan.missing().iter().map(|cause| format!("Left out: {cause}"));
    let table = sheet(format!("Runs in {}", plan.folder().display()), header, 2, rows);
    [table].into_iter().chain(missing.chain(samples).chain([summary]).map(Block::Text)).collect()
}
