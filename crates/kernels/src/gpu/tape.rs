//! The tape on a GPU.

use burn::tensor::Tensor;
use cubecl::server::Handle;

use super::dropout::add_dropped;
use super::gradient::{Gradient, completed};
use super::matrix::{Address, Matrix};
use crate::Dropout;
use crate::op::Op;
use crate::resident::LossAndGradients;
use crate::tape::{self, Taped};

impl Taped for Matrix {
    type Address = Address;
    type Guard = Handle;
    type Gradient = Gradient;

    fn of_tensor(tensor: Tensor<2>) -> Option<Self> {
        super::has_kernel(&tensor).then(|| Self::of(tensor))
    }

    fn address(&self) -> Address {
        Self::address(self)
    }

    fn guard(&self) -> Handle {
        self.buffer.0.clone()
    }

    fn dims(&self) -> [usize; 2] {
        self.dims
    }

    fn shaped(gradient: Gradient, dims: [usize; 2]) -> Self {
        completed(vec![gradient]).remove(0).reshaped(dims)
    }

    fn sum(a: Gradient, b: Gradient, dims: [usize; 2]) -> Self {
        add_dropped(&Self::shaped(a, dims), &Self::shaped(b, dims), Dropout::NONE)
    }
}

/// As [`crate::on_tape`], for `f32` leaves that a GPU's kernels can read. Nothing is waited for.
pub(super) fn on_tape(
    leaves: &[Tensor<2>],
    one: Matrix,
    compute: impl FnOnce() -> Tensor<2>,
) -> LossAndGradients {
    let leaves: Vec<_> = leaves.iter().cloned().map(Matrix::of).collect();
    let (result, gradients) = tape::differentiate(&leaves, one, compute);
    let present: Vec<bool> = gradients.iter().map(Option::is_some).collect();
    let mut whole = completed(gradients.into_iter().flatten().collect()).into_iter();
    let gradients = leaves.iter().zip(present).map(|(leaf, is_present)| {
        Some(is_present.then(|| whole.next())??.reshaped(leaf.dims).into_tensor())
    });
    (result.into_tensor(), gradients.collect())
}

/// Runs the definition of an op that has no kernel. On a tape, Burn finds its gradients.
pub(crate) fn run_plain(op: impl Op, inputs: Vec<Tensor<2>>) -> Tensor<2> {
    if !tape::is_recording::<Matrix>() {
        return op.plain(&inputs);
    }
    let tracked: Vec<_> = inputs.iter().map(|x| x.clone().autodiff().require_grad()).collect();
    let output = op.plain(&tracked);
    // A copy, so that the tape cannot take it for one of the inputs.
    let result = Matrix::of(output.clone().without_autodiff()).copied();
    let reverse = move |grad: Matrix, _: tape::Known<Matrix>| {
        let grads = (output * grad.into_tensor().autodiff()).sum().backward();
        let of_each = tracked.iter().map(|x| x.grad(&grads).expect("an op uses every input"));
        of_each.map(|grad| Matrix::of(grad).into()).collect()
    };
    let inputs: Vec<_> = inputs.into_iter().map(Matrix::of).collect();
    tape::record(&inputs, &result, Box::new(reverse));
    result.into_tensor()
}
