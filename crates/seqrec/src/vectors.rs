//! A model's item and user vectors, for a vector index or another model.

use seqrec_kernels::to_host;
use seqrec_models::{Architecture, Model};

use crate::recommender::{augment, history_of};
use crate::{Error, Recommender, Request};

/// An item's score for a user is `user_vector . vector + bias`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ItemVector<'a> {
    /// Its id.
    pub item: &'a str,
    /// Its row of the output table.
    pub vector: Vec<f32>,
    /// The model's own bias, and the popularity that is added back. For most models it is 0.
    pub bias: f32,
    /// Its training events. With none, its vector has learnt only to be ranked low.
    pub events: u32,
}

impl Recommender {
    /// The width of the vectors.
    pub(crate) fn dim(&self) -> Result<usize, Error> {
        match self.settings().is_trained() {
            true => Ok(self.model().output_table().dims()[1]),
            false => Err(Error::NoVectors(self.settings().name())),
        }
    }

    /// Every item's vector.
    pub fn item_vectors(&self) -> Result<Vec<ItemVector<'_>>, Error> {
        let (dim, offsets) = (self.dim()?, self.scorer.offsets()?);
        let table = to_host(self.model().output_table())?;
        let rows = self.items().names().zip(table.chunks(dim)).enumerate();
        let vectors = rows.map(|(n, (item, vector))| ItemVector {
            item,
            vector: vector.to_vec(),
            bias: offsets.map_or(0.0, |offsets| offsets[n]),
            events: self.description.model.stats.item_counts[n],
        });
        Ok(vectors.collect())
    }

    /// The vector after each request's history, or `None` if it has no known item.
    pub fn user_vectors(&self, requests: &[Request]) -> Result<Vec<Option<Vec<f32>>>, Error> {
        let dim = self.dim()?;
        let (events, answers) = self.resolve_all(requests)?;
        let known = events.iter().zip(&answers).filter(|(events, _)| !events.is_empty());
        let mut histories: Vec<_> =
            known.map(|(events, answer)| history_of(events, answer)).collect();
        augment(self.augmenter.as_ref(), &mut histories)?;
        let queries = self.scorer.queries(&histories)?;
        let mut vectors = queries.chunks(dim).map(<[f32]>::to_vec);
        Ok(events
            .iter()
            .map(|events| if events.is_empty() { None } else { vectors.next() })
            .collect())
    }
}
