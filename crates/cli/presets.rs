//! The files in `configs/`, built into the program.

use seqrec::data::{Dataset, KnownDataset};
use seqrec::models::Architecture;
use seqrec::{Config, ConfigError, Overrides};

type Result<T> = std::result::Result<T, ConfigError>;

static PRESETS: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/configs");

/// The preset of the dataset and model that `overrides` name, with `overrides` on top. A user's
/// log has none: its defaults come from its events, once those are read.
pub fn resolve(overrides: &Overrides) -> Result<Config> {
    let defaults = Config::named_by(overrides)?;
    let Some(dataset) = defaults.data.dataset else { return defaults.with(overrides) };
    let defaults = defaults.with(&overrides.only("model.request_time"))?;
    let name = format!("{dataset}/{}", defaults.model.name());
    let text = |ending| PRESETS.get_file(format!("{name}{ending}.toml"))?.contents_utf8();
    let own = defaults.model.reads_request_time().then(|| text("-request-time")).flatten();
    let preset = own.or(text("")).ok_or_else(|| ConfigError::NoPreset(name.clone()))?;
    defaults.with(&Overrides::from_toml(preset)?)?.with(overrides)
}

/// The same, once the events have been read.
pub fn suit(overrides: &Overrides, dataset: &Dataset) -> Result<Config> {
    match overrides.dataset()? {
        None => Config::for_log_with(dataset, overrides),
        Some(_) => resolve(overrides),
    }
}

/// The preset of `model` on `dataset`, with `KEY=VALUE` settings on top.
pub fn named(dataset: KnownDataset, model: &str, settings: &[String]) -> Result<Config> {
    let names = [format!("data.dataset={dataset}"), format!("model.name={model}")];
    let mut overrides = Overrides::default();
    names.iter().chain(settings).try_for_each(|setting| overrides.set(setting))?;
    resolve(&overrides)
}

/// The file of a built-in study.
pub fn study(name: &str) -> Option<&'static str> {
    PRESETS.get_file(format!("studies/{}.toml", name.to_lowercase()))?.contents_utf8()
}
