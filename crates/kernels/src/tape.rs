//! Gradients of a computation that is made of this crate's ops alone.
//!
//! Burn's autodiff costs locks and allocations for every parameter and op. With short sequences
//! that is a fifth of a step's work on the CPU, and on a GPU each sum of two gradients is a launch.
//! A tape belongs to its thread. It runs the same backward kernels, and knows a tensor by its memory.

use std::any::Any;
use std::cell::RefCell;
use std::hash::Hash;

use burn::tensor::Tensor;
use foldhash::HashMap;

thread_local! {
    static TAPE: RefCell<Option<Box<dyn AnyTape>>> = const { RefCell::new(None) };
}

/// A matrix that tuned kernels read and write.
pub(crate) trait Taped: Sized + 'static {
    /// Tells its memory from all other.
    type Address: Hash + Eq;
    /// Keeps the address from being used again, or written to.
    type Guard;
    type Gradient: From<Self>;

    /// `None` if the tensor's own memory cannot be read.
    fn of_tensor(tensor: Tensor<2>) -> Option<Self>;
    fn address(&self) -> Self::Address;
    fn guard(&self) -> Self::Guard;
    fn dims(&self) -> [usize; 2];
    /// The gradient as a matrix of this shape.
    fn shaped(gradient: Self::Gradient, dims: [usize; 2]) -> Self;
    /// Both have as many values as `dims` has.
    fn sum(a: Self::Gradient, b: Self::Gradient, dims: [usize; 2]) -> Self;
}

/// What is known so far of the gradient of each of an op's inputs. A backward kernel may take one,
/// and must then add it to its own.
pub(crate) type Known<'a, M> = &'a mut [Option<<M as Taped>::Gradient>];

/// From the gradient of an op's output to those of its inputs.
pub(crate) type Reverse<M> = Box<dyn FnOnce(M, Known<M>) -> Vec<<M as Taped>::Gradient>>;

struct Tape<M: Taped> {
    nodes: Vec<Node<M>>,
    by_address: HashMap<M::Address, usize>,
    guards: Vec<M::Guard>,
}

struct Node<M: Taped> {
    dims: [usize; 2],
    /// An op's inputs, and the way back to them.
    op: Option<(Vec<usize>, Reverse<M>)>,
}

trait AnyTape: Any {
    fn add_constant(&mut self, tensor: Tensor<2>);
}

impl<M: Taped> AnyTape for Tape<M> {
    fn add_constant(&mut self, tensor: Tensor<2>) {
        let value = M::of_tensor(tensor);
        if let Some(value) = value.filter(|value| !self.by_address.contains_key(&value.address())) {
            self.push(&value, None);
        }
    }
}

impl<M: Taped> Tape<M> {
    fn push(&mut self, value: &M, op: Option<(Vec<usize>, Reverse<M>)>) {
        self.by_address.insert(value.address(), self.nodes.len());
        self.guards.push(value.guard());
        self.nodes.push(Node { dims: value.dims(), op });
    }

    /// A reshaped tensor is still known. Any other op of Burn's would lose its gradient.
    fn find(&self, value: &M) -> usize {
        let count = |[rows, cols]: [usize; 2]| rows * cols;
        let known = self.by_address.get(&value.address()).copied();
        known
            .filter(|&node| count(self.nodes[node].dims) == count(value.dims()))
            .expect("on a tape, every input is a leaf, a constant or a fused op's output")
    }

    /// The gradients of the first `leaves` nodes, given that of `result`.
    fn unwind(mut self, result: usize, grad: M, leaves: usize) -> Vec<Option<M::Gradient>> {
        self.guards.clear();
        let mut grads: Vec<_> = self.nodes.iter().map(|_| None).collect();
        grads[result] = Some(grad.into());
        for node in (leaves..self.nodes.len()).rev() {
            let (Some(grad), Some((inputs, reverse))) =
                (grads[node].take(), self.nodes[node].op.take())
            else {
                continue;
            };
            let mut known: Vec<_> = inputs.iter().map(|&input| grads[input].take()).collect();
            let found = reverse(M::shaped(grad, self.nodes[node].dims), &mut known);
            for ((input, known), found) in inputs.into_iter().zip(known).zip(found) {
                let terms = [known, grads[input].take(), Some(found)].into_iter().flatten();
                grads[input] = terms.reduce(|a, b| M::sum(a, b, self.nodes[input].dims).into());
            }
        }
        grads.truncate(leaves);
        grads
    }
}

/// Ends the recording, also when the computation panics. It holds the tape from before: a thread
/// that waits inside rayon may take up another piece.
struct Recording(Option<Box<dyn AnyTape>>);

impl Drop for Recording {
    fn drop(&mut self) {
        TAPE.set(self.0.take());
    }
}

/// The number that `compute` returns, and its gradient in each of `leaves` that it depends on.
/// `one` is a `[1, 1]` matrix of that value.
pub(crate) fn differentiate<M: Taped>(
    leaves: &[M],
    one: M,
    compute: impl FnOnce() -> Tensor<2>,
) -> (M, Vec<Option<M::Gradient>>) {
    let mut tape = Tape { nodes: Vec::new(), by_address: HashMap::default(), guards: Vec::new() };
    leaves.iter().for_each(|leaf| tape.push(leaf, None));
    let _recording = Recording(TAPE.replace(Some(Box::new(tape))));
    let result = M::of_tensor(compute()).expect("the result is on the leaves' device");
    let tape = TAPE.take().and_then(|tape| (tape as Box<dyn Any>).downcast::<Tape<M>>().ok());
    let tape = tape.expect("a recording inside this one has put the tape back");
    let last = tape.find(&result);
    (result, tape.unwind(last, one, leaves.len()))
}

/// Tells this thread's tape, if it has one, that `tensor` was made from nothing on it.
pub fn constant(tensor: Tensor<2>) -> Tensor<2> {
    TAPE.with_borrow_mut(|tape| tape.iter_mut().for_each(|tape| tape.add_constant(tensor.clone())));
    tensor
}

/// Whether ops on `tensor` are being recorded for a backward pass, by Burn or on a tape.
pub fn is_tracked(tensor: &Tensor<2>) -> bool {
    tensor.is_autodiff() || TAPE.with_borrow(Option::is_some)
}

fn with_tape<M: Taped, T>(work: impl FnOnce(&mut Tape<M>) -> T) -> Option<T> {
    TAPE.with_borrow_mut(|tape| (tape.as_deref_mut()? as &mut dyn Any).downcast_mut().map(work))
}

pub(crate) fn is_recording<M: Taped>() -> bool {
    with_tape(|_: &mut Tape<M>| ()).is_some()
}

pub(crate) fn record<M: Taped>(inputs: &[M], output: &M, reverse: Reverse<M>) {
    with_tape(|tape| {
        let inputs = inputs.iter().map(|input| tape.find(input)).collect();
        tape.push(output, Some((inputs, reverse)));
    });
}
