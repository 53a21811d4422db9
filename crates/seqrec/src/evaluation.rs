//! Measuring a recommender on a dataset.

use seqrec_data::{Case, Coverage, Dataset, Parts, Split, Stage, Timestamp};
use seqrec_eval::{EvalSettings, Figures, Protocol, Ranked, SplitKind, rank};
use seqrec_models::{Architecture, ModelSettings};
use serde::{Deserialize, Serialize};

use crate::model_file::Description;
use crate::recommender::augment;
use crate::{Error, Recommender};

/// Figures, the protocol behind them, and the users who are not in them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The metrics.
    #[serde(flatten)]
    pub figures: Figures,
    /// Who was left out, and who is new.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// How the figures were measured.
    pub protocol: Protocol,
}

/// Which events a model may have been trained on, so that none of them is a target later.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Exposure {
    /// Any event up to this time.
    pub all_until: Option<Timestamp>,
    /// Any event up to this time but each user's last two.
    pub most_until: Option<Timestamp>,
}

impl Exposure {
    /// The latest time at which a target of `split` may have been trained on.
    pub fn until(self, split: Split) -> Option<Timestamp> {
        self.all_until.max(self.most_until.filter(|_| split != Split::LeaveOneOut))
    }
}

/// Refuses a log without times where they are needed, and gives its split.
pub(crate) fn split_for(
    model: &ModelSettings,
    dataset: &Dataset,
    settings: &EvalSettings,
) -> Result<Split, Error> {
    check_times(model, dataset)?;
    if dataset.origin().lacks_times && settings.split == SplitKind::Time {
        return Err(Error::NoTimes("a split by time".to_owned()));
    }
    Ok(settings.split(dataset)?)
}

pub(crate) fn check_times(model: &ModelSettings, dataset: &Dataset) -> Result<(), Error> {
    match dataset.origin().lacks_times && model.reads_time() {
        true => Err(Error::NoTimes(format!("the model {}", model.name()))),
        false => Ok(()),
    }
}

impl Recommender {
    /// Which of `dataset`'s events it may have been trained on. In other data than its own, a
    /// user's last two events need not be the ones that were held out.
    #[cfg(feature = "train")]
    pub(crate) fn exposure_to(&self, dataset: &Dataset) -> Exposure {
        let own = self.description.exposure;
        match dataset.fingerprint() == self.fingerprint() {
            true => own,
            false => Exposure { all_until: own.all_until.max(own.most_until), ..own },
        }
    }

    /// Ranks each user's held-out item, under the split of `settings`.
    ///
    /// Items that the model does not know are dropped from the histories. Targets from the period
    /// that it was wholly trained on, as after a refit, are counted and left out.
    pub fn evaluate(
        &self,
        dataset: &Dataset,
        stage: Stage,
        settings: &EvalSettings,
    ) -> Result<Evaluation, Error> {
        settings.check()?;
        let split = split_for(self.settings(), dataset, settings)?;
        let Description { users, gaps, model, exposure, .. } = &self.description;
        let parts = Parts::with_catalogue(dataset, split, self.items())
            .with_gaps(*gaps, model.seed)
            .with_request_times(self.settings().reads_request_time())
            .with_trained_until(exposure.until(split));
        let parts = users.iter().cloned().fold(parts, Parts::with_users);
        Ok(self.rank_parts(&parts, stage, settings, 0)?.evaluation)
    }

    /// Also finds each user's `top` best items.
    pub(crate) fn rank_parts<'a>(
        &self,
        parts: &'a Parts,
        stage: Stage,
        settings: &EvalSettings,
        top: usize,
    ) -> Result<RankedCases<'a>, Error> {
        let (mut cases, coverage) = parts.cases(stage);
        if cases.is_empty() {
            return Err(Error::NobodyToEvaluate(coverage));
        }
        augment(self.augmenter.as_ref(), cases.iter_mut().map(|case| &mut case.history))?;
        let ranks = rank(&self.scorer, &cases, stage, settings, top)?;
        let protocol = Protocol {
            request_time_known: self.settings().reads_request_time(),
            ..Protocol::new(parts.dataset(), parts.split(), settings)
        };
        let evaluation = Evaluation { figures: Figures::of(&ranks), coverage, protocol };
        Ok(RankedCases { evaluation, cases, ranks })
    }
}

/// An evaluation, and each user's part in it.
#[cfg_attr(not(feature = "train"), allow(dead_code, reason = "only a run stores the ranks"))]
pub(crate) struct RankedCases<'a> {
    pub evaluation: Evaluation,
    pub cases: Vec<Case<'a>>,
    pub ranks: Vec<Ranked>,
}
