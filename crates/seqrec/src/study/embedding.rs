//! What TLSTSRec's time embedding has learnt.

use seqrec_data::Timestamp;
use seqrec_kernels::{cpu, to_host, with_length};
use seqrec_models::AnyModel;
use serde::Serialize;

use crate::compare::Group;
use crate::experiment::folder::MODEL;
use crate::{Error, Recommender};

/// Twice the paper's window.
const BINS: usize = 40;

/// How alike the long-term clock's vectors are, for durations that are one bin apart from zero on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Likeness {
    /// The row, whose first seed this is.
    pub label: String,
    /// The width of a bin.
    pub bin_seconds: f64,
    /// The cosine of each duration's vector with each other's.
    pub cosines: Vec<Vec<f32>>,
}

impl Likeness {
    /// `None` for a model that has no such clock.
    pub(super) fn of(group: &Group) -> Result<Option<Self>, Error> {
        let device = cpu().map_or_else(|| crate::device_named("auto"), Ok)?;
        let recommender = Recommender::load(group.runs[0].folder.join(MODEL), &device)?;
        let AnyModel::TlstsRec(model) = recommender.model() else { return Ok(None) };
        let Some(embedding) = model.long_term_embedding() else { return Ok(None) };
        // Off the bins' edges and middles, where rounding would decide.
        let durations = (0..BINS).map(|bin| ((bin as f64 + 0.25) * embedding.bin_width()) as i64);
        let vectors = with_length(embedding.forward(&Vec::from_iter(durations)), 1.0);
        let cosines = to_host(vectors.clone().matmul(vectors.transpose()))?;
        Ok(Some(Self {
            label: group.label.clone(),
            bin_seconds: embedding.bin_width() / Timestamp::SECOND as f64,
            cosines: cosines.chunks(BINS).map(<[f32]>::to_vec).collect(),
        }))
    }

    /// The mean cosine of the durations that are this many bins apart.
    pub fn at_distance(&self, bins: usize) -> f64 {
        let pairs = self.cosines.iter().enumerate().filter_map(|(n, row)| row.get(n + bins));
        seqrec_eval::Spread::of(pairs.map(|&cosine| f64::from(cosine))).mean
    }
}
