//! Initial weights, and T-Fixup's scales for them.

use burn::module::Param;
use burn::tensor::{Device, Tensor, TensorData};
use rand::RngExt;
use rand_distr::StandardNormal;
use seqrec_data::{Purpose, Random, random};

/// Makes parameters from a seeded generator of its own.
///
/// Burn's initialisers draw lazily from one global generator, so their values depend on what else
/// the process is doing.
#[derive(Debug)]
pub struct Initializer {
    rng: Random,
    device: Device,
    /// When stored weights will replace the parameters, how many numbers those still have.
    budget: Option<i128>,
}

impl Initializer {
    /// Parameters will be on `device`.
    pub fn new(seed: u64, device: &Device) -> Self {
        Self { rng: random(seed, Purpose::Weights, [0, 0]), device: device.clone(), budget: None }
    }

    /// Makes blank parameters, of `numbers` in all. False sizes in a file then allocate nothing.
    pub(crate) fn blank(numbers: usize, device: &Device) -> Self {
        Self { budget: Some(numbers as i128), ..Self::new(0, device) }
    }

    pub(crate) fn is_overdrawn(&self) -> bool {
        self.budget.is_some_and(|left| left < 0)
    }

    /// Where the parameters go.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Normal around zero.
    pub fn normal(&mut self, shape: [usize; 2], deviation: f64) -> Param<Tensor<2>> {
        self.drawn(shape, |rng, _| deviation as f32 * rng.sample::<f32, _>(StandardNormal))
    }

    /// Uniform between `-bound` and `bound`.
    pub fn uniform(&mut self, shape: [usize; 2], bound: f64) -> Param<Tensor<2>> {
        self.drawn(shape, |rng, _| bound as f32 * rng.random_range(-1.0..1.0))
    }

    /// Glorot and Bengio's uniform distribution, times `gain`.
    pub fn xavier(&mut self, shape: [usize; 2], gain: f64) -> Param<Tensor<2>> {
        self.uniform(shape, gain * (6.0 / (shape[0] + shape[1]) as f64).sqrt())
    }

    /// The same value everywhere.
    pub fn constant(&mut self, shape: [usize; 2], value: f32) -> Param<Tensor<2>> {
        self.by_row(shape, |_| value)
    }

    /// The same value all along each row.
    pub fn by_row(&mut self, shape: [usize; 2], value: impl Fn(usize) -> f32) -> Param<Tensor<2>> {
        self.drawn(shape, |_, at| value(at / shape[1]))
    }

    fn drawn(
        &mut self,
        shape: [usize; 2],
        draw: impl Fn(&mut Random, usize) -> f32,
    ) -> Param<Tensor<2>> {
        if let Some(left) = &mut self.budget {
            *left -= shape[0] as i128 * shape[1] as i128;
            let shape = if *left < 0 { [1, 1] } else { shape };
            return Param::from_tensor(Tensor::zeros(shape, &self.device));
        }
        let values: Vec<f32> = (0..shape[0] * shape[1]).map(|at| draw(&mut self.rng, at)).collect();
        Param::from_data(TensorData::new(values, shape), &self.device)
    }
}

/// The factors of T-Fixup (Huang et al., ICML 2020) for one stack of blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TFixup {
    /// Scales the Xavier values of query and key projections.
    pub query_key: f64,
    /// Scales those of value and output projections and of the feed-forward layers.
    pub branch: f64,
    /// Scales the input embeddings' standard deviation of `dim^(-1/2)`.
    pub embedding: f64,
}

impl TFixup {
    /// For an encoder of `blocks` blocks.
    pub fn encoder(blocks: usize) -> Self {
        Self { branch: 0.67 * (blocks as f64).powf(-0.25), ..Self::decoder(blocks) }
    }

    /// For a decoder of `blocks` blocks.
    pub fn decoder(blocks: usize) -> Self {
        let scale = (9.0 * blocks as f64).powf(-0.25);
        Self { query_key: 1.0, branch: scale, embedding: scale }
    }

    /// The standard deviation of an embedding table that is `dim` wide.
    pub fn embedding_deviation(&self, dim: usize) -> f64 {
        self.embedding / (dim as f64).sqrt()
    }
}
