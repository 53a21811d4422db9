use burn::tensor::{Device, Tensor, TensorData};

use super::{assert_close, random_values, values};
use crate::*;

fn leaves() -> Vec<Tensor<2>> {
    let leaf = |(shape, seed): ([usize; 2], u64)| {
        Tensor::from_data(
            TensorData::new(random_values(shape[0] * shape[1], seed), shape),
            &Device::flex(),
        )
    };
    [[6, 20], [20, 20], [12, 1], [2, 2]].into_iter().zip(0..).map(leaf).collect()
}

/// Uses a leaf and an output twice, reshapes, takes a constant, calls a leaf one, and leaves
/// the last leaf out.
fn loss(leaves: &[Tensor<2>]) -> Tensor<2> {
    let layer =
        |x| linear(x, leaves[1].clone(), None, Activation::Elu, Noise::new(1, 0).per_event(0.3));
    let x = layer(add(leaves[0].clone(), constant(leaves[0].ones_like())));
    let y = multiply(layer(x.clone()), x);
    let scores = pair_scores(y, constant(leaves[1].clone()), (0..12).collect());
    binary_cross_entropy(add(scores, leaves[2].clone().reshape([6, 2])), vec![0.5; 12])
}

#[test]
fn a_tape_gives_burns_gradients() {
    let tracked: Vec<_> = leaves().into_iter().map(|leaf| leaf.autodiff().require_grad()).collect();
    let expected = loss(&tracked);
    let grads = expected.backward();
    let leaves = leaves();
    let (value, found) = on_tape(&leaves, || loss(&leaves)).unwrap();
    assert_eq!([value], values(expected)[..]);
    for (leaf, found) in tracked.iter().zip(&found).take(3) {
        assert_close(
            found.as_ref().unwrap(),
            &values(leaf.grad(&grads).unwrap()),
            1e-6,
            "gradient",
        );
    }
    assert!(found[3].is_none());
}

#[test]
fn a_tape_refuses_burns_own_ops_and_then_is_gone() {
    let changes: [fn(Tensor<2>) -> Tensor<2>; 3] =
        [|x| x * 2.0, Tensor::transpose, |x| x.narrow(0, 0, 2)];
    for change in changes {
        let recorded = std::panic::catch_unwind(|| {
            let leaves = leaves();
            let rows = || lookup(change(add(leaves[1].clone(), leaves[1].clone())), vec![0], 1.0);
            on_tape(&leaves, || binary_cross_entropy(rows(), vec![1.0; 20])).is_ok()
        });
        assert!(recorded.is_err());
        assert!(!is_tracked(&leaves()[0]));
    }
}
