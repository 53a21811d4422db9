//! The trainer's own copy of the weights, and Adam's steps on it.
//!
//! Burn has no sparse gradients, and copies a shared table before writing to it. So the weights
//! live here, and each piece of a step gets a model of its own whose item and user tables hold only the rows
//! that it touches. A step then costs what the batch costs, not what the catalogue costs.

use std::collections::BTreeMap;

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{DType, Device, Tensor, TensorData};
use rayon::prelude::*;
use seqrec_kernels::{
    Adam, AdamState, DeviceError, HostValues, ResidentParameter, RowGradient, all_to_host, is_cpu,
};
use seqrec_models::{
    Array, Model, Parameter, Weights, WeightsError, parameters, replace_parameters,
};

use crate::TrainSettings;
use crate::clip::squared_length;
use crate::piece::{Keyed, Piece};

pub(crate) struct Optimizer<M> {
    /// The model's structure. Its tables are stand-ins of one row.
    template: M,
    /// Where the model was given, and is given back.
    pub device: Device,
    pub adam: Adam,
    /// The longest gradient, if there is a limit.
    pub clip_norm: Option<f64>,
    /// Whether gradients can come from a tape.
    pub suits_a_tape: bool,
    slots: Vec<Slot>,
}

struct Slot {
    name: String,
    shape: Vec<usize>,
    dims: [usize; 2],
    table: Option<Keyed>,
    state: AdamState,
    /// The weights as a tensor that all pieces on the CPU share. A table has none.
    shared: Option<Tensor<2>>,
}

/// One piece's gradient for each parameter that has one.
pub(crate) type PieceGradients = Vec<Option<HostValues>>;

impl Slot {
    fn tensor(&self, values: Vec<f32>, device: &Device) -> Tensor<2> {
        let shape = [values.len() / self.dims[1], self.dims[1]];
        Tensor::from_data(TensorData::new(values, shape), device)
    }

    fn share(&mut self, device: &Device) {
        if self.table.is_none() && is_cpu(device) {
            self.shared = Some(self.state.rows(&[0], self.dims, device));
        }
    }

    /// The weights that a piece reads.
    fn for_piece(&self, piece: &Piece, device: &Device) -> Tensor<2> {
        match &self.shared {
            Some(shared) if is_cpu(device) => shared.clone(),
            _ if self.table.is_some() => {
                let rows = piece.rows(self.table);
                self.state.rows(rows, [rows.len(), self.dims[1]], device)
            }
            _ => self.state.rows(&[0], self.dims, device),
        }
    }
}

impl<M: Model> Optimizer<M> {
    pub fn new(
        model: &M,
        settings: &TrainSettings,
        steps_per_epoch: usize,
    ) -> Result<Self, DeviceError> {
        let model = model.valid();
        let tables =
            [(Keyed::ByItem, model.item_parameters()), (Keyed::ByUser, model.user_parameters())];
        let penalised = model.penalised_parameters();
        let (parameters, device) = (parameters(&model), model.output_table().device());
        let values = all_to_host(parameters.iter().map(|each| each.value.clone()).collect())?;
        let slots = parameters.into_iter().zip(values).map(|(parameter, values)| {
            let Parameter { name, id, value, shape } = parameter;
            let table = tables.iter().find(|(_, ids)| ids.contains(&id)).map(|(keyed, _)| *keyed);
            let dims = value.dims();
            let l2 = if penalised.contains(&id) { settings.l2 as f32 } else { 0.0 };
            let state = AdamState::new(values, if table.is_some() { dims[0] } else { 1 }, l2);
            // Gains and biases are a single row or column.
            let state = AdamState { decays: !dims.contains(&1), ..state };
            let mut slot = Slot { name, shape, dims, table, state, shared: None };
            slot.share(&device);
            slot
        });
        let slots: Vec<Slot> = slots.collect();
        let template = replace_parameters(model, |place| {
            let slot = &slots[place];
            let rows = if slot.table.is_some() { 1 } else { slot.dims[0] };
            slot.tensor(vec![0.0; rows * slot.dims[1]], &device)
        });
        let suits_a_tape = template.is_fused() && is_all_trained_f32(&template);
        let adam = Adam::scheduled(settings.schedule(steps_per_epoch));
        let clip_norm = Some(settings.clip_norm).filter(|&norm| norm > 0.0);
        Ok(Self { template, device, adam, clip_norm, suits_a_tape, slots })
    }

