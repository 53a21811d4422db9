//! Tables that are read whole: items' titles, lists of ids, and named columns.

use std::collections::HashMap;
use std::path::Path;

use super::columns::{ITEM, Role, TITLE, plain};
use super::table::{self, Columns, Search, Table};
use super::{ColumnChoice, Header, ReadError, Separator, read_text};

fn is_id(name: &str) -> bool {
    plain(name) == "id"
}

/// Opens a table that has the items' ids, and perhaps a column in the role `other`.
pub(super) fn open<T>(
    path: &Path,
    other: &Role,
    read: impl FnOnce(Table) -> Result<T, ReadError>,
) -> Result<T, ReadError> {
    let known_names = &|cells: &[String]| {
        let has = |role: &Role| role.is_named_in(cells, &ColumnChoice::Auto);
        usize::from(has(&ITEM) || cells.iter().any(|cell| is_id(cell))) + usize::from(has(other))
    };
    table::open(
        path,
        &Search { separator: Separator::Auto, header: Header::Auto, known_names },
        read,
    )
}

/// The column with a usual name for items. Beside `id`, one called `product` has their titles.
pub(super) fn id_column(columns: &Columns) -> Option<usize> {
    let usual = ITEM.best(columns);
    usual
        .filter(|&n| !ITEM.is_weak(&columns.names[n]))
        .or(columns.names.iter().position(|name| is_id(name)))
        .or(usual)
}

/// The rows' cells in these columns. Rows with nothing in the first are left out.
pub(super) fn cells<const N: usize>(
    table: Table,
    columns: [usize; N],
) -> Result<Vec<[String; N]>, ReadError> {
    let mut wanted = columns;
    wanted.sort_unstable();
    let mut rows = Vec::new();
    let decode = |block: &dyn table::Block| {
        let mut rows = Vec::new();
        block.visit(&wanted, &mut |row| {
            let row = row?;
            let cells = columns.map(|column| {
                row.cell(wanted.partition_point(|&other| other < column)).text().into_owned()
            });
            rows.extend((!cells[0].is_empty()).then_some(cells));
            Ok(())
        })?;
        Ok(rows)
    };
    table.scan(decode, |block| rows.extend(block))?;
    Ok(rows)
}

/// The cells of the columns with exactly these names, as text. Rows with nothing in the first are
/// left out.
pub fn read_columns<const N: usize>(
    path: &Path,
    names: [&str; N],
) -> Result<Vec<[String; N]>, ReadError> {
    open(path, &TITLE, |table| {
        let places = names.map(|name| table.columns.names.iter().position(|known| known == name));
        if places.contains(&None) {
            let problem = format!("the columns {names:?} are needed; {}", table.columns);
            return Err(ReadError::table(path, problem));
        }
        cells(table, places.map(Option::unwrap_or_default))
    })
}

/// Each item's title, from a table in any format that logs can have.
///
/// The columns are found by their usual names. With no header they are the first two.
pub fn read_titles(path: &Path) -> Result<HashMap<String, String>, ReadError> {
    open(path, &TITLE, |table| {
        let columns = &table.columns;
        let pair = match (id_column(columns), TITLE.best(columns), columns.names.len()) {
            (Some(id), Some(title), _) => [id, title],
            (Some(id), None, 2)
                if columns.values(1 - id).any(|value| value.parse::<f64>().is_err()) =>
            {
                [id, 1 - id]
            }
            (None, Some(title @ 1..), _) => [0, title],
            (None, None, 2..) if !columns.has_header() || columns.names.len() == 2 => [0, 1],
            _ => {
                return Err(ReadError::table(
                    path,
                    format!("columns such as item_id and title are needed; {columns}"),
                ));
            }
        };
        Ok(cells(table, pair)?.into_iter().map(|[id, title]| (id, title)).collect())
    })
}

/// Item ids, from a table with a usual name for them or from a list with one on each line.
pub fn read_ids(path: &Path) -> Result<Vec<String>, ReadError> {
    let listed = open(path, &TITLE, |table| match id_column(&table.columns) {
        Some(column) => cells(table, [column]).map(Some),
        None if table.columns.has_header()
            && table.columns.names.len() > 1
            && table.columns.values(1).count() == table.columns.sample.len() =>
        {
            Err(ReadError::table(
                path,
                format!("a column such as item_id is needed; {}", table.columns),
            ))
        }
        None => Ok(None),
    })?;
    if let Some(rows) = listed {
        return Ok(rows.into_iter().flatten().collect());
    }
    let text = read_text(path).map_err(|cause| ReadError::Open { path: path.to_owned(), cause })?;
    let ids = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).map(|line| {
        let quoted = line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        quoted.map_or_else(|| line.to_owned(), |id| id.replace("\"\"", "\""))
    });
    Ok(ids.collect())
}
