//! What only GPUs have. Their ops are also in every test of `ops`.

use std::io::Write;
use std::sync::LazyLock;

use burn::tensor::{Device, DeviceType, StreamId, Tensor, TensorData};

use super::{assert_close, assert_matches_definition, random_values, values};
use crate::*;

/// Runs `check` on the first device of each GPU backend that is built in.
pub(super) fn on_each_gpu(mut check: impl FnMut(&Device)) {
    static GPUS: LazyLock<(Vec<Device>, StreamId)> = LazyLock::new(|| {
        let backends = [
            #[cfg(feature = "wgpu")]
            ("wgpu", DeviceType::Wgpu),
            #[cfg(feature = "cuda")]
            ("cuda", DeviceType::Cuda),
        ];
        let found = backends.into_iter().filter_map(|(name, backend)| {
            let device = Device::enumerate(backend).first().cloned();
            if device.is_none() {
                assert!(std::env::var_os("CI").is_none(), "CI must have a {name} device");
                // Unlike `eprintln!`, this shows when the test passes.
                let _ = writeln!(std::io::stderr(), "SKIPPED: no {name} device to check");
            }
            device
        });
        (found.collect(), StreamId::current())
    });
    // Each test's thread would otherwise have a stream and a memory pool of its own.
    GPUS.1.executes(|| GPUS.0.iter().for_each(&mut check));
}

fn tensor(values: Vec<f32>, dims: [usize; 2], device: &Device) -> Tensor<2> {
    Tensor::from_data(TensorData::new(values, dims), device)
}

#[test]
fn work_that_is_split_among_many_units_adds_up() {
    // More rows than the most parts have at their smallest.
    assert_matches_definition(&[[17_000, 3], [3, 5], [1, 5]], |x| {
        linear(x[0].clone(), x[1].clone(), Some(x[2].clone()), Activation::Elu, Dropout::NONE)
    });
    assert_matches_definition(&[[1, 300], [1, 300], [290, 300]], |x| {
        layer_norm(x[2].clone(), x[0].clone(), x[1].clone())
    });
    // Crowded rows are summed in slices.
    for count in [70, 700, 20_000] {
        let rows: Vec<u32> = (0..count).map(|n| if n % 9 == 0 { n % 7 } else { 2 }).collect();
        assert_matches_definition(&[[7, 5]], |x| lookup(x[0].clone(), rows.clone(), 0.5));
    }
    let segments = Segments::from_lengths([1, 150, 2, 33]);
    let intervals = PairBuckets::new(&segments, |i, j| ((i - j) / 2).min(4) as u32);
    assert_matches_definition(&[[186, 6], [186, 6], [186, 6], [5, 6], [5, 6]], |x| {
        Attention::new(&segments, 2)
            .with_dropout(Noise::new(3, 7).per_event(0.3))
            .with_intervals(&intervals, x[3].clone(), x[4].clone())
            .apply(x[0].clone(), x[1].clone(), x[2].clone())
    });
}

#[test]
fn a_launch_may_have_more_cubes_than_one_axis_allows() {
    let (dims, mask) = ([65_600, 256], Noise::new(1, 0).per_event(0.5));
    let dropped = |device: &Device| values(dropout(Tensor::ones(dims, device), mask));
    on_each_gpu(|device| assert!(dropped(device) == dropped(&Device::flex())));
}

#[test]
fn huge_logits_give_a_finite_loss_and_a_nan_reaches_it() {
    on_each_gpu(|device| {
        let loss =
            |scores| values(binary_cross_entropy(tensor(scores, [2, 2], device), vec![1.0; 4]));
        assert_eq!(loss(vec![1e4, -1e4, -1e4, 1e4]), [2e4]);
        assert!(loss(vec![0.0, f32::NAN, 0.0, 0.0])[0].is_nan());
    });
}

