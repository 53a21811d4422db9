//! The settings that say how a user's log is read.

use serde::{Deserialize, Serialize};

use crate::TimeFormat;

/// How to read a log. By default everything is worked out from the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogFormat {
    /// The users' column.
    pub user_col: ColumnChoice,
    /// The items' column.
    pub item_col: ColumnChoice,
    /// The times' column.
    pub time_col: ColumnChoice,
    /// What the times' text leaves open.
    pub time_format: TimeFormat,
    /// What stands between the columns of a text table.
    pub separator: Separator,
    /// Whether a text table has a row of names.
    pub header: Header,
    /// The rows run from the latest event to the earliest, so ties are taken backwards.
    pub newest_first: bool,
    /// Conditions that a row must all meet, such as `event=view,cart` and `rating>=4`.
    pub keep: Vec<String>,
    /// Counts and skips bad rows, instead of stopping at the first.
    pub skip_bad_rows: bool,
}

/// Which column has a role. As text it is `auto`, `none`, a name or a position.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum ColumnChoice {
    /// The one with a usual name.
    #[default]
    Auto,
    /// No column.
    None,
    /// The one with this name or, failing that, at this position, counted from 1.
    Named(String),
}

impl From<&str> for ColumnChoice {
    fn from(text: &str) -> Self {
        match text {
            "auto" => Self::Auto,
            "none" => Self::None,
            name => Self::Named(name.to_owned()),
        }
    }
}

impl From<String> for ColumnChoice {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<ColumnChoice> for String {
    fn from(choice: ColumnChoice) -> Self {
        match choice {
            ColumnChoice::Auto => "auto".to_owned(),
            ColumnChoice::None => "none".to_owned(),
            ColumnChoice::Named(name) => name,
        }
    }
}

/// What stands between the columns of a text table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names describe the variants")]
pub enum Separator {
    #[default]
    Auto,
    #[serde(alias = "\t", alias = "\\t")]
    Tab,
    #[serde(alias = ";")]
    Semicolon,
    #[serde(alias = ",")]
    Comma,
    #[serde(alias = "|")]
    Bar,
    /// `::`, as in MovieLens.
    #[serde(alias = "::")]
    Colons,
    #[serde(alias = " ")]
    Space,
}

/// Whether a text table has a row of names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names describe the variants")]
pub enum Header {
    #[default]
    Auto,
    #[serde(alias = "true")]
    Yes,
    #[serde(alias = "false", alias = "none")]
    No,
}
