//! Runs tuned kernels on Burn's CPU backend, and records them for its autodiff.

use std::fmt;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, NodeGuard, Ops, OpsKind};
use burn::backend::flex::{FlexTensor, Layout};
use burn::backend::tensor::FloatTensor;
use burn::backend::{
    Autodiff, BackendTensor, DispatchAutodiffContext, DispatchTensor, DispatchTensorKind, Flex,
};
use burn::tensor::{DType, Device, Shape, Tensor};

use crate::matrix::Matrix;
use crate::op::Op;
use crate::simd::{Simd, WithSimd, dispatch};

/// Whether the tuned kernels can read this tensor.
pub(crate) fn has_kernel(tensor: &Tensor<2>) -> bool {
    tensor.dtype() == DType::F32
        && !tensor.dims().contains(&0)
        && tensor.device().without_autodiff() == Device::flex()
}

pub(crate) fn run<O: Op>(op: O, inputs: Vec<Tensor<2>>) -> Tensor<2> {
    let tracking = inputs.iter().any(Tensor::is_autodiff);
    let mut context = DispatchAutodiffContext::Disabled;
    let mut nodes = Vec::new();
    let mut matrices = Vec::with_capacity(inputs.len());
    for input in inputs {
        let input = if tracking { input.autodiff() } else { input }.into_dispatch();
        context = context.merge(input.autodiff);
        matrices.push(to_matrix(unwrap(input.kind, &mut nodes)));
    }

    let (output, saved) = dispatch(Forward(&op, &matrices));
    if !tracking {
        return Tensor::from_primitive::<Flex>(to_tensor(output));
    }
    let step = Step(Box::new(move |grad| dispatch(Reverse(&op, &saved, grad))));
    // Burn fixes the number of a node's parents at compile time.
    let record = match nodes.len() {
        1 => record::<1>,
        2 => record::<2>,
        3 => record::<3>,
        4 => record::<4>,
        5 => record::<5>,
        _ => record::<6>,
    };
    let tracked = BackendTensor::Autodiff(record(nodes, step, to_tensor(output)));
    let kind = DispatchTensorKind::Autodiff(Box::new(DispatchTensorKind::Flex(tracked)));
    Tensor::from_dispatch(DispatchTensor { kind, autodiff: context })
}

/// The tensor inside Burn's wrappers. Its place in the autodiff graph, if any, goes to `nodes`.
fn unwrap(kind: DispatchTensorKind, nodes: &mut Vec<NodeGuard>) -> FlexTensor {
    match kind {
        DispatchTensorKind::Autodiff(inner) => unwrap(*inner, nodes),
        DispatchTensorKind::Flex(BackendTensor::Float(tensor)) => tensor,
        DispatchTensorKind::Flex(BackendTensor::Autodiff(tracked)) => {
            let (tensor, node) = tracked.into_parts();
            nodes.push(node);
            tensor
        }
        _ => unreachable!("`has_kernel` admits only float tensors on the CPU"),
    }
}

fn to_matrix(tensor: FlexTensor) -> Matrix {
    let tensor = if tensor.is_contiguous() { tensor } else { tensor.to_contiguous() };
    let layout = tensor.layout();
    let [rows, cols] = layout.shape().dims();
    Matrix { bytes: tensor.data_arc(), start: layout.start_offset(), rows, cols }
}

fn to_tensor(matrix: Matrix) -> FlexTensor {
    let shape = Shape::new(matrix.dims());
    let layout = Layout::new(shape, vec![matrix.cols as isize, 1], matrix.start);
    FlexTensor::from_arc(matrix.bytes, layout, DType::F32)
}

fn record<const N: usize>(
    nodes: Vec<NodeGuard>,
    step: Step,
    output: FlexTensor,
) -> FloatTensor<Autodiff<Flex>> {
    let nodes: [NodeGuard; N] = nodes.try_into().expect("no op has more than six inputs");
    // A compute-bound node is never recomputed, so this suits either checkpointing strategy.
    match step.prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(node) => node.finish((), output),
        OpsKind::UnTracked(node) => node.finish(output),
    }
}

/// An op's backward kernel, with what its forward kernel saved.
struct Step(Box<dyn FnOnce(Matrix) -> Vec<Matrix> + Send>);

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("fused kernel")
    }
}

impl<const N: usize> Backward<Flex, N> for Step {
    type State = ();

    fn backward(self, ops: Ops<(), N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let grad = to_matrix(grads.consume::<Flex>(&ops.node));
        for (parent, grad) in ops.parents.into_iter().zip((self.0)(grad)) {
            if let Some(parent) = parent {
                grads.register::<Flex>(parent.id, to_tensor(grad));
            }
        }
    }
}

struct Forward<'a, O>(&'a O, &'a [Matrix]);

impl<O: Op> WithSimd for Forward<'_, O> {
    type Output = (Matrix, O::Saved);

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        self.0.forward(simd, self.1)
    }
}

struct Reverse<'a, O: Op>(&'a O, &'a O::Saved, Matrix);

impl<O: Op> WithSimd for Reverse<'_, O> {
    type Output = Vec<Matrix>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        self.0.backward(simd, self.1, self.2)
    }
}
