//! Device memory as the kernels see it, and the shape of a launch.

use std::fmt;

use burn::tensor::{Bytes, DType, Shape};
use burn_cubecl::CubeDevice;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::zspace::metadata::Metadata;

/// The units of every cube: the most that WebGPU promises.
pub(super) const UNITS: usize = 256;

/// The units of a group, which work on one row together. A cube has as many groups.
pub(super) const LANES: usize = 16;

/// Values that a unit keeps together, and reads from shared memory at once.
pub(super) type Four = Vector<f32, Const<4>>;

#[derive(Clone)]
pub(super) struct Gpu {
    pub client: Client,
    pub device: CubeDevice,
}

impl Gpu {
    /// Space for `count` numbers of four bytes.
    pub fn buffer(&self, count: usize) -> Buffer {
        // Kernels count in 32 bits. Anything longer asks for a petabyte, so it fails as any
        // other buffer does that is too large.
        let bytes = if u32::try_from(count).is_ok() { 4 * count as u64 } else { 1 << 50 };
        Buffer(self.client.empty(usize::try_from(bytes).unwrap_or(usize::MAX / 2)))
    }

    pub fn empty(&self, dims: [usize; 2]) -> Matrix {
        self.matrix(self.buffer(dims[0] * dims[1]), dims)
    }

    /// Uploads numbers of four bytes, without waiting.
    pub fn upload<T: bytemuck::Pod + Send + Sync>(&self, values: Vec<T>) -> Buffer {
        Buffer(self.client.create(Bytes::from_elems(values)))
    }

    /// The numbers that a part of a buffer may start at a multiple of.
    pub fn alignment(&self) -> usize {
        (self.client.properties().memory.alignment as usize).div_ceil(4)
    }

    /// How many buffers a kernel may take as a list, beside four others.
    pub fn buffers_at_once(&self) -> usize {
        (self.client.properties().hardware.max_bindings as usize).saturating_sub(4).clamp(2, 24)
    }

    /// Reads a buffer row by row.
    pub fn matrix(&self, buffer: Buffer, dims: [usize; 2]) -> Matrix {
        Matrix { gpu: self.clone(), buffer, dims, steps: [dims[1], 1] }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Buffer(pub(super) Handle);

impl Buffer {
    #[allow(unsafe_code)]
    pub fn arg(&self) -> BufferArg {
        let count = self.0.size_in_used() as usize / 4;
        // SAFETY: the length is the buffer's own, and every kernel here reads four-byte numbers.
        unsafe { BufferArg::from_raw_parts(self.0.clone(), count) }
    }

    /// A part of the buffer. `start` must suit [`Gpu::alignment`].
    pub fn part(&self, start: usize, count: usize) -> Self {
        let after = self.0.size_in_used() - 4 * (start + count) as u64;
        Self(self.0.clone().offset_start(4 * start as u64).offset_end(after))
    }
}

/// An `f32` matrix with any strides, so that slices, transposes and CUDA's padded rows are read
/// in place.
#[derive(Clone)]
pub(crate) struct Matrix {
    pub(super) gpu: Gpu,
    pub(super) buffer: Buffer,
    pub(super) dims: [usize; 2],
    steps: [usize; 2],
}

/// Where a matrix starts, and its steps unless it lies row by row.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Address(usize, u64, Option<[usize; 2]>);

impl fmt::Debug for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} on {:?}", self.dims, self.gpu.device)
    }
}

impl Matrix {
    pub(super) fn len(&self) -> usize {
        self.dims[0] * self.dims[1]
    }

    fn lies_row_by_row(&self) -> bool {
        let Self { dims: [rows, cols], steps: [row_step, col_step], .. } = *self;
        (rows == 1 || row_step == cols) && (cols == 1 || col_step == 1)
    }

    pub(super) fn address(&self) -> Address {
        let Handle { memory, offset_start, .. } = &self.buffer.0;
        let steps = (!self.lies_row_by_row()).then_some(self.steps);
        Address(memory.descriptor().id.value, offset_start.unwrap_or(0), steps)
    }

    pub(super) fn reshaped(self, dims: [usize; 2]) -> Self {
        match (self.dims == dims, self.lies_row_by_row()) {
            (true, _) => self,
            (false, true) => self.gpu.matrix(self.buffer, dims),
            (false, false) => self.copied().reshaped(dims),
        }
    }

    pub(super) fn transposed(&self) -> Self {
        let swapped = |[a, b]: [usize; 2]| [b, a];
        Self { dims: swapped(self.dims), steps: swapped(self.steps), ..self.clone() }
    }

    /// The same memory with no rows, of which [`Input::at_or_zero`] reads only zeros.
    pub(super) fn without_rows(&self) -> Self {
        Self { dims: [0, self.dims[1]], ..self.clone() }
    }

    pub(super) fn input(&self) -> InputLaunch {
        let Self { dims: [rows, cols], steps: [row_step, col_step], .. } = *self;
        InputLaunch::new(self.buffer.arg(), rows, cols, row_step, col_step)
    }

    /// For a matrix from [`Gpu::empty`], which is written row by row.
    pub(super) fn output(&self) -> BufferArg {
        self.buffer.arg()
    }
}

impl From<CubeTensor> for Matrix {
    fn from(CubeTensor { client, handle, meta, device, .. }: CubeTensor) -> Self {
        let (dims, steps) = (meta.shape().dims(), [meta.strides()[0], meta.strides()[1]]);
        Self { gpu: Gpu { client, device }, buffer: Buffer(handle), dims, steps }
    }
}

impl From<Matrix> for CubeTensor {
    fn from(Matrix { gpu, buffer, dims, steps }: Matrix) -> Self {
        let layout = Metadata::new(Shape::new(dims), steps);
        Self::new(gpu.client, buffer.0, layout, gpu.device, DType::F32)
    }
}

/// A [`Matrix`] inside a kernel.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Input {
    values: Box<[f32]>,
    pub rows: usize,
    pub cols: usize,
    row_step: usize,
    pub col_step: usize,
}

#[cube]
impl Input {
    pub fn at(&self, row: usize, col: usize) -> f32 {
        self.values[row * self.row_step + col * self.col_step]
    }

    pub fn at_or_zero(&self, row: usize, col: usize) -> f32 {
        let mut value = 0.0f32;
        if row < self.rows && col < self.cols {
            value = self.at(row, col);
        }
        value
    }
}

/// This unit's place among all of its launch.
#[cube]
pub(super) fn unit() -> usize {
    CUBE_POS * UNITS + UNIT_POS as usize
}

/// At least this many cubes. wgpu allows 65,535 along an axis.
pub(super) fn cubes(count: usize) -> CubeCount {
    let rows = count.div_ceil(65_535).max(1);
    CubeCount::Static(count.div_ceil(rows) as u32, rows as u32, 1)
}

/// `launch!(kernel, gpu, cubes, arguments...)`, with [`UNITS`] units in each cube.
macro_rules! launch {
    ($kernel:ident, $gpu:expr, $cubes:expr, $($argument:expr),+ $(,)?) => {
        $kernel::launch(
            &$gpu.client,
            $crate::gpu::matrix::cubes($cubes),
            cubecl::CubeDim::new_1d($crate::gpu::matrix::UNITS as u32),
            $($argument),+
        )
    };
}

pub(super) use launch;
