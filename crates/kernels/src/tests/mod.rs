//! Every kernel against its plain definition, at every vector width and on every GPU backend.

mod adam;
mod dropout;
#[cfg(feature = "gpu")]
mod gpu;
mod ops;
mod rank;
mod tape;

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

/// Checks the CPU at each vector width, and then each GPU. The text names which.
fn on_each_device(check: impl Fn(&Device, &str) + Sync) {
    on_each_arch(|arch| check(&Device::flex(), &format!("{arch:?}")));
    #[cfg(feature = "gpu")]
    gpu::on_each_gpu(|device| check(device, &format!("{device:?}")));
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
    crate::to_host(tensor).unwrap()
}

fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    let scale = expected.iter().fold(1.0f32, |largest, value| largest.max(value.abs()));
    for (at, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!((a - e).abs() <= tolerance * scale, "{what}, value {at}: {a} against {e}");
    }
}

/// Compares an op's output and gradients in `f32`, where the kernels run, with those in `f64`,
/// where the plain definition does.
fn assert_matches_definition(shapes: &[[usize; 2]], op: impl Fn(&[Tensor<2>]) -> Tensor<2> + Sync) {
    let run = |device: &Device, dtype: DType| {
        let device = device.clone().autodiff();
        let random = |shape: [usize; 2], seed| {
            let data = TensorData::new(random_values(shape[0] * shape[1], seed), shape);
            Tensor::<2>::from_data(data, (&device, dtype))
        };
        let inputs: Vec<_> = shapes
            .iter()
            .zip(1..)
            .map(|(&shape, seed)| random(shape, seed).require_grad())
            .collect();
        assert_eq!(has_kernel(&inputs[0]), dtype == DType::F32);
        let output = op(&inputs);
        let grads = (output.clone() * random(output.dims(), 0)).sum().backward();
        let grads = inputs.iter().map(|input| input.grad(&grads).expect("every input is used"));
        [output].into_iter().chain(grads).map(values).collect::<Vec<_>>()
    };
    let expected = run(&Device::flex(), DType::F64);
    on_each_device(|device, place| {
        let tolerance = if crate::is_cpu(device) { 3e-5 } else { 1e-4 };
        for (n, (actual, expected)) in run(device, DType::F32).iter().zip(&expected).enumerate() {
            assert_close(actual, expected, tolerance, &format!("result {n} on {place}"));
        }
    });
}

fn has_kernel(tensor: &Tensor<2>) -> bool {
    #[cfg(feature = "gpu")]
    if crate::gpu::has_kernel(tensor) {
        return true;
    }
    crate::op::has_cpu_kernel(tensor)
}
