//! Runs tuned kernels on Burn's CPU backend.

use burn::backend::flex::{FlexTensor, Layout};
use burn::backend::{BackendTensor, DispatchTensorKind, Flex};
use burn::tensor::{DType, Shape, Tensor};

use crate::bridge::{self, Tuned};
use crate::matrix::Matrix;
use crate::op::Op;
use crate::simd::{Simd, WithSimd, dispatch};
use crate::tape;

pub(crate) fn run<O: Op>(op: O, inputs: Vec<Tensor<2>>) -> Tensor<2> {
    let forward = |matrices: &[Matrix]| {
        let (output, saved) = dispatch(Forward(&op, matrices));
        (output, move |grad| dispatch(Reverse(&op, &saved, grad)))
    };
    if !tape::is_recording::<Matrix>() {
        return bridge::run::<Flex, _>(inputs, forward);
    }
    let inputs: Vec<Matrix> = inputs.into_iter().map(matrix_of).collect();
    let (output, reverse) = forward(&inputs);
    tape::record(&inputs, &output, Box::new(move |grad, _| reverse(grad)));
    bridge::untracked::<Flex>(output)
}

pub(crate) fn matrix_of(tensor: Tensor<2>) -> Matrix {
    bridge::unwrap::<Flex>(tensor.into_dispatch().kind, &mut Vec::new())
}

impl Tuned for Flex {
    type Matrix = Matrix;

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

    fn of_kind(kind: DispatchTensorKind) -> Option<BackendTensor<Self>> {
        if let DispatchTensorKind::Flex(tensor) = kind { Some(tensor) } else { None }
    }

    fn to_kind(tensor: BackendTensor<Self>) -> DispatchTensorKind {
        DispatchTensorKind::Flex(tensor)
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
