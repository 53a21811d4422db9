use burn::tensor::{Device, Tensor};

use super::values;
use crate::{Dropout, Noise, dropout};

fn factors(rows: usize, mask: Dropout) -> Vec<f32> {
    values(dropout(Tensor::ones([rows, 50], &Device::flex()), mask))
}

#[test]
fn values_are_dropped_at_the_rate_and_keep_their_mean() {
    for rate in [0.1, 0.5, 0.9] {
        let factors = factors(4000, Noise::new(1, 0).per_event(rate));
        let dropped = factors.iter().filter(|&&factor| factor == 0.0).count() as f32 / 200_000.0;
        assert!((dropped - rate).abs() < 0.005, "{dropped} dropped at rate {rate}");
        assert!(factors.iter().all(|&factor| factor == 0.0 || factor == 1.0 / (1.0 - rate)));
    }
}

#[test]
fn masks_are_independent_across_layers_keys_rows_and_columns() {
    let mut noise = Noise::new(1, 0);
    let first = factors(4000, noise.per_event(0.5));
    let next_layer = factors(4000, noise.per_event(0.5));
    let next_key = factors(4000, Noise::new(2, 0).per_event(0.5));
    for other in [&next_layer[..], &next_key[..], &first[1..], &first[50..], &first[4096..]] {
        let agreeing = first.iter().zip(other).filter(|(a, b)| a == b).count();
        let share = agreeing as f32 / other.len() as f32;
        assert!((share - 0.5).abs() < 0.005, "{share} of two masks agree");
    }
}

#[test]
fn a_part_of_a_batch_gets_its_part_of_the_mask() {
    let whole = factors(30, Noise::new(9, 0).per_event(0.3));
    assert_eq!(factors(19, Noise::new(9, 11).per_event(0.3)), whole[11 * 50..]);
    assert_eq!(factors(30, Noise::new(9, 11).shared(0.3)), whole);
}

#[test]
fn nothing_is_dropped_without_noise() {
    assert_eq!(factors(3, Noise::OFF.clone().per_event(0.9)), [1.0; 150]);
}
