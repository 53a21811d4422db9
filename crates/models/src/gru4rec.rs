//! GRU4Rec: Hidasi et al., "Session-based Recommendations with Recurrent Neural Networks", ICLR 2016.
//!
//! One GRU layer reads the items, and its state is the query. Each user is one session.

use burn::module::{Module, Param, ParamId};
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::{dropout, gru};
use serde::{Deserialize, Serialize};

use crate::config::check_size;
use crate::layers::{Linear, OutputLayer, item_rows, item_table};
use crate::{Architecture, Initializer, InvalidSetting, Model, ModelConfig, Pass};

/// Builds a [`Gru4Rec`].
pub type Gru4RecConfig = ModelConfig<Gru4RecSettings>;

/// The size of a [`Gru4Rec`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gru4RecSettings {
    /// The width of the state and of the items' vectors.
    pub dim: usize,
    /// How many of a history's last events are read.
    pub max_len: usize,
    /// The dropout on the layer's input and output.
    pub dropout: f64,
}

impl Default for Gru4RecSettings {
    fn default() -> Self {
        Self { dim: 100, max_len: 50, dropout: 0.2 }
    }
}

impl Architecture for Gru4RecSettings {
    type Model = Gru4Rec;

    fn check(&self) -> Result<(), InvalidSetting> {
        check_size(self.dim, self.max_len, self.dropout)
    }

    fn reads_time(&self) -> bool {
        false
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> Gru4Rec {
        self.build_with(Some(item_table(stats, self.dim, init)), stats, init)
    }
}

impl Gru4RecSettings {
    pub(crate) fn build_with(
        &self,
        items: Option<Param<Tensor<2>>>,
        stats: &TrainingStats,
        init: &mut Initializer,
    ) -> Gru4Rec {
        let Self { dim, max_len, dropout } = *self;
        Gru4Rec {
            items,
            input: Linear::fan_in([dim, 3 * dim], init),
            recurrent: init.uniform([dim, 3 * dim], (dim as f64).sqrt().recip()),
            output: OutputLayer::new(stats, dim, init),
            dropout: dropout as f32,
            max_len,
        }
    }
}

/// The GRU4Rec model.
#[derive(Module, Debug)]
pub struct Gru4Rec {
    /// With none, the output table is the input's too.
    items: Option<Param<Tensor<2>>>,
    input: Linear,
    recurrent: Param<Tensor<2>>,
    output: OutputLayer,
    dropout: f32,
    max_len: usize,
}

impl Model for Gru4Rec {
    fn forward(&self, batch: &Batch) -> Tensor<2> {
        let table = self.items.as_ref().unwrap_or(&self.output.table).val();
        let Pass { segments, mut noise, .. } = Pass::new(batch, &table);
        let mut dropped = |x| dropout(x, noise.per_event(self.dropout));
        let scale = (table.dims()[1] as f32).sqrt();
        let inputs = self.input.forward(dropped(item_rows(table, batch, scale)));
        dropped(gru(inputs, self.recurrent.val(), &segments))
    }

    fn output_table(&self) -> Tensor<2> {
        self.output.table.val()
    }

    fn output_bias(&self) -> Option<Tensor<2>> {
        Some(self.output.bias.val())
    }

    fn max_len(&self) -> usize {
        self.max_len
    }

    fn item_parameters(&self) -> Vec<ParamId> {
        self.items
            .iter()
            .chain([&self.output.table, &self.output.bias])
            .map(|each| each.id)
            .collect()
    }

    fn is_fused(&self) -> bool {
        true
    }
}
