//! Results as headings, text and tables, for a terminal, Markdown or LaTeX. `report` makes HTML of them.

use seqrec::data::files::as_text;

use crate::report::Chart;
use crate::tables::table;

pub enum Block {
    Heading(String),
    Text(String),
    Table(Sheet),
    /// Only a page shows these.
    Charts(Vec<Chart>),
    /// Only a page shows these, folded under a title.
    Folded(String, Vec<Block>),
    /// Text to be copied as it is. Only a page shows it.
    Code(String),
}

pub struct Sheet {
    pub title: String,
    pub header: Vec<String>,
    /// So many columns are to the left, and the rest to the right.
    pub text_columns: usize,
    pub rows: Vec<Vec<String>>,
}

/// The blocks that are not for a page alone, each as `render` gives it.
fn joined(blocks: &[Block], render: impl Fn(&Block) -> Option<String>) -> String {
    Vec::from_iter(blocks.iter().filter_map(render)).join("\n\n")
}

pub fn for_terminal(blocks: &[Block]) -> String {
    let cells =
        |row: &Vec<String>| Vec::from_iter(row.iter().map(|cell| as_text(cell).into_owned()));
    joined(blocks, |block| match block {
        Block::Heading(text) => Some(format!("== {}", as_text(text))),
        Block::Text(text) => Some(as_text(text).into_owned()),
        Block::Table(Sheet { title, header, text_columns, rows }) => {
            let table = table(cells(header), *text_columns, rows.iter().map(cells));
            Some(format!("{}\n{table}", as_text(title)))
        }
        _ => None,
    })
}

fn escaped(text: &str, escape: fn(char) -> String) -> String {
    as_text(text).chars().map(escape).collect()
}

pub fn as_markdown(blocks: &[Block]) -> String {
    let text = |text: &str| {
        escaped(text, |c| if "\\`*_[]<>|&#~$".contains(c) { format!("\\{c}") } else { c.into() })
    };
    let line = |row: &Vec<String>| {
        format!("| {} |", Vec::from_iter(row.iter().map(|cell| text(cell))).join(" | "))
    };
    joined(blocks, |block| match block {
        Block::Heading(heading) => Some(format!("## {}", text(heading))),
        Block::Text(paragraph) => Some(text(paragraph)),
        Block::Table(Sheet { title, header, text_columns, rows }) => {
            let rule = (0..header.len()).map(|n| if n < *text_columns { "|---" } else { "|--:" });
            let lines = [line(header), String::from_iter(rule) + "|"]
                .into_iter()
                .chain(rows.iter().map(line));
            Some(format!("{}\n\n{}", text(title), Vec::from_iter(lines).join("\n")))
        }
        _ => None,
    })
}

/// For `\input` in a document that has the package booktabs.
pub fn as_latex(blocks: &[Block]) -> String {
    let text = |text: &str| {
        escaped(text, |c| match c {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{c}"),
            '~' | '^' => format!("\\{c}{{}}"),
            '\\' => "\\textbackslash{}".into(),
            '<' | '>' | '|' => format!("${c}$"),
            // After a row's end, these would be read as its options.
            '[' | '*' => format!("{{{c}}}"),
            '±' => "$\\pm$".into(),
            _ => c.into(),
        })
    };
    let line = |row: &Vec<String>| {
        Vec::from_iter(row.iter().map(|cell| text(cell))).join(" & ") + " \\\\\n"
    };
    joined(blocks, |block| match block {
        Block::Heading(heading) => Some(format!("\\subsection*{{{}}}", text(heading))),
        Block::Text(paragraph) => Some(text(paragraph)),
        Block::Table(Sheet { title, header, text_columns, rows }) => Some(format!(
            "\\begin{{table}}[ht]\n\\centering\\footnotesize\n\\caption{{{}}}\n\\begin{{tabular}}{{{}{}}}\n\
             \\toprule\n{}\\midrule\n{}\\bottomrule\n\\end{{tabular}}\n\\end{{table}}",
            text(title),
            "l".repeat(*text_columns),
            "r".repeat(header.len() - text_columns),
            line(header),
            String::from_iter(rows.iter().map(line)),
        )),
        _ => None,
    })
}
