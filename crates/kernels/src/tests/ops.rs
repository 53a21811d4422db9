use burn::tensor::{Device, Tensor, TensorData};
use proptest::prelude::*;

use super::{
    assert_close, assert_matches_definition, on_each_arch, on_each_device, random_values, seeded,
    values,
};
use crate::*;

const HAMMING: WindowShape = WindowShape { offset: 0.51, amplitude: 0.46, normalised: true };

fn masks() -> impl Strategy<Value = Dropout> {
    (prop_oneof![Just(0.0f32), 0.05f32..0.7], any::<u64>(), 0u32..1000)
        .prop_map(|(rate, key, first)| Noise::new(key, first).per_event(rate))
}

fn sequences() -> impl Strategy<Value = Segments> {
    prop::collection::vec(prop_oneof![1usize..8, 8usize..40], 1..5).prop_map(Segments::from_lengths)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn linear_layer(
        (rows, inputs, outputs) in (1usize..120, 1usize..70, 1usize..110),
        activation in prop::sample::select(&[Activation::Identity, Activation::Relu, Activation::Elu][..]),
        has_bias: bool,
        mask in masks(),
    ) {
        let shapes = [[rows, inputs], [inputs, outputs], [1, outputs]];
        assert_matches_definition(&shapes[..2 + usize::from(has_bias)], |x| {
            linear(x[0].clone(), x[1].clone(), x.get(2).cloned(), activation, mask)
        });
    }

    #[test]
    fn norms(rows in 1usize..80, dim in 3usize..70, mask in masks()) {
        let shapes = [[1, dim], [1, dim], [rows, dim], [rows, dim]];
        assert_matches_definition(&shapes[..3], |x| {
            layer_norm(x[2].clone(), x[0].clone(), x[1].clone())
        });
        assert_matches_definition(&shapes, |x| {
            residual_norm(x[2].clone(), x[3].clone(), mask, x[0].clone(), x[1].clone())
        });
    }

    #[test]
    fn ops_on_each_value(shape in [1usize..40, 1usize..40], mask in masks()) {
        assert_matches_definition(&[shape], |x| dropout(x[0].clone(), mask));
        assert_matches_definition(&[shape, shape], |x| residual(x[0].clone(), x[1].clone(), mask));
        assert_matches_definition(&[shape, shape], |x| multiply(x[0].clone(), x[1].clone()));
        assert_matches_definition(&[shape], |x| relu(x[0].clone()));
        assert_matches_definition(&[shape, shape], |x| side_by_side(x[0].clone(), x[1].clone()));
        assert_matches_definition(&[shape], |x| silu(x[0].clone() * 9.0));
        assert_matches_definition(&[shape, shape], |x| silu_gate(x[0].clone() * 9.0, x[1].clone()));
    }

    #[test]
    fn rows_of_one_length(shape in [1usize..40, 2usize..70], length in 0.5f32..20.0) {
        assert_matches_definition(&[shape], |x| with_length(x[0].clone(), length));
    }

    #[test]
    fn attention(
        segments in sequences(),
        (heads, width) in (1usize..4, 1usize..36),
        (has_intervals, has_bias, only_last) in any::<(bool, bool, bool)>(),
        (has_distances, has_silu) in any::<(bool, bool)>(),
        mask in masks(),
    ) {
        let intervals = PairBuckets::new(&segments, |i, j| ((i - j) / 3).min(6) as u32);
        let distances = PairBuckets::new(&segments, |i, j| ((i + 2 * j) % 5) as u32);
        let mut shapes = vec![[segments.events(), heads * width]; 3];
        if only_last {
            shapes[0][0] = segments.iter().len();
        }
        shapes.extend(vec![[7, heads * width]; 2 * usize::from(has_intervals)]);
        shapes.extend(has_bias.then_some([5, heads]));
        shapes.extend(has_distances.then_some([40, heads]));
        assert_matches_definition(&shapes, |x| {
            let mut attention = Attention::new(&segments, heads).with_dropout(mask);
            if has_intervals {
                attention = attention.with_intervals(&intervals, x[3].clone(), x[4].clone());
            }
            if has_bias {
                attention = attention.with_bias(&distances, x[if has_intervals { 5 } else { 3 }].clone());
            }
            if has_distances {
                attention = attention.with_distance_bias(x[x.len() - 1].clone());
            }
            if has_silu {
                attention = attention.with_silu(0.1);
            }
            attention.apply(x[0].clone(), x[1].clone(), x[2].clone())
        });
    }

    #[test]
    fn gate(segments in sequences(), dim in 1usize..40) {
        let shapes = [[segments.events(), 1], [segments.events(), dim]];
        assert_matches_definition(&shapes, |x| prefix_gate(x[0].clone(), x[1].clone(), &segments));
    }

    #[test]
    fn recurrent_unit(segments in sequences(), dim in 1usize..40) {
        assert_matches_definition(&[[segments.events(), 3 * dim], [dim, 3 * dim]], |x| {
            gru(x[0].clone(), x[1].clone() * 0.3, &segments)
        });
    }

    #[test]
    fn ops_on_recent_rows(segments in sequences(), dim in 1usize..40, count in 1usize..6) {
        let shape = [segments.events(), dim];
        assert_matches_definition(&[shape], |x| recent_max(x[0].clone(), count, &segments));
        assert_matches_definition(&[shape, [3, count]], |x| {
            weighted_sums(recent_rows(x[0].clone(), count, &segments), x[1].clone())
        });
    }

    #[test]
    fn bpr_max_loss(
        (events, count, dim) in (1usize..150, 1usize..70, 1usize..40),
        hidden in prop::collection::vec((0u32..70, 0u32..150, 1u32..60), 0..30),
        penalty in 0f32..2.0,
    ) {
        let hidden = hidden.iter().map(|&(candidate, start, length)| {
            Hidden { candidate: candidate % count as u32, events: start..start + length }
        });
        let weights = Vec::from_iter(random_values(events, 9).iter().map(|value| value.abs()));
        assert_matches_definition(&[[events, dim], [events, 1], [count, dim], [count, 1]], |x| {
            let [queries, positives, rows, offsets] = [0, 1, 2, 3].map(|n| x[n].clone());
            let candidates = Candidates { rows, offsets, hidden: hidden.clone().collect() };
            bpr_max(queries, positives, candidates, weights.clone(), penalty)
        });
    }

    #[test]
    fn table_lookup(rows in prop::collection::vec(0u32..9, 1..30), dim in 1usize..60) {
        assert_matches_definition(&[[9, dim]], |x| lookup(x[0].clone(), rows.clone(), 1.5));
    }

    #[test]
    fn windowed_embedding(
        shares in prop::collection::vec(0.0f64..=1.0, 1..20),
        (bins, dim, width) in (1usize..60, 1usize..40, 3usize..24),
    ) {
        let mut positions: Vec<f64> = shares.iter().map(|share| share * bins as f64).collect();
        positions.extend([0.0, (bins / 2) as f64, bins as f64]);
        let window = Window::Cosine { shape: HAMMING, width };
        assert_matches_definition(&[[bins, dim]], |x| {
            window_embedding(x[0].clone(), &positions, window)
        });

        // The weights are shared with the definition, so they are checked against the formula.
        let identity = Tensor::eye(bins, &Device::flex());
        let weights = values(window_embedding(identity, &positions, window));
        for (x, weights) in positions.iter().zip(weights.chunks(bins)) {
            let expected: Vec<f64> = (0..bins).map(|j| {
                let z = (x - j as f64).abs() / width as f64;
                let weight = 0.51 + 0.46 * (std::f64::consts::TAU * z).cos();
                if z < 0.5 { weight } else if z == 0.5 { weight / 2.0 } else { 0.0 }
            }).collect();
            let sum: f64 = expected.iter().sum();
            let expected: Vec<f32> = expected.iter().map(|weight| (weight / sum) as f32).collect();
            assert_close(weights, &expected, 1e-6, "window weights");
        }
    }

    #[test]
    fn softmax_loss(events in 1usize..150, count in 1usize..120, dim in 1usize..70) {
        let hidden = (0..events as u32).filter(|n| n % 3 > 0).map(|n| {
            Hidden { candidate: n * 7 % count as u32, events: n..(n + 1 + n * n % 90).min(events as u32) }
        });
        let weights: Vec<f32> = (0..events).map(|n| (n % 5) as f32 / 10.0).collect();
        assert_matches_definition(&[[events, dim], [events, 1], [count, dim], [count, 1]], |x| {
            let candidates = Candidates { rows: x[2].clone(), offsets: x[3].clone(), hidden: hidden.clone().collect() };
            softmax_cross_entropy(x[0].clone(), x[1].clone() * 8.0, candidates, weights.clone())
        });
    }

    #[test]
    fn scores_and_binary_loss(events in 1usize..30, count in 1usize..5, dim in 1usize..60) {
        let rows: Vec<u32> = (0..events * count).map(|n| (n * n % 11) as u32).collect();
        assert_matches_definition(&[[events, dim], [11, dim]], |x| {
            pair_scores(x[0].clone(), x[1].clone(), rows.clone())
        });
        let weights: Vec<f32> = rows.iter().map(|&row| row as f32 / 10.0).collect();
        assert_matches_definition(&[[events, count]], |x| {
            binary_cross_entropy(x[0].clone() * 8.0, weights.clone())
        });
    }
}