    /// Brings the rows that `pieces` read, or with `None` every row, up to `steps_taken`.
    pub fn catch_up(&mut self, steps_taken: u32, pieces: Option<&[Piece]>) {
        let Self { slots, adam, .. } = self;
        adam.reach(steps_taken + 1);
        for Slot { state, table, .. } in slots.iter_mut().filter(|slot| slot.table.is_some()) {
            match pieces.map(|all| Vec::from_iter(all.iter().map(|piece| piece.rows(*table)))) {
                Some(rows) => state.catch_up(adam, steps_taken, &rows),
                None => state.catch_up_all(adam, steps_taken),
            }
        }
    }

    /// The model with these parameters, outside any autodiff graph.
    pub fn model_with(&self, parameters: &[Tensor<2>]) -> M {
        replace_parameters(self.template.clone(), |place| parameters[place].clone())
    }

    /// Which table each parameter is, if it is one.
    pub fn tables(&self) -> impl Iterator<Item = Option<Keyed>> {
        self.slots.iter().map(|slot| slot.table)
    }

    /// The parameters for one piece, on `device`.
    pub fn for_piece(&self, piece: &Piece, device: &Device) -> Vec<Tensor<2>> {
        self.slots.iter().map(|slot| slot.for_piece(piece, device)).collect()
    }

    /// The parameters, to be kept on a device. Every row must have caught up.
    pub fn to_reside(&self) -> Vec<ResidentParameter<'_>> {
        let parameters = self.slots.iter().map(|slot| ResidentParameter {
            state: &slot.state,
            dims: slot.dims,
            by_rows: slot.table.is_some(),
        });
        parameters.collect()
    }

    /// Each parameter's state, to be overwritten with that of a device.
    pub fn states(&mut self) -> Vec<&mut AdamState> {
        self.slots.iter_mut().map(|slot| &mut slot.state).collect()
    }

    /// Each parameter's name and weights. Every row must have caught up.
    pub fn named_weights(&self) -> impl Iterator<Item = (&str, &[f32])> {
        self.slots.iter().map(|slot| (&slot.name[..], &slot.state.weights[..]))
    }

    /// The weights of [`Self::model`].
    pub fn weights(&self) -> Weights {
        let arrays = self.slots.iter().map(|Slot { name, shape, state, .. }| {
            (name.clone(), Array { shape: shape.clone(), values: state.weights.clone() })
        });
        Weights(arrays.collect())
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
        let parts = self.slots.iter().enumerate().map(|(place, slot)| {
            let parts = pieces.iter().zip(gradients).filter_map(|(piece, gradients)| {
                let rows = piece.rows(slot.table);
                Some(RowGradient { rows, values: gradients[place].as_deref()? })
            });
            parts.collect()
        });
        let parts: Vec<Vec<RowGradient>> = parts.collect();
        let factor = self.clip_norm.map_or(1.0, |longest| {
            let slots = self.slots.par_iter().zip(&parts);
            let squares = slots.map(|(slot, parts)| squared_length(parts, slot.state.width()));
            // In order, so that threads do not change the rounding.
            (longest / squares.collect::<Vec<_>>().iter().sum::<f64>().sqrt()).min(1.0) as f32
        });
        self.slots.par_iter_mut().zip(parts).for_each(|(slot, parts)| {
            slot.state.step_scaled(&self.adam, step, &parts, factor);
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

/// A tape knows of no frozen parameter, and of no other precision.
fn is_all_trained_f32(model: &impl Module) -> bool {
    struct Checker(bool);

    impl ModuleVisitor for Checker {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.0 &= param.val().is_require_grad() && param.val().dtype() == DType::F32;
        }
    }

    let mut checker = Checker(true);
    model.clone().train().visit(&mut checker);
    checker.0
}

/// The prefixes under which a checkpoint has the weights and the two moments.
const GROUPS: [&str; 3] = ["current", "first", "second"];
