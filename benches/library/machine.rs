//! What the machine can do at best.

use std::hint::black_box;
use std::time::Instant;

use pulp::{Arch, Simd, WithSimd};

/// Independent chains of multiply-adds in registers. It returns the number of operations.
struct MultiplyAdds;

impl WithSimd for MultiplyAdds {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        const ROUNDS: usize = 5_000_000;
        let factor = black_box(simd.splat_f32s(0.5));
        let mut sums = black_box([factor; 12]);
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(*sum, factor, factor);
            }
        }
        (2 * ROUNDS * black_box(sums).len() * S::F32_LANES) as f64
    }
}

/// The best of twenty rounds, on all threads at once.
pub fn peak_gflops() -> f64 {
    let round = |_| {
        let started = Instant::now();
        let operations: f64 = rayon::broadcast(|_| Arch::new().dispatch(MultiplyAdds)).iter().sum();
        operations / started.elapsed().as_secs_f64() / 1e9
    };
    (0..20).map(round).fold(0.0, f64::max)
}

/// Reads `values` once, with the widest loads.
pub fn read(values: &[f32]) -> f32 {
    struct Read<'a>(&'a [f32]);

    impl WithSimd for Read<'_> {
        type Output = f32;

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> f32 {
            let mut sums = [simd.splat_f32s(0.0); 4];
            for vectors in S::as_simd_f32s(self.0).0.as_chunks::<4>().0 {
                for (sum, vector) in sums.iter_mut().zip(vectors) {
                    *sum = simd.add_f32s(*sum, *vector);
                }
            }
            let [a, b, c, d] = sums;
            simd.reduce_sum_f32s(simd.add_f32s(simd.add_f32s(a, b), simd.add_f32s(c, d)))
        }
    }

    Arch::new().dispatch(Read(values))
}