#[test]
fn window_weights_have_the_known_sums() {
    let window = Window::Cosine { shape: WindowShape { normalised: false, ..HAMMING }, width: 20 };
    let ones = Tensor::ones([1024, 1], &Device::flex());
    let sums = values(window_embedding(ones, &[0.0, 500.0, 77.3, 1024.0], window));
    assert_close(&sums, &[5.585, 10.2, 10.2, 4.615], 1e-6, "sums");
}

#[test]
fn no_window_takes_the_nearest_row() {
    let table = Tensor::<2>::from_floats([[0.0], [1.0], [2.0]], &Device::flex());
    let embedded = window_embedding(table, &[0.4, 0.6, 3.0], Window::Nearest);
    assert_eq!(values(embedded), [0.0, 1.0, 2.0]);
}

#[test]
fn huge_logits_give_a_finite_loss_and_gradient() {
    let device = Device::flex().autodiff();
    let scores = Tensor::<2>::from_floats([[1e4, -1e4], [-1e4, 1e4]], &device).require_grad();
    let loss = binary_cross_entropy(scores.clone(), vec![1.0; 4]);
    let slopes = values(scores.grad(&loss.backward()).unwrap());
    assert_close(&slopes, &[0.0, 0.0, -1.0, 1.0], 1e-20, "slopes");
    assert_eq!(values(loss), [2e4]);
}