#[test]
fn resident_adam_ends_where_the_cpus_does() {
    // A table, and more parameters than one launch takes.
    let shapes: Vec<[usize; 2]> = [[40, 7]].into_iter().chain((1..30).map(|n| [n, 5])).collect();
    let start = shapes.iter().zip(0..).map(|(&[rows, cols], place)| {
        let l2 = if place % 3 == 0 { 1e-2 } else { 0.0 };
        let weights = random_values(rows * cols, place);
        AdamState {
            decays: place % 2 == 0,
            ..AdamState::new(weights, if place == 0 { rows } else { 1 }, l2)
        }
    });
    let schedule =
        Schedule { learning_rate: 1e-2, warmup_steps: 3, decay_steps: 10, weight_decay: 0.5 };
    let (start, adam): (Vec<_>, _) = (start.collect(), Adam::scheduled(schedule));
    on_each_gpu(|device| {
        let (mut expected, mut actual) = (start.clone(), start.clone());
        let parameters =
            start.iter().zip(&shapes).enumerate().map(|(place, (state, &dims))| {
                ResidentParameter { state, dims, by_rows: place == 0 }
            });
        let mut resident = resident_adam(device, &parameters.collect::<Vec<_>>()).unwrap();
        for step in 1..=12 {
            let rows: Vec<u32> = (0..39).filter(|row| (row + step) % 4 == 0).collect();
            let gradients = expected.iter_mut().enumerate().map(|(place, state)| {
                let [height, cols] = if place == 0 { [rows.len(), 7] } else { shapes[place] };
                let values = random_values(height * cols, (100 * step as usize + place) as u64);
                // Now and then a parameter has no gradient.
                (step == 1 || !(place + step as usize).is_multiple_of(5)).then(|| {
                    let rows = if place == 0 { &rows[..] } else { &[0] };
                    state.step(&adam, step, &[RowGradient { rows, values: &values }]);
                    tensor(values, [height, cols], device)
                })
            });
            resident.step(&adam, step, &[&rows], gradients.collect());
        }
        resident.read(&mut actual.iter_mut().collect::<Vec<_>>()).unwrap();
        for (place, (actual, expected)) in actual.iter().zip(&mut expected).enumerate() {
            expected.catch_up_all(&adam, 12);
            assert_close(&actual.weights, &expected.weights, 1e-5, "weights");
            assert_close(&actual.first, &expected.first, 1e-5, "first moments");
            assert_close(&actual.second, &expected.second, 1e-5, "second moments");
            assert_eq!(values(resident.weights(place)), actual.weights);
        }
    });
}

#[test]
fn a_result_that_is_too_large_is_out_of_memory() {
    on_each_gpu(|device| {
        let [tall, wide] = [[1 << 17, 1], [1, 1 << 17]].map(|dims| Tensor::ones(dims, device));
        let huge = linear(tall, wide, None, Activation::Identity, Dropout::NONE);
        assert_eq!(to_host(lookup(huge, vec![0], 1.0)), Err(DeviceError::OutOfMemory));
    });
}

#[test]
fn a_softmax_loss_of_several_tiles_is_the_cpus() {
    let (events, count) = (450, 20_000);
    let run = |device: &Device| {
        let shapes = [[events, 2], [events, 1], [count, 2], [count, 1]];
        let x = shapes.map(|shape| {
            let values = random_values(shape[0] * shape[1], shape[1] as u64);
            tensor(values, shape, &device.clone().autodiff()).require_grad()
        });
        let hidden =
            (0..events as u32 / 2).map(|n| Hidden { candidate: n, events: n..2 * n }).collect();
        let candidates = Candidates { rows: x[2].clone(), offsets: x[3].clone(), hidden };
        let loss = softmax_cross_entropy(x[0].clone(), x[1].clone(), candidates, vec![1.0; events]);
        let grads = loss.backward();
        [loss].into_iter().chain(x.map(|x| x.grad(&grads).unwrap())).map(values).collect::<Vec<_>>()
    };
    let expected = run(&Device::flex());
    on_each_gpu(|device| {
        for (found, expected) in run(device).iter().zip(&expected) {
            assert_close(found, expected, 1e-4, "softmax");
        }
    });
}

