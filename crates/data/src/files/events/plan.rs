//! Which columns of one table make its events.

use crate::files::columns::{ITEM, TIME, USER, plain};
use crate::files::keep::Condition;
use crate::files::table::Columns;
use crate::files::{ColumnChoice, LogFormat};
use crate::{InvalidTime, TakenColumns, TimeFormat, Timestamp};

/// 2000 to 2040: a column of numbers that all fall in these years is hardly one of ids.
const LIKELY_SECONDS: std::ops::Range<i64> = 946_684_800..2_208_988_800;

/// Roles are places in `wanted`.
pub(super) struct Plan<'a> {
    pub format: &'a LogFormat,
    pub columns: Columns,
    /// The table's columns that are read, ascending.
    pub wanted: Vec<usize>,
    pub user: usize,
    pub item: usize,
    pub time: Option<usize>,
    /// The day, where `time` has only the hour.
    pub date: Option<usize>,
    pub conditions: Vec<(usize, &'a Condition)>,
}

impl<'a> Plan<'a> {
    pub fn new(
        columns: &Columns,
        format: &'a LogFormat,
        conditions: &'a [Condition],
    ) -> Result<Self, String> {
        let (date, time_col) = match &format.time_col {
            ColumnChoice::Named(both)
                if !columns.names.contains(both)
                    && let Some((date, time)) = both.split_once('+') =>
            {
                (Some(columns.named(date.trim(), "--time-col")?), &time.trim().into())
            }
            choice => (None, choice),
        };
        let roles = [(USER, &format.user_col), (ITEM, &format.item_col), (TIME, time_col)];
        // A column that was chosen for one role is not found for another.
        let chosen = roles.iter().filter(|(_, choice)| **choice != ColumnChoice::Auto);
        let chosen: Vec<_> =
            chosen.flat_map(|(role, choice)| role.find(columns, choice, &[])).flatten().collect();
        let [user, item, time] = roles.map(|(role, choice)| role.find(columns, choice, &chosen));
        let (user, item, time) = match (user?, item?, time?) {
            (Some(user), Some(item), time) => (user, item, time),
            (user, item, _) => {
                let (roles, options) = match (user, item) {
                    (None, None) => ("user or item", "--user-col, --item-col and --time-col"),
                    (None, _) => ("user", "--user-col"),
                    _ => ("item", "--item-col"),
                };
                return Err(format!(
                    "no {roles} column was found; {columns}. Give a name or a position (from 1) \
                         with {options}"
                ));
            }
        };
        if user == item || time.is_some_and(|time| time == user || time == item) {
            return Err("the user, item and time columns must be different ones".to_owned());
        }

        let others = (0..columns.names.len())
            .filter(|&n| ![Some(user), Some(item), time].contains(&Some(n)));
        let others: Vec<_> = others.collect();
        let date = match time {
            Some(time) if date.is_none() && mostly(columns, time, is_clock) => {
                Some(date_beside(columns, time, &others)?)
            }
            _ => date,
        };
        if *time_col == ColumnChoice::Auto && date.is_none() {
            check_time(columns, time, &others)?;
        }

        let tested = conditions
            .iter()
            .map(|condition| columns.named(&condition.column, "the column of --keep"));
        let tested = tested.collect::<Result<Vec<_>, _>>()?;
        let mut wanted: Vec<_> = [user, item]
            .into_iter()
            .chain(time)
            .chain(date)
            .chain(tested.iter().copied())
            .collect();
        wanted.sort_unstable();
        wanted.dedup();
        let place = |column: usize| wanted.partition_point(|&other| other < column);
        Ok(Self {
            format,
            columns: columns.clone(),
            user: place(user),
            item: place(item),
            time: time.map(place),
            date: date.map(place),
            conditions: tested.into_iter().map(place).zip(conditions).collect(),
            wanted,
        })
    }

    pub fn taken(&self) -> TakenColumns {
        let label = |place: usize| self.columns.label(self.wanted[place]);
        let time = self.time.map(|time| {
            self.date.map_or(label(time), |date| format!("{} + {}", label(date), label(time)))
        });
        TakenColumns { user: label(self.user), item: label(self.item), time }
    }
}

fn mostly(columns: &Columns, column: usize, test: impl Fn(&str) -> bool) -> bool {
    columns.values(column).filter(|value| test(value)).count() * 2 > columns.values(column).count()
}

fn is_clock(value: &str) -> bool {
    matches!(value.as_bytes(), [_, b':', ..] | [_, _, b':', ..])
}

fn holds_times(columns: &Columns, column: usize) -> bool {
    mostly(columns, column, |value| match value.parse::<Timestamp>() {
        Ok(time) => {
            LIKELY_SECONDS.contains(&(time.micros() / Timestamp::SECOND))
                || value.parse::<f64>().is_err() && value.contains(['-', '/', '.'])
                || TimeFormat::YearFirst.read(value).is_ok()
        }
        Err(cause) => matches!(cause, InvalidTime::Ambiguous | InvalidTime::Zone),
    })
}

/// The column that has the day of the hours in `clock`.
fn date_beside(columns: &Columns, clock: usize, others: &[usize]) -> Result<usize, String> {
    let dated: Vec<_> = others.iter().copied().filter(|&n| holds_times(columns, n)).collect();
    let called_so =
        dated.iter().copied().find(|&n| ["date", "day"].contains(&&*plain(&columns.names[n])));
    called_so.or(dated.first().copied().filter(|_| dated.len() == 1)).ok_or_else(|| {
        format!(
            "column {} has only the hour: name the day's column too, as in --time-col DATE+TIME",
            columns.describe(clock)
        )
    })
}

/// Refuses a choice by name where another column is likelier, since nothing would show the fault.
fn check_time(columns: &Columns, time: Option<usize>, others: &[usize]) -> Result<(), String> {
    let is_named_so = |n: usize| {
        let name = plain(&columns.names[n]);
        name == "time" || ["timestamp", "datetime"].iter().any(|word| name.contains(word))
    };
    let unreadable =
        others.iter().copied().find(|&n| columns.nested.contains(&n) && is_named_so(n));
    let likely = others
        .iter()
        .copied()
        .find(|&n| holds_times(columns, n) || time.is_none() && is_named_so(n));
    let choose = "choose the times with --time-col NAME, or the file's order with --time-col none";
    match (time, unreadable, likely) {
        (_, Some(n), _) if time.is_none_or(|time| !is_named_so(time)) => Err(format!(
            "column {} is nested or of a type that cannot be read: {choose}",
            columns.describe(n)
        )),
        (None, _, Some(n)) => Err(format!(
            "no column has a usual name for times, but column {} seems to hold them: {choose}",
            columns.describe(n)
        )),
        // A large number is more often an id than a time.
        (Some(time), _, Some(n))
            if !holds_times(columns, time)
                && mostly(columns, time, |value| {
                    value.parse::<f64>().is_ok_and(|number| number < 1e8)
                })
                && !plain(&columns.names[n]).ends_with("id") =>
        {
            Err(format!(
                "column {} is named like the times, but column {} is the one that has dates: {choose}",
                columns.describe(time),
                columns.describe(n)
            ))
        }
        _ => Ok(()),
    }
}
