//! The arguments that say which events a command reads, and how.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use clap::Args;
use seqrec::data::files::{ColumnChoice, LogFormat, is_log};
use seqrec::data::{Dataset, Filter, KnownDataset, TimeFormat};
use seqrec::{Config, DataSettings, DataStore, Overrides, Recommender};

use crate::progress::Reporter;

#[derive(Args)]
pub struct SourceArgs {
    /// Your log (files or a folder), a config.toml, or demo, steam, userbehavior, ml-1m or beauty
    #[arg(value_name = "LOG|DATASET|CONFIG", required = true)]
    sources: Vec<PathBuf>,
    /// Change a setting, such as train.epochs=10; `seqrec models NAME` lists the keys
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Hold out each user's last events, or the log's last days [default: leave-one-out]
    #[arg(long, value_parser = ["leave-one-out", "time"])]
    split: Option<String>,
}

/// A dataset's name wins over a file or folder that has it too; `./steam` names those.
fn dataset_named(paths: &[PathBuf]) -> Result<Option<KnownDataset>> {
    let [path] = paths else { return Ok(None) };
    match path.to_string_lossy().parse() {
        Ok(dataset) => Ok(Some(dataset)),
        Err(unknown) if !path.exists() && path.extension().is_none() => {
            bail!("{} is not a file or folder; {unknown}", path.display())
        }
        Err(_) if path.join("model.seqrec").is_file() => bail!(
            "{} is a run's folder. To continue that run, name its data and add --resume --out \
             FOLDER; to rerun it, name its config.toml",
            path.display()
        ),
        Err(_) => Ok(None),
    }
}

