//! Reports: one HTML file with its style and its charts inside, and no script.

mod charts;
mod run;
mod study;

use std::path::{Path, PathBuf};

use anyhow::Result;
use maud::{DOCTYPE, Html, html};
use seqrec::data::files::as_text;

pub use self::charts::Chart;
pub use self::run::write_for_run;
pub use self::study::of_study;
use crate::document::{Block, Sheet};
use crate::output::write_file;

/// Writes a page, and gives back its path. `rerun` are the program's arguments that make it again.
pub fn write(
    path: &Path,
    title: &str,
    blocks: &[Block],
    rerun: impl IntoIterator<Item = String>,
) -> Result<PathBuf> {
    let words = Vec::from_iter(["seqrec".to_owned()].into_iter().chain(rerun));
    let command = shlex::try_join(words.iter().map(String::as_str))?;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                // Or a browser would ask a server for one.
                link rel="icon" href="data:,";
                title { (as_text(title)) }
                style { (Html::from_already_escaped_const(include_str!("style.css"))) }
            }
            body {
                h1 { (as_text(title)) }
                (rendered(blocks))
                h2 { "To run it again" }
                pre { (command) }
                p { "seqrec " (env!("CARGO_PKG_VERSION")) }
            }
        }
    };
    write_file(path, [], |file| Ok(file.write_all(page.into_string().as_bytes())?))?;
    Ok(path.to_owned())
}

fn rendered(blocks: &[Block]) -> Html {
    html! {
        @for block in blocks {
            @match block {
                Block::Heading(text) => h2 { (as_text(text)) },
                Block::Text(text) => p { (as_text(text)) },
                Block::Code(text) => pre { (text) },
                Block::Table(sheet) => (table(sheet)),
                Block::Charts(charts) => div.charts { @for chart in charts { (chart.drawn()) } },
                Block::Folded(title, inside) => details { summary { (title) } (rendered(inside)) },
            }
        }
    }
}

fn table(Sheet { title, header, text_columns, rows }: &Sheet) -> Html {
    html! {
        p.caption { (as_text(title)) }
        div.scrolls tabindex="0" {
            table {
                thead { tr { @for (n, name) in header.iter().enumerate() {
                    th.number[n >= *text_columns] { (as_text(name)) }
                } } }
                tbody { @for row in rows { tr { @for (n, cell) in row.iter().enumerate() {
                    td.number[n >= *text_columns] { (as_text(cell)) }
                } } } }
            }
        }
    }
}
