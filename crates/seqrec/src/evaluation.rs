//! Measuring a recommender on a dataset.

use seqrec_data::{Dataset, LeaveOneOut, Stage};
use seqrec_eval::{EvalSettings, Figures, Protocol, evaluate};
use serde::Serialize;

use crate::recommender::augment;
use crate::{Error, Recommender};

/// Figures, the protocol behind them, and the users who are not in them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The metrics.
    #[serde(flatten)]
    pub figures: Figures,
    /// Users with too few events to hold two out.
    pub users_too_short: usize,
    /// Users whose last item is not in the model's catalogue.
    pub users_with_unknown_target: usize,
    /// How the figures were measured.
    pub protocol: Protocol,
}

impl Recommender {
    /// Ranks each user's held-out item, by leave-one-out. Items that the model does not know are
    /// dropped from the histories.
    pub fn evaluate(
        &self,
        dataset: &Dataset,
        stage: Stage,
        settings: &EvalSettings,
    ) -> Result<Evaluation, Error> {
        settings.check()?;
        let protocol = Protocol::leave_one_out(dataset, settings.clone());
        let restricted =
            (dataset.items() != self.items()).then(|| dataset.restricted_to(self.items()));
        let (dataset, users_with_unknown_target) =
            restricted.as_ref().map_or((dataset, 0), |(dataset, emptied)| (dataset, *emptied));

        let mut cases = LeaveOneOut::new(dataset).cases(stage);
        if cases.is_empty() {
            return Err(Error::NobodyToEvaluate);
        }
        augment(self.augmenter.as_ref(), cases.iter_mut().map(|case| &mut case.history))?;
        Ok(Evaluation {
            figures: evaluate(&self.scorer, &cases, stage, settings)?,
            users_too_short: dataset.users().len() - cases.len() - users_with_unknown_target,
            users_with_unknown_target,
            protocol,
        })
    }
}