impl SourceArgs {
    /// The settings that were asked for.
    pub fn overrides(&self, format: &FormatArgs) -> Result<Overrides> {
        let is_config =
            |path: &Path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"));
        let (configs, data): (Vec<_>, Vec<_>) =
            self.sources.iter().cloned().partition(|path| is_config(path));
        let in_file = match &configs[..] {
            [] => Overrides::default(),
            [config] => Overrides::read(config)?,
            _ => bail!("only one config can be given"),
        };
        let mut overrides = Overrides::default();
        match dataset_named(&data)? {
            Some(dataset) => overrides.set_value("data.dataset", dataset.name()),
            None if data.is_empty() => {}
            None => {
                overrides.set_value("data.dataset", "none");
                overrides.set_value(
                    "data.log",
                    Vec::from_iter(data.iter().map(|path| path.to_string_lossy())),
                );
            }
        }
        self.set.iter().try_for_each(|assignment| overrides.set(assignment))?;
        self.split.iter().for_each(|split| overrides.set_value("eval.split", split.as_str()));
        format.add_to(&mut overrides);
        Ok(in_file.then(overrides))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Reading a log")]
pub struct FormatArgs {
    /// The users' column: a name, a position from 1, or auto for one of the usual names
    #[arg(long, value_name = "COLUMN")]
    user_col: Option<String>,
    /// The items' column
    #[arg(long, value_name = "COLUMN")]
    item_col: Option<String>,
    /// The times' column, DATE+TIME for two, or none for the file's order
    #[arg(long, value_name = "COLUMN")]
    time_col: Option<String>,
    /// Settle unclear times: s, ms, us, ns or spreadsheet for numbers; dmy, mdy or ymd for dates
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<TimeFormat>,
    /// Keep only rows such as event=view,cart or "rating>=4". Given twice, both must hold. none keeps all
    #[arg(long, value_name = "CONDITION")]
    keep: Vec<String>,
    /// The rows run from the latest event to the earliest, so take ties backwards
    #[arg(long)]
    newest_first: bool,
    /// Count and skip bad rows, instead of stopping at the first
    #[arg(long)]
    skip_bad_rows: bool,
    /// tab, semicolon, comma, bar, colons or space [default: from the file]
    #[arg(long, value_name = "NAME")]
    separator: Option<String>,
    /// Whether a text file has a row of names: yes or no [default: from the file]
    #[arg(long, value_name = "YES|NO")]
    header: Option<String>,
}

impl FormatArgs {
    fn add_to(&self, overrides: &mut Overrides) {
        let texts = [
            ("data.user_col", self.user_col.clone()),
            ("data.item_col", self.item_col.clone()),
            ("data.time_col", self.time_col.clone()),
            ("data.time_format", self.time_format.map(|format| format.to_string())),
            ("data.separator", self.separator.clone()),
            ("data.header", self.header.clone()),
        ];
        for (key, text) in texts {
            text.into_iter().for_each(|text| overrides.set_value(key, text));
        }
        match &self.keep[..] {
            [] => {}
            [one] => overrides.set_value("data.keep", one.as_str()),
            several => overrides.set_value("data.keep", several),
        }
        for (key, is_given) in
            [("data.newest_first", self.newest_first), ("data.skip_bad_rows", self.skip_bad_rows)]
        {
            is_given.then(|| overrides.set_value(key, true));
        }
    }

    /// How typed times are read: as these arguments say, or else as the model's log was.
    pub fn time_format_for(&self, model: &Recommender) -> Result<TimeFormat> {
        let stored = || Ok(Config::from_toml(model.config())?.data.format.time_format);
        self.time_format.map_or_else(stored, Ok)
    }

    /// The data that `paths` name, read as the model's training data was unless these arguments
    /// say otherwise. With no paths it is that data.
    pub fn data_for(&self, paths: &[PathBuf], model: &Recommender) -> Result<DataSettings> {
        let mut config = Config::from_toml(model.config())?;
        let (trained, mut overrides) = (config.data.clone(), Overrides::default());
        self.add_to(&mut overrides);
        let own_log =
            DataSettings { dataset: None, file: None, log: paths.to_vec(), ..trained.clone() };
        config.data = match (dataset_named(paths)?, trained.dataset, paths) {
            (.., []) => trained,
            (Some(named), Some(own), _) if named == own => DataSettings { file: None, ..trained },
            // Ids such as 42 are in several datasets, and would match by accident.
            (Some(named), ..) => bail!(
                "the model was trained on {}, and does not know {named}'s items",
                trained.name()
            ),
            (None, Some(own), [file])
                if own != KnownDataset::Demo
                    && overrides == Overrides::default()
                    && !is_log(file, &LogFormat::default()) =>
            {
                DataSettings { file: Some(file.clone()), ..trained }
            }
            _ => own_log,
        };
        let mut data = config.with(&overrides)?.data;
        // Columns that were chosen for the training file say nothing about a file with usual names.
        let (user_col, item_col, time_col) =
            (ColumnChoice::Auto, ColumnChoice::Auto, ColumnChoice::Auto);
        let usual = LogFormat {
            user_col,
            item_col,
            time_col,
            separator: Default::default(),
            header: Default::default(),
            ..data.format.clone()
        };
        if let [file] = paths
            && file.is_file()
            && overrides == Overrides::default()
            && data.format != usual
            && !is_log(file, &data.format)
            && is_log(file, &usual)
        {
            data.format = usual;
        }
        Ok(data)
    }

    /// The histories in `paths`, to be served. Only faulty rows are dropped: a user who is too
    /// short to train on can still be served.
    pub fn histories(
        &self,
        paths: &[PathBuf],
        model: &Recommender,
        store: &DataStore,
    ) -> Result<Dataset> {
        let mut data = self.data_for(paths, model)?;
        let Filter { from, until, drop_duplicates, .. } = data.filter;
        // A newer log of one's own goes on past the end of the training data.
        let until = until.filter(|_| data.dataset.is_some());
        data.filter = Filter { from, until, drop_duplicates, ..Filter::default() };
        load(store, &data, &mut Reporter::new())
    }
}

/// Reads and filters data, and says what was taken from its files.
pub fn load(store: &DataStore, data: &DataSettings, reporter: &mut Reporter) -> Result<Dataset> {
    let dataset = store.load(data, &mut |progress| reporter.show(progress)).map_err(|cause| {
        let is_chosen =
            ["-col is", "--keep is"].iter().any(|words| cause.to_string().contains(words));
        let hint = ". A model or a config also brings these options; --user-col auto and the \
             like, or --keep none, clear them";
        anyhow!("{cause}{}", if is_chosen { hint } else { "" })
    })?;
    dataset.origin().to_string().lines().for_each(|line| reporter.line(line));
    Ok(dataset)
}
