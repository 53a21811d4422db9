//! Layers that treat each event on its own.

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use seqrec_kernels::{Activation, Dropout, layer_norm, linear, multiply, residual_norm};

use super::BlockConfig;
use crate::{Initializer, Pass};

/// `x W + b`.
#[derive(Module, Debug)]
pub struct Linear {
    /// `[inputs, outputs]`.
    pub weight: Param<Tensor<2>>,
    /// `[1, outputs]`.
    pub bias: Option<Param<Tensor<2>>>,
}

impl Linear {
    /// Weights and biases uniform within `inputs^(-1/2)`: PyTorch's default.
    pub fn fan_in([inputs, outputs]: [usize; 2], init: &mut Initializer) -> Self {
        let bound = (inputs as f64).sqrt().recip();
        let weight = init.uniform([inputs, outputs], bound);
        Self { weight, bias: Some(init.uniform([1, outputs], bound)) }
    }

    /// Applies the layer.
    pub fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        self.activated(x, Activation::Identity, Dropout::NONE)
    }

    /// `Drop(activation(x W + b))`, in one op.
    pub fn activated(&self, x: Tensor<2>, activation: Activation, dropout: Dropout) -> Tensor<2> {
        linear(x, self.weight.val(), self.bias.as_ref().map(Param::val), activation, dropout)
    }
}

/// Layer normalisation, with epsilon 1e-5.
#[derive(Module, Debug)]
pub struct LayerNorm {
    gain: Param<Tensor<2>>,
    bias: Param<Tensor<2>>,
}

impl LayerNorm {
    /// Starts with gain 1 and bias 0.
    pub fn new(dim: usize, init: &mut Initializer) -> Self {
        Self { gain: init.constant([1, dim], 1.0), bias: init.constant([1, dim], 0.0) }
    }

    /// `LN(x)`.
    pub fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        layer_norm(x, self.gain.val(), self.bias.val())
    }

    /// `LN(x + Drop(branch))`, in one op.
    pub fn of_sum(&self, x: Tensor<2>, branch: Tensor<2>, dropout: Dropout) -> Tensor<2> {
        residual_norm(x, branch, dropout, self.gain.val(), self.bias.val())
    }
}

/// `Drop(activation(x W1 + b1)) W2 + b2`, with an inner width of `dim`.
#[derive(Module, Debug)]
pub struct FeedForward {
    up: Linear,
    down: Linear,
    #[module(skip)]
    activation: Activation,
    dropout: f32,
}

impl FeedForward {
    /// Builds the layer.
    pub fn new(config: BlockConfig, activation: Activation, init: &mut Initializer) -> Self {
        let [up, down] = [(); 2].map(|()| config.start.linear(config.dim, |t| t.branch, init));
        Self { up, down, activation, dropout: config.dropout }
    }

    /// Applies the layer.
    pub fn forward(&self, x: Tensor<2>, pass: &mut Pass) -> Tensor<2> {
        self.down.forward(self.up.activated(x, self.activation, pass.noise.per_event(self.dropout)))
    }
}

/// `(ReLU(x W1) * x V) W2`, with no biases (TLSTSRec, Eq. 12 and 19).
#[derive(Module, Debug)]
pub struct ReGlu {
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl ReGlu {
    /// `V` and `W2` start scaled and `W1` does not, so that the branch shrinks by `scale` squared,
    /// as a two-matrix one does.
    pub fn new(dim: usize, scale: f64, init: &mut Initializer) -> Self {
        let [gate, up, down] = [1.0, scale, scale]
            .map(|gain| Linear { weight: init.xavier([dim, dim], gain), bias: None });
        Self { gate, up, down }
    }

    /// Applies the layer.
    pub fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        let gate = self.gate.activated(x.clone(), Activation::Relu, Dropout::NONE);
        self.down.forward(multiply(gate, self.up.forward(x)))
    }
}
