//! The tuned kernels of wgpu and CUDA, in CubeCL.
//!
//! These models are bound by launches, so an op is one launch forward and one or two backward.
//! Sizes are arguments, so a kernel is compiled once, whatever the batch. No kernel uses atomics,
//! subgroups or 64-bit numbers, which some adapters lack. For FXC's sake, a barrier never stands
//! under a condition that depends on a buffer's content.

mod adam;
mod attention;
mod bias;
mod dropout;
mod gate;
mod gradient;
mod length;
mod linear;
mod loss;
mod matrix;
mod multiply;
mod norm;
mod rank;
mod rows;
mod search;
mod segments;
mod silu;
mod softmax;
mod sums;
mod tape;
mod uncovered;
mod window;

use std::any::{Any, TypeId};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use burn::backend::tensor::FloatTensor;
use burn::backend::{BackendTensor, Cube, DispatchDevice, DispatchTensorKind};
use burn::tensor::{DType, Device, Tensor};
use burn_cubecl::CubeDevice;
use burn_cubecl::tensor::CubeTensor;
use cubecl::logging::{LaunchObservation, LaunchObserver};

pub(crate) use self::adam::resident_adam;
use self::gradient::{Gradient, completed};
use self::matrix::Matrix;
pub(crate) use self::rank::ranked_table;
pub(crate) use self::segments::{RunsOnGpu, SegmentsOnGpu};
pub(crate) use self::tape::run_plain;
pub(crate) use self::window::Windows;
use crate::bridge::{self, Tuned};
use crate::tape::{Taped, is_recording, record};

type Known<'a> = crate::tape::Known<'a, Matrix>;

/// An op's GPU kernel.
pub(crate) trait Kernel: Send + 'static {
    /// What the forward launch leaves for the backward ones.
    type Kept: Send + 'static;

    /// Whether the kernel covers this form of the op. If not, its definition runs.
    fn is_covered(&self) -> bool {
        true
    }

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Self::Kept);

    /// The gradient of each input, in order.
    fn launch_backward(&self, kept: Self::Kept, grad: Matrix, known: Known) -> Vec<Gradient>;
}

/// `device`, if the kernels run on it.
///
/// A program that turns on Burn's `fusion` feature has lazy tensors, which kernels cannot read.
/// There the definitions run, and Burn fuses them.
fn tuned_device(device: &Device) -> Option<CubeDevice> {
    let is_eager = TypeId::of::<FloatTensor<Cube>>() == TypeId::of::<CubeTensor>();
    let is_on = is_eager && !crate::traffic::uses_plain_definitions();
    match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Cube(device) if is_on => Some(device.clone()),
        _ => None,
    }
}

/// Whether the kernels can read this tensor.
pub(crate) fn has_kernel(tensor: &Tensor<2>) -> bool {
    tensor.dtype() == DType::F32
        && !tensor.dims().contains(&0)
        && tuned_device(&tensor.device()).is_some()
}

pub(crate) fn run<K: Kernel>(op: K, inputs: Vec<Tensor<2>>) -> Tensor<2> {
    if !is_recording::<Matrix>() {
        return bridge::run::<Cube, _>(inputs, |matrices| {
            let (output, kept) = op.launch(matrices);
            (output, move |grad| completed(op.launch_backward(kept, grad, &mut [])))
        });
    }
    let inputs: Vec<_> = inputs.into_iter().map(Matrix::of).collect();
    let (output, kept) = op.launch(&inputs);
    record(&inputs, &output, Box::new(move |grad, known| op.launch_backward(kept, grad, known)));
    output.into_tensor()
}

/// Takes what is known of the gradient of input `place`, which is `like` in shape. With nothing
/// known, the matrix has no rows.
fn take_known(known: Known, place: usize, like: &Matrix) -> Matrix {
    let known = known.get_mut(place).and_then(Option::take);
    known.map_or_else(|| like.without_rows(), |known| Taped::shaped(known, like.dims))
}

/// Converts between two names of one type. Only without fusion are they the same.
fn same<A: 'static, B: 'static>(value: A) -> B {
    let slot: &mut dyn Any = &mut Some(value);
    slot.downcast_mut().and_then(Option::take).expect("`tuned_device` has compared the types")
}

impl Tuned for Cube {
    type Matrix = Matrix;

    fn to_matrix(tensor: FloatTensor<Self>) -> Matrix {
        Matrix::from(same::<_, CubeTensor>(tensor))
    }

    fn to_tensor(matrix: Matrix) -> FloatTensor<Self> {
        same(CubeTensor::from(matrix))
    }

    fn of_kind(kind: DispatchTensorKind) -> Option<BackendTensor<Self>> {
        if let DispatchTensorKind::Cube(tensor) = kind { Some(tensor) } else { None }
    }

    fn to_kind(tensor: BackendTensor<Self>) -> DispatchTensorKind {
        DispatchTensorKind::Cube(tensor)
    }
}

impl Matrix {
    fn of(tensor: Tensor<2>) -> Self {
        bridge::unwrap::<Cube>(tensor.into_dispatch().kind, &mut Vec::new())
    }

    fn into_tensor(self) -> Tensor<2> {
        bridge::untracked::<Cube>(self)
    }
}

/// The launches since the first call.
pub(crate) fn launches() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    static COUNTING: LazyLock<LaunchObservation> =
        LazyLock::new(|| LaunchObservation::new(Arc::new(Counter)));

    struct Counter;

    impl LaunchObserver for Counter {
        fn launched(&self, _: &'static str) {
            COUNT.fetch_add(1, Ordering::Relaxed);
        }
    }

    LazyLock::force(&COUNTING);
    COUNT.load(Ordering::Relaxed)
}
