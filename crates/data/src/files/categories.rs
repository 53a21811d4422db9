//! Item categories, from the published datasets and from users' tables.

use std::path::Path;

use super::archive::with_unpacked;
use super::columns::CATEGORY;
use super::formats::{BadLine, excerpt};
use super::items::{cells, id_column, open};
use super::records::{Cutter, Records};
use super::stages::in_stages;
use super::{Format, ReadError, Source, python};
use crate::{Categories, ItemId, Vocabulary};

/// The categories in one cell: `Action|Comedy`, or a list as pandas saves one.
fn listed(cell: &str) -> Vec<String> {
    let names = python::list_of_strings(cell)
        .unwrap_or_else(|| cell.split('|').map(String::from).collect());
    names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}

fn pairs((item, names): (String, Vec<String>)) -> impl Iterator<Item = (String, String)> {
    names.into_iter().map(move |name| (item.clone(), name))
}

/// Each item's categories, from a table in any format that logs can have. An item may have several
/// rows, and a cell several categories with `|` between them.
///
/// The columns are found by their usual names. With no header they are the first and the last.
pub fn read_categories(path: &Path) -> Result<Categories, ReadError> {
    open(path, &CATEGORY, |table| {
        let columns = &table.columns;
        let pair = match (id_column(columns), CATEGORY.best(columns), columns.names.len()) {
            (Some(id), Some(category), _) => [id, category],
            (None, Some(category @ 1..), _) => [0, category],
            (None, None, count @ 2..) if !columns.has_header() => [0, count - 1],
            _ => {
                let lists = match columns.nested.is_empty() {
                    true => "",
                    false => ". A nested column is not read: join each list with `|`",
                };
                let problem =
                    format!("columns such as item_id and category are needed; {columns}{lists}");
                return Err(ReadError::table(path, problem));
            }
        };
        let rows = cells(table, pair)?.into_iter();
        Ok(rows.flat_map(|[item, cell]| pairs((item, listed(&cell)))).collect())
    })
}

/// The categories of `items`, from the file that [`Source::of_categories`] describes.
pub fn read_published_categories(
    path: &Path,
    source: &Source,
    items: &Vocabulary<ItemId>,
) -> Result<Categories, ReadError> {
    let parse = |lines: Records| {
        let mut found = Vec::new();
        for n in 0..lines.len() {
            let line = String::from_utf8_lossy(lines.get(n).trim_ascii());
            let row = parse_line(source.format, &line, items).map_err(|BadLine(problem)| {
                ReadError::Line { path: path.to_owned(), line: lines.line(n), problem }
            });
            found.extend(row?.into_iter().flat_map(pairs));
        }
        Ok(found)
    };
    // UserBehavior repeats an item's category on each of its rows.
    let mut distinct = std::collections::HashSet::new();
    with_unpacked(path, source.unpacked_name, |bytes, _| {
        in_stages(Cutter::new(path, bytes), parse, |found| distinct.extend(found))
    })
    .map_err(|cause| ReadError::Open { path: path.to_owned(), cause })??;
    Ok(distinct.into_iter().collect())
}

/// The item on a line, if it is one of `items`, and its categories.
fn parse_line(
    format: Format,
    line: &str,
    items: &Vocabulary<ItemId>,
) -> Result<Option<(String, Vec<String>)>, BadLine> {
    let is_wanted = |item: &str| items.get(item).is_some();
    let (expected, found) = match format {
        _ if line.trim_matches(',').is_empty() => return Ok(None),
        Format::SteamReviews | Format::AmazonReviews => {
            // A few of Steam's games have no id.
            let [mut id, genres] = python::lists(line, ["id", "genres"])?;
            return Ok(id.pop().filter(|id| is_wanted(id)).map(|id| (id, genres)));
        }
        Format::MovieLens => {
            let rest = line.split_once("::");
            let found = rest.and_then(|(id, rest)| Some((id, rest.rsplit_once("::")?.1)));
            ("movie::title::genres", found)
        }
        Format::UserBehavior => {
            let mut fields = line.split(',').skip(1).map(|field| field.trim().trim_matches('"'));
            ("user,item,category,behavior,time", fields.next().zip(fields.next()))
        }
    };
    let (item, cell) = found.ok_or_else(|| {
        BadLine(format!("expected {expected}, found {}", excerpt(line.as_bytes())))
    })?;
    Ok(is_wanted(item).then(|| (item.to_owned(), listed(cell))))
}
