//! Finding a run to continue, and its settings.

use std::path::{Path, PathBuf};

use seqrec_models::Architecture;

use super::{Config, Overrides, RunFolder};
use crate::Error;

/// The config to continue the run in `folder` with: its own, with `overrides` on top. Refused if
/// they change anything that the checkpoint depends on.
pub fn resumed_config(folder: &Path, overrides: &Overrides) -> Result<Config, Error> {
    let stored = RunFolder::config_in(folder)?;
    let mut asked = stored.clone();
    asked.data.dataset = overrides.dataset()?;
    match overrides.model()? {
        _ if asked.data.dataset != stored.data.dataset => {}
        Some(model) if model.name() != stored.model.name() => asked.model = model,
        _ => asked = asked.with(overrides)?,
    }
    let unchanged = stored.identity().check(&asked.identity());
    unchanged.map_err(|changes| Error::Changed { folder: folder.to_owned(), changes })?;
    Ok(asked)
}

/// The latest run in `root` on the dataset, and with any model, that `overrides` name.
///
/// The best match has the settings of `fresh`, the config that the same request would start a new
/// run with. Next comes a run that `overrides` do not contradict. Failing that it is simply the
/// latest, so that [`resumed_config`] can say what differs.
pub fn latest_run(
    root: &Path,
    overrides: &Overrides,
    fresh: Option<&Config>,
) -> Result<PathBuf, Error> {
    let (dataset, model) = (overrides.dataset()?, overrides.model()?);
    let mut runs = RunFolder::list(root);
    runs.retain(|(_, run)| {
        run.data.dataset == dataset
            && fresh.is_none_or(|fresh| fresh.data.log == run.data.log)
            && model.as_ref().is_none_or(|model| model.name() == run.model.name())
    });
    // Leaving out `--request-time` contradicts no setting, yet it asks for the other protocol.
    let protocol = fresh.map(|fresh| fresh.model.reads_request_time());
    runs.sort_by_key(|(_, run)| protocol == Some(!run.model.reads_request_time()));
    let is_same = |run: &Config, other: &Config| {
        run.identity() == other.identity()
            && run.data.file == other.data.file
            && run.run.from == other.run.from
    };
    let same = runs.iter().find(|(_, run)| fresh.is_some_and(|fresh| is_same(run, fresh)));
    let found = same.or_else(|| {
        runs.iter().find(|(path, run)| {
            resumed_config(path, overrides).is_ok_and(|asked| is_same(run, &asked))
        })
    });
    found
        .or(runs.first())
        .map(|(path, _)| path.clone())
        .ok_or_else(|| Error::NoRun(root.to_owned()))
}