#[test]
fn a_nan_score_makes_the_loss_nan() {
    let scores = Tensor::<2>::from_floats([[0.0, f32::NAN]], &Device::flex());
    assert!(values(binary_cross_entropy(scores, vec![1.0; 2]))[0].is_nan());
}

#[test]
fn kernels_read_slices_transposes_and_constants() {
    assert_matches_definition(&[[20, 9], [12, 9]], |x| {
        let bias = x[1].clone().transpose().narrow(0, 2, 1).detach().without_autodiff();
        let (rows, weight) = (x[0].clone().narrow(0, 3, 10), x[1].clone().transpose());
        let y = linear(rows, weight, Some(bias), Activation::Elu, Dropout::NONE);
        residual(y.clone(), y, Dropout::NONE).transpose()
    });
}

#[test]
fn kernels_work_under_gradient_checkpointing() {
    let gradient = |device: Device| {
        let x = Tensor::<2>::from_floats([[0.5, -1.0], [2.0, 0.1]], &device).require_grad();
        let y = linear(x.clone().exp(), x.clone(), None, Activation::Elu, Dropout::NONE);
        values(x.grad(&(y.clone() * y).sum().backward()).unwrap())
    };
    let device = Device::flex().autodiff();
    assert_eq!(gradient(device.clone().gradient_checkpointing()), gradient(device));
}

#[test]
fn a_row_has_the_same_bits_alone_and_among_others() {
    for dim in [3, 8, 18, 50] {
        let matrix = |rows: usize, seed| {
            let data = TensorData::new(random_values(rows * dim, seed), [rows, dim]);
            Tensor::<2>::from_data(data, &Device::flex())
        };
        let layer = |x| {
            let y = linear(x, matrix(dim, 1), Some(matrix(1, 2)), Activation::Elu, Dropout::NONE);
            let y = with_length(silu(y), 3.0);
            values(layer_norm(y, matrix(1, 3), matrix(1, 4)))
        };
        on_each_arch(|arch| {
            let alone = (0..97).flat_map(|row| layer(matrix(97, 0).narrow(0, row, 1)));
            assert!(alone.eq(layer(matrix(97, 0))), "width {dim} on {arch:?}");
        });
    }
}

#[test]
fn a_bias_of_minus_infinity_hides_its_keys() {
    let (segments, device) = (Segments::from_lengths([3]), Device::flex());
    let only_the_first = PairBuckets::new(&segments, |_, key| u32::from(key > 0));
    let bias = Tensor::from_floats([[0.0], [f32::NEG_INFINITY]], &device);
    let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
    let attention = Attention::new(&segments, 1).with_bias(&only_the_first, bias);
    assert_eq!(values(attention.apply(x.clone(), x.clone(), x)), [1.0; 3]);
}

#[test]
fn a_softmax_loss_survives_huge_logits_and_shows_nan() {
    on_each_device(|device, place| {
        let loss = |query: f32, positive: f32| {
            let number = |value| Tensor::<2>::from_floats([[value]], device);
            let candidates =
                Candidates { rows: number(1.0), offsets: number(0.0), hidden: Vec::new() };
            values(softmax_cross_entropy(number(query), number(positive), candidates, vec![1.0]))[0]
        };
        assert_close(&[loss(1e4, -1e4), loss(-1e4, 1e4)], &[2e4, 0.0], 1e-7, place);
        assert!(loss(f32::NAN, 0.0).is_nan() && loss(0.0, f32::NAN).is_nan(), "{place}");
    });
}
