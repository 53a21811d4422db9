//! Steps that never leave one GPU.
//!
//! The weights and moments stay there, and losses are collected later, several at a time. So the
//! host does not wait inside a step, and prepares the next while the device works.

use burn::tensor::{Device, Tensor};
use seqrec_kernels::{DeviceError, ResidentAdam, all_to_host, lookup, resident_adam};
use seqrec_models::Model;

use crate::Loss;
use crate::clip::clip_on_device;
use crate::optimizer::Optimizer;
use crate::piece::Piece;

/// How far the host runs ahead. That is also how late a divergence or a failure is noticed.
const MOST_UNREAD: usize = 16;

pub(crate) struct Resident {
    adam: Box<dyn ResidentAdam>,
    /// The losses of the latest steps.
    unread: Vec<Tensor<2>>,
    /// The step that the optimizer's own copy stands at.
    copied_at: u32,
}

impl Resident {
    /// Moves the state to `device`, if that is a GPU with tuned kernels.
    pub fn new<M: Model>(
        optimizer: &mut Optimizer<M>,
        device: &Device,
        steps: u32,
    ) -> Option<Self> {
        optimizer.catch_up(steps, None);
        let adam = resident_adam(device, &optimizer.to_reside())?;
        Some(Self { adam, unread: Vec::new(), copied_at: steps })
    }

    /// Queues step number `step`.
    pub fn step<M: Model>(
        &mut self,
        optimizer: &Optimizer<M>,
        loss: Loss,
        piece: &Piece,
        step: u32,
    ) {
        let parameters = optimizer.tables().enumerate().map(|(place, table)| {
            let weights = self.adam.weights(place);
            if table.is_some() { lookup(weights, piece.rows(table).to_vec(), 1.0) } else { weights }
        });
        let parameters: Vec<_> = parameters.collect();
        let model = optimizer.model_with(&parameters);
        let (loss, mut gradients) = if optimizer.suits_a_tape {
            self.adam.on_tape(&parameters, &|| loss.of_piece(&model, piece))
        } else {
            loss.with_gradients(model, piece)
        };
        optimizer.clip_norm.into_iter().for_each(|norm| clip_on_device(&mut gradients, norm));
        let rows: Vec<_> = optimizer.tables().map(|table| piece.rows(table)).collect();
        self.adam.step(&optimizer.adam, step, &rows, gradients);
        self.unread.push(loss);
    }

    /// The number of steps whose loss is not yet known.
    pub fn unread(&self) -> usize {
        self.unread.len()
    }

    /// Whether it is time for [`Self::read_losses`].
    pub fn is_far_ahead(&self) -> bool {
        self.unread.len() >= MOST_UNREAD
    }

    /// Waits for the unread losses. After a failure they stay unread, so that asking again fails.
    pub fn read_losses(&mut self) -> Result<Vec<f64>, DeviceError> {
        let losses = all_to_host(self.unread.clone())?;
        self.unread.clear();
        Ok(losses.iter().map(|loss| f64::from(loss[0])).collect())
    }

    /// Brings the optimizer's own copy up to date.
    pub fn copy_back<M: Model>(
        &mut self,
        optimizer: &mut Optimizer<M>,
        steps: u32,
    ) -> Result<(), DeviceError> {
        if self.copied_at != steps {
            let mut states = optimizer.states();
            self.adam.read(&mut states)?;
            states.iter_mut().for_each(|state| state.steps.fill(steps));
            self.copied_at = steps;
        }
        Ok(())
    }
}
