//! The events of one block of rows.

use std::borrow::Cow;

use super::plan::Plan;
use super::quote;
use crate::files::ReadError;
use crate::files::read::{CUT_OFF, lost_digits};
use crate::files::table::{Block, Cell, Row};
use crate::log::Parsed;
use crate::{Origin, TimeReader, Timestamp};

#[derive(Default)]
pub(super) struct Part {
    pub events: Parsed,
    pub time_reader: TimeReader,
    pub left_out: Origin,
}

impl Part {
    pub fn read(block: &dyn Block, plan: &Plan) -> Result<Self, ReadError> {
        let mut part =
            Self { time_reader: TimeReader::new(plan.format.time_format), ..Self::default() };
        block.visit(&plan.wanted, &mut |row| match row.and_then(|row| part.add(&row, plan)) {
            Err(fault) if plan.format.skip_bad_rows => {
                part.left_out.bad_rows += 1;
                quote(&mut part.left_out.bad_row_examples, &fault.to_string());
                Ok(())
            }
            other => other.map_err(|fault| ReadError::BadRow(Box::new(fault))),
        })?;
        Ok(part)
    }

    fn add(&mut self, row: &Row, plan: &Plan) -> Result<(), ReadError> {
        let fault = |place: usize, problem: &str| {
            row.fault(format!("column {}: {problem}", plan.columns.describe(plan.wanted[place])))
        };
        let ids = [plan.user, plan.item].map(|place| (place, row.cell(place).text()));
        // Files that were joined end to end have their headers in the middle.
        let is_name = |(place, id): &(usize, Cow<str>)| {
            !id.is_empty()
                && id.trim_start_matches('\u{feff}') == plan.columns.names[plan.wanted[*place]]
        };
        if ids[0].1.len() <= 1 && row.is_blank() || row.is_delimited() && ids.iter().all(is_name) {
            return Ok(());
        }
        // Rows that are not wanted, such as page views with no item, need not be sound.
        for &(place, condition) in &plan.conditions {
            let value = row.cell(place).text();
            if !condition.passes(&value).ok_or_else(|| {
                fault(place, &format!("{value:.60?} is not a number, which --keep needs"))
            })? {
                self.left_out.rows_not_kept += 1;
                quote(&mut self.left_out.values_not_kept, &value[..value.floor_char_boundary(60)]);
                return Ok(());
            }
        }
        for (place, id) in &ids {
            if id.is_empty() {
                return Err(fault(*place, &format!("the value is empty{}", row.quoted())));
            } else if row.is_garbled(id) {
                return Err(fault(
                    *place,
                    &format!("{id:.60?} is not UTF-8; save the file as UTF-8"),
                ));
            }
        }
        let time = match plan.time {
            Some(place) => {
                self.time(row, place, plan.date).map_err(|problem| fault(place, &problem))?
            }
            None => Timestamp::from_micros(0),
        };
        self.events.push(&ids[0].1, &ids[1].1, time);
        Ok(())
    }

    fn time(&mut self, row: &Row, place: usize, date: Option<usize>) -> Result<Timestamp, String> {
        let text: Cow<str> = match (row.cell(place), date.map(|date| row.cell(date).text())) {
            (Cell::Time(time), _) => return Ok(time),
            (Cell::Text(""), _) => return Err(format!("the value is empty{}", row.quoted())),
            (Cell::Text(clock), Some(day)) => {
                format!("{} {clock}", day.trim_end_matches("T00:00:00Z")).into()
            }
            (Cell::Text(text), None) => text.into(),
        };
        if row.is_unended()
            && let (Ok(time), Some(&before)) = (text.parse(), self.events.times.last())
            && lost_digits(time, before)
        {
            return Err(CUT_OFF.to_owned());
        }
        self.time_reader
            .read(self.events.times.len(), &text)
            .map_err(|cause| format!("{text:.60?} is not a time: {cause}"))
    }
}
