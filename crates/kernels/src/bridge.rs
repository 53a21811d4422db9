//! Runs a tuned kernel on a backend's own tensors, and records it for Burn's autodiff.

use std::fmt;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, NodeGuard, Ops, OpsKind};
use burn::backend::tensor::FloatTensor;
use burn::backend::{
    Autodiff, Backend, BackendTensor, DispatchAutodiffContext, DispatchTensor, DispatchTensorKind,
};
use burn::tensor::Tensor;

/// A backend that has tuned kernels.
pub(crate) trait Tuned: Backend {
    /// A tensor as the kernels take it.
    type Matrix;

    fn to_matrix(tensor: FloatTensor<Self>) -> Self::Matrix;
    fn to_tensor(matrix: Self::Matrix) -> FloatTensor<Self>;
    fn of_kind(kind: DispatchTensorKind) -> Option<BackendTensor<Self>>;
    fn to_kind(tensor: BackendTensor<Self>) -> DispatchTensorKind;
}

/// Calls `forward`, which returns the output and the function from its gradient to the inputs'.
pub(crate) fn run<B: Tuned, R>(
    inputs: Vec<Tensor<2>>,
    forward: impl FnOnce(&[B::Matrix]) -> (B::Matrix, R),
) -> Tensor<2>
where
    R: FnOnce(B::Matrix) -> Vec<B::Matrix> + Send + 'static,
{
    let tracking = inputs.iter().any(Tensor::is_autodiff);
    let mut context = DispatchAutodiffContext::Disabled;
    let mut nodes = Vec::new();
    let mut matrices = Vec::with_capacity(inputs.len());
    for input in inputs {
        let input = if tracking { input.autodiff() } else { input }.into_dispatch();
        context = context.merge(input.autodiff);
        matrices.push(unwrap::<B>(input.kind, &mut nodes));
    }

    let (output, reverse) = forward(&matrices);
    if !tracking {
        return untracked::<B>(output);
    }
    // Burn fixes the number of a node's parents at compile time.
    let record = match nodes.len() {
        1 => record::<B, 1>,
        2 => record::<B, 2>,
        3 => record::<B, 3>,
        4 => record::<B, 4>,
        5 => record::<B, 5>,
        6 => record::<B, 6>,
        _ => record::<B, 7>,
    };
    let tracked = record(nodes, Step(Box::new(reverse)), B::to_tensor(output));
    let kind = DispatchTensorKind::Autodiff(Box::new(B::to_kind(BackendTensor::Autodiff(tracked))));
    Tensor::from_dispatch(DispatchTensor { kind, autodiff: context })
}

/// A matrix as a tensor outside any autodiff graph.
pub(crate) fn untracked<B: Tuned>(matrix: B::Matrix) -> Tensor<2> {
    let kind = B::to_kind(BackendTensor::Float(B::to_tensor(matrix)));
    Tensor::from_dispatch(DispatchTensor { kind, autodiff: DispatchAutodiffContext::Disabled })
}

/// The matrix inside Burn's wrappers. Its place in the autodiff graph, if any, goes to `nodes`.
pub(crate) fn unwrap<B: Tuned>(kind: DispatchTensorKind, nodes: &mut Vec<NodeGuard>) -> B::Matrix {
    if let DispatchTensorKind::Autodiff(inner) = kind {
        return unwrap::<B>(*inner, nodes);
    }
    B::to_matrix(match B::of_kind(kind) {
        Some(BackendTensor::Float(tensor)) => tensor,
        Some(BackendTensor::Autodiff(tracked)) => {
            let (tensor, node) = tracked.into_parts();
            nodes.push(node);
            tensor
        }
        _ => unreachable!("a kernel is chosen only for float tensors of its backend"),
    })
}

fn record<B: Tuned, const N: usize>(
    nodes: Vec<NodeGuard>,
    step: Step<B>,
    output: FloatTensor<B>,
) -> FloatTensor<Autodiff<B>> {
    let nodes: [NodeGuard; N] = nodes.try_into().expect("no op has more than seven inputs");
    // A compute-bound node is never recomputed, so this suits either checkpointing strategy.
    match step.prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(node) => node.finish((), output),
        OpsKind::UnTracked(node) => node.finish(output),
    }
}

type Reverse<M> = Box<dyn FnOnce(M) -> Vec<M> + Send>;

/// An op's backward kernel, with what its forward kernel saved.
struct Step<B: Tuned>(Reverse<B::Matrix>);

impl<B: Tuned> fmt::Debug for Step<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("fused kernel")
    }
}

impl<B: Tuned, const N: usize> Backward<B, N> for Step<B> {
    type State = ();

    fn backward(self, ops: Ops<(), N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let grad = B::to_matrix(grads.consume::<B>(&ops.node));
        for (parent, grad) in ops.parents.into_iter().zip((self.0)(grad)) {
            if let Some(parent) = parent {
                grads.register::<B>(parent.id, B::to_tensor(grad));
            }
        }
    }
}
