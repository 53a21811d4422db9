//! Gradients of a computation that is made of this crate's ops alone, on the CPU.
//!
//! Burn's autodiff takes one lock, which the whole process shares, for every parameter and op. With
//! short sequences that is a fifth of a step's work, and threads would queue for it. A tape belongs
//! to its thread. It runs the same backward kernels, and knows a tensor by its memory.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use burn::tensor::{Bytes, Tensor};
use foldhash::HashMap;

use crate::DeviceError;
use crate::dropout::sum;
use crate::host::{HostValues, to_matrix};
use crate::matrix::Matrix;

thread_local! {
    static TAPE: RefCell<Option<Tape>> = const { RefCell::new(None) };
}

type Reverse = Box<dyn FnOnce(Matrix) -> Vec<Matrix>>;

#[derive(Default)]
struct Tape {
    nodes: Vec<Node>,
    by_address: HashMap<*const Bytes, usize>,
}

struct Node {
    /// Keeps the address from being used again, but not the values from being freed.
    _address: Weak<Bytes>,
    dims: [usize; 2],
    /// An op's inputs, and the function from its gradient to theirs.
    op: Option<(Vec<usize>, Reverse)>,
}

impl Tape {
    fn push(&mut self, value: &Matrix, op: Option<(Vec<usize>, Reverse)>) {
        self.by_address.insert(Arc::as_ptr(&value.bytes), self.nodes.len());
        self.nodes.push(Node { _address: Arc::downgrade(&value.bytes), dims: value.dims(), op });
    }

    /// A reshaped tensor is still known. Any other op of Burn's would lose its gradient.
    fn find(&self, value: &Matrix) -> usize {
        let known = self.by_address.get(&Arc::as_ptr(&value.bytes)).copied();
        let is_whole = |&node: &usize| {
            self.nodes[node].dims.iter().product::<usize>() == value.rows * value.cols
        };
        known
            .filter(is_whole)
            .expect("on a tape, every input is a leaf, a constant or a fused op's output")
    }
}

/// Ends the recording, also when the computation panics. It holds the tape from before: a thread
/// that waits inside rayon may take up another piece.
struct Recording(Option<Tape>);

impl Drop for Recording {
    fn drop(&mut self) {
        TAPE.set(self.0.take());
    }
}

/// The number that `compute` returns as a `[1, 1]` tensor, and its gradient in each of `leaves` that
/// it depends on. The tensors are `f32`, on the CPU, and outside Burn's autodiff.
///
/// # Panics
/// If an input of a fused op is neither a leaf, a [`constant`] nor the output of a fused op.
pub fn on_tape(
    leaves: &[Tensor<2>],
    compute: impl FnOnce() -> Tensor<2>,
) -> Result<(f32, Vec<Option<HostValues>>), DeviceError> {
    let mut tape = Tape::default();
    for leaf in leaves {
        tape.push(&to_matrix(leaf.clone())?, None);
    }
    let _recording = Recording(TAPE.replace(Some(tape)));
    let result = to_matrix(compute())?;
    let mut tape = TAPE.take().unwrap_or_default();

    let mut grads: Vec<Option<Matrix>> = vec![None; tape.nodes.len()];
    grads[tape.find(&result)] = Some(Matrix::from_vec(vec![1.0], result.dims()));
    for node in (leaves.len()..tape.nodes.len()).rev() {
        let (Some(grad), Some((inputs, reverse))) =
            (grads[node].take(), tape.nodes[node].op.take())
        else {
            continue;
        };
        for (input, grad) in inputs.into_iter().zip(reverse(grad)) {
            let [rows, cols] = tape.nodes[input].dims;
            let grad = Matrix { rows, cols, ..grad };
            grads[input] = Some(match grads[input].take() {
                Some(known) => sum(known, grad),
                None => grad,
            });
        }
    }
    let of_leaves = grads.into_iter().take(leaves.len()).map(|grad| grad.map(HostValues));
    Ok((result.values()[0], of_leaves.collect()))
}

/// Tells this thread's tape, if it has one, that `tensor` was made from nothing on it.
pub fn constant(tensor: Tensor<2>) -> Tensor<2> {
    TAPE.with_borrow_mut(|tape| {
        if let Some(tape) = tape
            && let Ok(value) = to_matrix(tensor.clone())
            && !tape.by_address.contains_key(&Arc::as_ptr(&value.bytes))
        {
            tape.push(&value, None);
        }
    });
    tensor
}

/// Whether ops on `tensor` are being recorded for a backward pass, by Burn or on a tape.
pub fn is_tracked(tensor: &Tensor<2>) -> bool {
    tensor.is_autodiff() || is_recording()
}

pub(crate) fn is_recording() -> bool {
    TAPE.with_borrow(Option::is_some)
}

pub(crate) fn record(inputs: &[Matrix], output: &Matrix, reverse: Reverse) {
    TAPE.with_borrow_mut(|tape| {
        if let Some(tape) = tape {
            let inputs = inputs.iter().map(|input| tape.find(input)).collect();
            tape.push(output, Some((inputs, reverse)));
        }
    });
}
