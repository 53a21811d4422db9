//! JSON lines.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexSet;
use polars_core::prelude::*;
use polars_io::ndjson::core::{is_json_line, parse_ndjson};
use serde_json::{Map, Value};

use super::text::{Layout, Syntax};
use super::{Columns, MAX_COLUMNS, Row, SAMPLE_ROWS};
use crate::files::formats::{BadLine, excerpt, json_problem};
use crate::files::records::{Framing, Records};

/// serde_json's limit on nesting. Polars' parser has none, and would overflow the stack.
const MAX_NESTING: usize = 128;

struct JsonLines {
    keys: Vec<String>,
}

fn is_filled(line: &[u8]) -> bool {
    is_json_line(line.strip_suffix(b"\n").unwrap_or(line))
}

/// Whether a text starts with a JSON object, or has one under a line or two of something else.
pub(super) fn is_json(head: &[u8]) -> bool {
    let mut lines =
        head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let is_opening = |line: &[u8]| {
        matches!(
            line.strip_prefix(b"{").map(<[u8]>::trim_ascii),
            Some([] | [b'"' | b'}' | b'\'', ..] | [b'u', b'\'', ..])
        )
    };
    lines.next().is_some_and(is_opening) || lines.take(2).any(|line| object(line).is_ok())
}

fn object(line: &[u8]) -> Result<Map<String, Value>, String> {
    serde_json::from_slice(line.trim_ascii_end()).map_err(|cause| {
        let mut problem = json_problem(&cause);
        if problem == "recursion limit exceeded" {
            problem = format!("nested deeper than the limit of {MAX_NESTING} levels");
        }
        BadLine::at(
            line.trim_ascii_end(),
            cause.column().saturating_sub(1),
            &format!("{problem:.200}"),
        )
        .0
    })
}

/// The columns are the keys of the first objects.
pub(super) fn layout(head: &[u8], is_whole: bool) -> Result<Layout, String> {
    let framing = Framing { line_end: b'\n', separator: None };
    let bounds = framing.bounds(head, is_whole);
    let lines = bounds
        .windows(2)
        .map(|pair| &head[pair[0]..pair[1]])
        .zip(1..)
        .filter(|(line, _)| is_filled(line));
    let objects: Vec<_> =
        lines.clone().take(10 * SAMPLE_ROWS).flat_map(|(line, _)| object(line)).collect();
    if objects.is_empty()
        && let Some((line, number)) = lines.clone().next()
        && let Err(problem) = object(line)
    {
        return Err(format!("line {number}, {problem}; each line must be one JSON object"));
    }

    let keys: IndexSet<&String> = objects.iter().flat_map(Map::keys).collect();
    let keys: Vec<String> = keys.into_iter().take(MAX_COLUMNS).cloned().collect();
    let is_nested = |key: &String| {
        let mut values = objects
            .iter()
            .filter_map(|object| object.get(key))
            .filter(|value| !value.is_null())
            .peekable();
        values.peek().is_some() && values.all(|value| value.is_array() || value.is_object())
    };
    let cell = |value: Option<&Value>| match value {
        Some(Value::String(text)) => text.clone(),
        Some(number @ Value::Number(_)) => number.to_string(),
        _ => String::new(),
    };
    let columns = Columns {
        nested: (0..keys.len()).filter(|&n| is_nested(&keys[n])).collect(),
        sample: objects
            .iter()
            .take(SAMPLE_ROWS)
            .map(|object| keys.iter().map(|key| cell(object.get(key))).collect())
            .collect(),
        names: keys.clone(),
    };
    Ok(Layout { columns, syntax: Arc::new(JsonLines { keys }), framing, skipped: 0 })
}

impl Syntax for JsonLines {
    fn is_padded(&self) -> bool {
        false
    }

    /// Polars makes no row of a blank line, so each joins the record before it.
    fn prepare(&self, records: &mut Records) {
        let starts =
            (0..records.len()).filter(|&n| is_filled(records.get(n))).map(|n| records.bounds[n]);
        records.bounds = starts.chain([records.bytes.len()]).collect();
    }

    fn decode(
        &self,
        records: &Records,
        range: Range<usize>,
        columns: &[usize],
    ) -> Result<DataFrame, String> {
        let may_be_deep = |line: &&[u8]| {
            line.len() >= MAX_NESTING
                && memchr::memchr2_iter(b'[', b'{', line).count() >= MAX_NESTING
        };
        range
            .clone()
            .map(|n| records.get(n))
            .filter(may_be_deep)
            .try_for_each(|line| object(line).map(drop))?;
        let schema = columns
            .iter()
            .map(|&n| Field::new(self.keys[n].as_str().into(), DataType::String))
            .collect();
        let text = records.text(range.clone());
        parse_ndjson(text, Some(range.len()), &schema, false).map_err(|cause| {
            let explained = (range.len() == 1).then(|| object(text).err()).flatten();
            explained.unwrap_or_else(|| format!("{cause}, in {}", excerpt(text.trim_ascii())))
        })
    }

    /// Polars gives a nested value as its JSON, which would pass for an id.
    fn check(&self, row: &Row, record: &[u8]) -> Option<String> {
        let mut cells = (0..row.cells.len()).map(|n| row.cell(n).text());
        let is_string = |text: &str| {
            object(record).is_ok_and(|object| object.values().any(|value| value == text))
        };
        let nested = cells.find(|text| text.starts_with(['{', '[']) && !is_string(text))?;
        Some(format!(
            "found the nested value {} where one value is needed",
            excerpt(nested.as_bytes())
        ))
    }
}