/// Has more sums than one launch takes, gradients that kernels add to, a weight that is used twice,
/// a reshape, a constant, an op without a kernel, and a leaf that is left out.
fn taped_loss(x: &[Tensor<2>]) -> Tensor<2> {
    let segments = Segments::from_lengths([140, 10]);
    let mut y = add(x[0].clone(), constant(x[0].ones_like().detach()));
    for layer in x[6..].chunks(3).chain([&x[6..9]]) {
        let [weight, bias, gain] = [0, 1, 2].map(|n| layer[n].clone());
        let normed = layer_norm(y.clone(), gain, bias.clone());
        let gate = linear(normed.clone(), weight, Some(bias), Activation::Elu, Dropout::NONE);
        y = residual(y, multiply(normed, gate), Noise::new(1, 0).per_event(0.3));
    }
    let buckets = PairBuckets::new(&segments, |i, j| ((i - j) % 3) as u32);
    let attention = Attention::new(&segments, 1)
        .with_intervals(&buckets, x[2].clone(), x[2].clone())
        .with_bias(&buckets, x[3].clone());
    let y = with_length(y, 1.0);
    let mixed = attention.apply(y.clone(), y.clone(), y);
    binary_cross_entropy(add(mixed, x[1].clone().reshape([150, 6])), vec![0.01; 900])
}

#[test]
fn a_tape_on_a_gpu_gives_burns_gradients_and_refuses_its_ops() {
    let mut shapes = vec![[150, 6], [900, 1], [3, 6], [3, 1], [6, 6], [1, 1]];
    shapes.extend([[6, 6], [1, 6], [1, 6]].repeat(15));
    let leaves = |device: &Device| {
        let each = shapes.iter().zip(0..);
        Vec::from_iter(each.map(|(&d, seed)| tensor(random_values(d[0] * d[1], seed), d, device)))
    };
    let tracked =
        Vec::from_iter(leaves(&Device::flex().autodiff()).into_iter().map(Tensor::require_grad));
    let expected = taped_loss(&tracked);
    let grads = expected.backward();
    on_each_gpu(|device| {
        let (adam, x) = (resident_adam(device, &[]).unwrap(), leaves(device));
        let (loss, found) = adam.on_tape(&x, &|| taped_loss(&x));
        assert_close(&values(loss), &values(expected.clone()), 1e-4, "loss");
        for (place, (leaf, found)) in tracked.iter().zip(found).enumerate() {
            assert_eq!(found.is_some(), !(4..6).contains(&place));
            if let Some((found, expected)) = found.zip(leaf.grad(&grads)) {
                assert_close(&values(found), &values(expected), 1e-4, &format!("leaf {place}"));
            }
        }
        let changes: [fn(Tensor<2>) -> Tensor<2>; 3] =
            [|x| x * 2.0, Tensor::transpose, |x| x.narrow(0, 0, 2)];
        for change in changes {
            let rows = || lookup(change(add(x[4].clone(), x[4].clone())), vec![0], 1.0);
            let record = || adam.on_tape(&x, &|| binary_cross_entropy(rows(), vec![1.0; 6]));
            assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(record)).is_err());
        }
    });
}

#[test]
fn a_position_beside_a_windows_edge_stays_on_its_side() {
    let shape = WindowShape { offset: 0.51, amplitude: -0.46, normalised: false };
    let edges = [0.0, 3.0, 17.0, 17.5, 39.0];
    let positions = edges.map(|x: f64| [(x - 1e-9).max(0.0), x, x + 1e-9]).concat();
    for width in [5, 20] {
        assert_matches_definition(&[[40, 3]], |x| {
            window_embedding(x[0].clone(), &positions, Window::Cosine { shape, width })
        });
    }
}
