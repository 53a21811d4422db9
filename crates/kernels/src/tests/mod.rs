//! Every kernel against its plain definition, at every vector width.

mod adam;
mod dropout;
mod ops;

use std::cell::Cell;

use burn::tensor::{DType, Device, Tensor, TensorData};
use proptest::test_runner::{Config, RngSeed};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::simd::{Simd, WithSimd};

/// The vectors to run kernels with. The emulated ones have NEON's and AVX-512's widths.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Arch {
    Scalar,
    Emulated4,
    Emulated16,
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    Widest,
}

impl Arch {
    pub fn dispatch<K: WithSimd>(self, kernel: K) -> K::Output {
        match self {
            Self::Scalar => pulp::Scalar::new().vectorize(kernel),
            Self::Emulated4 => pulp::Scalar128b.vectorize(kernel),
            Self::Emulated16 => pulp::Scalar512b.vectorize(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => Simd::vectorize(simd, kernel),
            Self::Widest => pulp::Arch::new().dispatch(kernel),
        }
    }
}

thread_local! {
    static ARCH: Cell<Option<Arch>> = const { Cell::new(None) };
}

pub(crate) fn forced_arch() -> Option<Arch> {
    ARCH.get()
}

fn on_each_arch(mut check: impl FnMut(Arch) + Send) {
    let archs = [
        Some(Arch::Scalar),
        Some(Arch::Emulated4),
        Some(Arch::Emulated16),
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::try_new().map(Arch::Avx2),
        Some(Arch::Widest),
    ];
    // In a pool of one thread, kernels that go parallel stay on the thread whose choice is set.
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        for arch in archs.into_iter().flatten() {
            ARCH.set(Some(arch));
            check(arch);
        }
    });
}

fn seeded() -> Config {
    Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

fn random_values(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn values(tensor: Tensor<2>) -> Vec<f32> {
    tensor.into_data().iter::<f32>().collect()
}

fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    let scale = expected.iter().fold(1.0f32, |largest, value| largest.max(value.abs()));
    for (at, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!((a - e).abs() <= tolerance * scale, "{what}, value {at}: {a} against {e}");
    }
}

/// Compares an op's output and gradients in `f32`, where the kernel runs, with those in `f64`,
/// where the plain definition does.
fn assert_matches_definition(shapes: &[[usize; 2]], op: impl Fn(&[Tensor<2>]) -> Tensor<2> + Sync) {
    let device = Device::flex().autodiff();
    let random = |shape: [usize; 2], seed, dtype: DType| {
        let data = TensorData::new(random_values(shape[0] * shape[1], seed), shape);
        Tensor::<2>::from_data(data, (&device, dtype))
    };
    let run = |dtype| {
        let inputs: Vec<_> = shapes
            .iter()
            .zip(1..)
            .map(|(&s, seed)| random(s, seed, dtype).require_grad())
            .collect();
        assert_eq!(crate::flex::has_kernel(&inputs[0]), dtype == DType::F32);
        let output = op(&inputs);
        let grads = (output.clone() * random(output.dims(), 0, dtype)).sum().backward();
        let grads = inputs.iter().map(|input| input.grad(&grads).expect("every input is used"));
        [output].into_iter().chain(grads).map(values).collect::<Vec<_>>()
    };
    let expected = run(DType::F64);
    on_each_arch(|arch| {
        for (n, (actual, expected)) in run(DType::F32).iter().zip(&expected).enumerate() {
            assert_close(actual, expected, 3e-5, &format!("result {n} on {arch:?}"));
        }
    });
}
