//! FDSA: Zhang et al., "Feature-level Deeper Self-Attention Network for Sequential Recommendation",
//! IJCAI 2019.
//!
//! One SASRec reads the items, and another their categories, which attention pools to one vector for
//! each event. A linear layer joins the two.

use burn::module::{Module, Param, ParamId};
use burn::tensor::Tensor;
use seqrec_data::{Batch, ItemCategories, TrainingStats};
use seqrec_kernels::{Attention, Segments, lookup, side_by_side};
use serde::{Deserialize, Serialize};

use crate::layers::{LayerNorm, Linear};
use crate::model::{Outputs, fused_encoder};
use crate::{
    Architecture, Initializer, InvalidSetting, Model, ModelConfig, SasRec, SasRecSettings,
};

/// Builds an [`Fdsa`]. Its statistics need their `categories`.
pub type FdsaConfig = ModelConfig<FdsaSettings>;

/// The size of an [`Fdsa`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FdsaSettings {
    /// The size of each of the two Transformers.
    #[serde(flatten)]
    pub size: SasRecSettings,
}

impl Architecture for FdsaSettings {
    type Model = Fdsa;

    fn check(&self) -> Result<(), InvalidSetting> {
        self.size.check()
    }

    fn reads_time(&self) -> bool {
        false
    }

    fn reads_categories(&self) -> bool {
        true
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> Fdsa {
        let SasRecSettings { dim, max_len, .. } = self.size;
        let categories = stats.categories.clone().expect("FDSA needs the items' categories");
        Fdsa {
            items: self.size.build(stats, init),
            features: self.size.build_for(categories.count() + 1, init),
            focus: init.constant([1, dim], 0.0),
            join: Linear::fan_in([2 * dim, dim], init),
            norm: LayerNorm::new(dim, init),
            categories,
            max_len,
        }
    }
}

/// The FDSA model.
#[derive(Module, Debug)]
pub struct Fdsa {
    items: SasRec,
    /// Its table has a row for each category, and a last one for the items that have none.
    features: SasRec,
    /// The query that weighs an item's categories.
    focus: Param<Tensor<2>>,
    join: Linear,
    norm: LayerNorm,
    #[module(skip)]
    categories: ItemCategories,
    max_len: usize,
}

impl Fdsa {
    fn pooled_categories(&self, batch: &Batch) -> Tensor<2> {
        let none = [self.categories.count() as u32];
        let lists = batch.catalogue_ids().iter().map(|&item| match self.categories.of(item) {
            [] => &none,
            list => &list[..list.len().min(Attention::MAX_LENGTH)],
        });
        let vectors = self.features.input.scaled(lists.clone().flatten().copied().collect());
        let queries = lookup(self.focus.val(), vec![0; lists.len()], 1.0);
        let each_item = Segments::from_lengths(lists.map(<[u32]>::len));
        Attention::new(&each_item, 1).apply(queries, vectors.clone(), vectors)
    }

    fn encode(&self, batch: &Batch, outputs: Outputs) -> Tensor<2> {
        let (items, mut pass) = self.items.input.forward(batch);
        let features = self.features.input.placed(self.pooled_categories(batch), batch, &mut pass);
        let items = self.items.transform(items, outputs, &mut pass);
        let features = self.features.transform(features, outputs, &mut pass);
        self.norm.forward(self.join.forward(side_by_side(items, features)))
    }
}

impl Model for Fdsa {
    fused_encoder!();

    fn output_table(&self) -> Tensor<2> {
        self.items.output_table()
    }

    fn item_parameters(&self) -> Vec<ParamId> {
        self.items.item_parameters()
    }
}
