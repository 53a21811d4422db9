//! The trainer's own copy of the weights, and Adam's steps on it.
//!
//! Burn has no sparse gradients, and copies a shared table before writing to it. So the weights
//! live here, and each piece of a step gets a model of its own whose item tables hold only the rows
//! that it touches. A step then costs what the batch costs, not what the catalogue costs.

use std::collections::BTreeMap;

use burn::module::{ModuleVisitor, Param};
use burn::tensor::{Device, Gradients, Tensor, TensorData};
use rayon::prelude::*;
use seqrec_kernels::{Adam, AdamState, RowGradient, to_host};
use seqrec_models::{
    Array, Model, Parameter, Weights, WeightsError, parameters, replace_parameters,
};

use crate::TrainSettings;
use crate::examples::Piece;

pub(crate) struct Optimizer<M> {
    /// The model's structure. Its item tables are stand-ins of one row.
    template: M,
    device: Device,
    slots: Vec<Slot>,
    adam: Adam,
}

struct Slot {
    name: String,
    dims: [usize; 2],
    state: AdamState,
    /// The weights as a tensor that all pieces share. An item table has none.
    shared: Option<Tensor<2>>,
}

/// One piece's gradient for each parameter that has one.
pub(crate) type PieceGradients = Vec<Option<Vec<f32>>>;

impl Slot {
    fn tensor(&self, values: Vec<f32>, device: &Device) -> Tensor<2> {
        let shape = [values.len() / self.dims[1], self.dims[1]];
        Tensor::from_data(TensorData::new(values, shape), device)
    }

    fn share(&mut self, device: &Device) {
        if self.shared.is_some() {
            self.shared = Some(self.tensor(self.state.weights.clone(), device));
        }
    }
}

impl<M: Model> Optimizer<M> {
    pub fn new(model: &M, settings: &TrainSettings) -> Self {
        let (model, mut values) = (model.valid(), Vec::new());
        let (per_item, penalised) = (model.item_parameters(), model.penalised_parameters());
        let slots = parameters(&model).into_iter().map(|Parameter { name, id, value, .. }| {
            let (dims, is_table) = (value.dims(), per_item.contains(&id));
            let l2 = if penalised.contains(&id) { settings.l2 as f32 } else { 0.0 };
            let state =
                AdamState::new(to_host(value.clone()), if is_table { dims[0] } else { 1 }, l2);
            values.push(if is_table {
                Tensor::zeros([1, dims[1]], &value.device())
            } else {
                value.clone()
            });
            Slot { name, dims, state, shared: (!is_table).then_some(value) }
        });
        let (slots, device) = (slots.collect(), model.output_table().device());
        let template = replace_parameters(model, |place| values[place].clone());
        Self { template, device, slots, adam: Adam::new(settings.learning_rate) }
    }

    /// Brings the rows that `pieces` read, or with `None` every row, up to `steps_taken`.
    pub fn catch_up(&mut self, steps_taken: u32, pieces: Option<&[Piece]>) {
        let rows: Option<Vec<&[u32]>> =
            pieces.map(|all| all.iter().map(|piece| &piece.rows[..]).collect());
        let Self { slots, adam, .. } = self;
        for Slot { state, .. } in slots.iter_mut().filter(|slot| slot.shared.is_none()) {
            match &rows {
                Some(rows) => state.catch_up(adam, steps_taken, rows),
                None => state.catch_up_all(adam, steps_taken),
            }
        }
    }

    /// A model for one piece, with an autodiff graph of its own: a shared one has a shared lock.
    pub fn fork(&self, piece: &Piece) -> M {
        let model = replace_parameters(self.template.clone(), |place| {
            let slot = &self.slots[place];
            slot.shared.clone().unwrap_or_else(|| {
                let width = slot.dims[1];
                let mut values = Vec::with_capacity(piece.rows.len() * width);
                for &row in &piece.rows {
                    values.extend_from_slice(&slot.state.weights[row as usize * width..][..width]);
                }
                slot.tensor(values, &self.device)
            })
        });
        model.train()
    }

    /// The whole model. Every row must have caught up.
    pub fn model(&self) -> M {
        replace_parameters(self.template.clone(), |place| {
            let slot = &self.slots[place];
            slot.tensor(slot.state.weights.clone(), &self.device)
        })
    }

    /// Takes step number `step` with the pieces' gradients, summed in order.
    pub fn step(&mut self, step: u32, pieces: &[Piece], gradients: &[PieceGradients]) {
        self.slots.par_iter_mut().enumerate().for_each(|(place, slot)| {
            let parts = pieces.iter().zip(gradients).filter_map(|(piece, gradients)| {
                let rows = if slot.shared.is_some() { &[0] } else { &piece.rows[..] };
                Some(RowGradient { rows, values: gradients[place].as_ref()? })
            });
            let parts: Vec<_> = parts.collect();
            slot.state.step(&self.adam, step, &parts);
            slot.share(&self.device);
        });
    }

    /// The weights with their moments, and the last step that each row has taken.
    pub fn save(&self) -> (Weights, BTreeMap<String, Vec<u32>>) {
        let mut arrays = Weights::default();
        for Slot { name, dims, state, .. } in &self.slots {
            for (group, values) in GROUPS.iter().zip([&state.weights, &state.first, &state.second])
            {
                let array = Array { shape: dims.to_vec(), values: values.clone() };
                arrays.0.insert(format!("{group}/{name}"), array);
            }
        }
        (
            arrays,
            self.slots.iter().map(|slot| (slot.name.clone(), slot.state.steps.clone())).collect(),
        )
    }

    pub fn restore(
        &mut self,
        arrays: &mut Weights,
        steps: &BTreeMap<String, Vec<u32>>,
    ) -> Result<(), WeightsError> {
        for slot in &mut self.slots {
            let Slot { name, dims, state, .. } = slot;
            for (group, values) in
                GROUPS.iter().zip([&mut state.weights, &mut state.first, &mut state.second])
            {
                *values = arrays.take(&format!("{group}/{name}"), dims)?;
            }
            state
                .steps
                .iter_mut()
                .zip(steps.get(name).into_iter().flatten())
                .for_each(|(a, b)| *a = *b);
            slot.share(&self.device);
        }
        Ok(())
    }
}

/// The prefixes under which a checkpoint has the weights and the two moments.
const GROUPS: [&str; 3] = ["current", "first", "second"];

/// Takes the gradient of each of `model`'s parameters, in the order of [`parameters`].
pub(crate) fn take_gradients(model: &impl Model, gradients: Gradients) -> PieceGradients {
    struct Taker(Gradients, PieceGradients);

    impl ModuleVisitor for Taker {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.1.push(param.val().grad_remove(&mut self.0).map(to_host));
        }
    }

    let mut taker = Taker(gradients, Vec::new());
    model.visit(&mut taker);
    taker.1
}
