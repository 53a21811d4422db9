//! What a backward kernel leaves. Sums across its cubes are put off, so that one launch does many.

use cubecl::prelude::*;

use super::matrix::{Gpu, LANES, Matrix, launch};
use super::sums::sum_of_slices;

pub(crate) enum Gradient {
    Whole(Matrix),
    /// The sum of the rows of `parts`, from column `first` on.
    InParts {
        parts: Matrix,
        first: usize,
        dims: [usize; 2],
    },
}

impl From<Matrix> for Gradient {
    fn from(matrix: Matrix) -> Self {
        Self::Whole(matrix)
    }
}

impl Gradient {
    /// Each row of `parts` holds two matrices of these shapes, end to end.
    pub(super) fn pair(parts: Matrix, [a, b]: [[usize; 2]; 2]) -> [Self; 2] {
        [(0, a), (a[0] * a[1], b)].map(|(first, dims)| Self::InParts {
            parts: parts.clone(),
            first,
            dims,
        })
    }
}

/// The sum of a column, as a `[1, 1]` matrix.
pub(super) fn total(parts: Matrix) -> Matrix {
    completed(vec![Gradient::InParts { parts, first: 0, dims: [1, 1] }]).remove(0)
}

pub(super) fn whole(matrices: impl IntoIterator<Item = Matrix>) -> Vec<Gradient> {
    matrices.into_iter().map(Gradient::Whole).collect()
}

#[derive(CubeType, CubeLaunch)]
struct Sum {
    parts: Box<[f32]>,
    count: usize,
    pitch: usize,
    first: usize,
    /// Its place among the results.
    start: usize,
    end: usize,
}

#[cube(launch)]
fn sums_kernel(sums: Sequence<Sum>, results: &mut [f32]) {
    let (slice, at) = (UNIT_POS as usize / LANES, CUBE_POS * LANES + UNIT_POS as usize % LANES);
    let mut total = 0.0f32;
    #[unroll]
    for n in 0..sums.len() {
        let sum = sums.index(n);
        if at >= sum.start && at < sum.end {
            for part in range_stepped(slice, sum.count, LANES) {
                total += sum.parts[part * sum.pitch + sum.first + at - sum.start];
            }
        }
    }
    let total = sum_of_slices(total, LANES);
    if slice == 0 && at < results.len() {
        results[at] = total;
    }
}

/// The gradients as matrices, in order.
pub(super) fn completed(gradients: Vec<Gradient>) -> Vec<Matrix> {
    let open = gradients.iter().filter_map(|gradient| match gradient {
        Gradient::Whole(_) => None,
        Gradient::InParts { parts, first, dims } => Some((parts, *first, *dims)),
    });
    let (open, mut sums): (Vec<_>, _) = (open.collect(), Vec::new());
    if let Some((Matrix { gpu, .. }, ..)) = open.first() {
        // Each size is a kernel to compile. Under Burn's autodiff there is one op's pair at a time.
        let size = if open.len() <= 2 { 2 } else { gpu.buffers_at_once() };
        open.chunks(size).for_each(|open| sums.extend(launch_sums(gpu, open, size)));
    }
    let mut sums = sums.into_iter();
    let all = gradients.into_iter().filter_map(|gradient| match gradient {
        Gradient::Whole(matrix) => Some(matrix),
        Gradient::InParts { .. } => sums.next(),
    });
    all.collect()
}

fn launch_sums(gpu: &Gpu, open: &[(&Matrix, usize, [usize; 2])], size: usize) -> Vec<Matrix> {
    let (mut places, mut length) = (Vec::new(), 0);
    for (.., [rows, cols]) in open {
        places.push(length..length + rows * cols);
        length = (length + rows * cols).next_multiple_of(gpu.alignment());
    }
    let results = gpu.buffer(length);
    let sums = (0..size).map(|n| {
        let ((parts, first, _), place) = (open[n % open.len()], places.get(n).unwrap_or(&(0..0)));
        SumLaunch::new(parts.output(), parts.dims[0], parts.dims[1], first, place.start, place.end)
    });
    launch!(sums_kernel, gpu, length.div_ceil(LANES), sums.collect(), results.arg());
    let each = open.iter().zip(places);
    each.map(|(&(.., dims), at)| gpu.matrix(results.part(at.start, at.len()), dims)).collect()
}
