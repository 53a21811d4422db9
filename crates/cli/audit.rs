//! An audit as text.

use std::time::SystemTime;

use anyhow::Result;
use seqrec::Config;
use seqrec::data::{Audit, Bar, Dataset, percent};

use crate::tables::table;

const BAR_WIDTH: usize = 30;

fn histogram(title: &str, unit: &str, bars: &[Bar]) -> Option<String> {
    let is_filled = |bar: &Bar| bar.count > 0;
    let bars = &bars[bars.iter().position(is_filled)?..=bars.iter().rposition(is_filled)?];
    let longest = bars.iter().map(|bar| bar.count).max()?;
    let rows = bars.iter().map(|Bar { label, count }| {
        [(*label).to_owned(), "#".repeat((count * BAR_WIDTH).div_ceil(longest)), count.to_string()]
    });
    Some(table([title, "", unit], 2, rows))
}

/// Audits `dataset` for the split and the window of `config`.
pub fn of(dataset: &Dataset, config: &Config) -> Result<Audit> {
    // With no window, or with all of them, every event is trained on.
    let max_len = config.get("model.max_len").and_then(|length| length.as_u64());
    let max_len = max_len.filter(|_| !config.train.all_windows);
    let max_len = max_len.map_or(usize::MAX, |length| length as usize);
    Ok(Audit::of(dataset, config.split(dataset)?, max_len, SystemTime::now().into()))
}

pub fn sections(audit: &Audit) -> Vec<String> {
    let shares = |events: f64, targets: f64| {
        format!("{} of events, {} of test targets", percent(events), percent(targets))
    };
    let mut facts = vec![format!("Median history   {} events", audit.median_length)];
    if let (Some([first, last]), Some(resolution)) = (&audit.time_span, audit.time_resolution) {
        facts.extend([
            format!("Times            {first} to {last}, to the {resolution}"),
            format!("Implausible      {} times", audit.implausible_times),
            format!("Tied times       {}", shares(audit.tied_times, audit.tied_test_targets)),
            format!("Duplicates       {} of events", percent(audit.duplicates)),
        ]);
    }
    facts.push(format!(
        "Repeated items   {}",
        shares(audit.repeated_items, audit.repeated_test_targets)
    ));
    let findings = audit.findings.iter().map(|finding| format!("- {finding}."));
    let sections = [
        histogram("history length", "users", &audit.history_lengths),
        histogram("gap between events", "gaps", &audit.gaps),
        Some(facts.join("\n")),
        (findings.len() > 0)
            .then(|| format!("What this means\n{}", Vec::from_iter(findings).join("\n"))),
    ];
    sections.into_iter().flatten().collect()
}
