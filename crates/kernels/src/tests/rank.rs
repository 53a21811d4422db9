use burn::tensor::{Device, Tensor, TensorData};

use super::{on_each_device, random_values};
use crate::{ScoredRows, ranked_table};

fn tensor(values: &[f32], dim: usize, device: &Device) -> Tensor<2> {
    Tensor::from_data(TensorData::new(values.to_vec(), [values.len() / dim, dim]), device)
}

#[test]
fn a_table_ranks_as_a_sort_does() {
    // Small whole numbers, so that scores are exact and many tie. On a GPU the last has two tiles.
    for (queries, rows, dim, k) in [(3, 20, 2, 30), (1, 333, 50, 10), (420, 20_000, 2, 3)] {
        let whole =
            |count, seed| random_values(count, seed).iter().map(|x| (4.0 * x).round()).collect();
        let (table, asked): (Vec<f32>, Vec<f32>) = (whole(rows * dim, 1), whole(queries * dim, 2));
        let mut offsets: Vec<f32> = whole(rows, 3);
        offsets[5] = f32::NEG_INFINITY;
        let hidden: Vec<Vec<u32>> =
            (0..queries).map(|n| (0..rows as u32).skip(n % 4).step_by(2 + n).collect()).collect();
        let product = |n: usize, row: usize| -> f32 {
            (0..dim).map(|col| asked[n * dim + col] * table[row * dim + col]).sum()
        };
        let sorted = (0..queries).map(|n| {
            let shown = (0..rows)
                .filter(|&row| row != 5 && hidden[n].binary_search(&(row as u32)).is_err());
            let mut all: ScoredRows =
                shown.map(|row| (row as u32, product(n, row) + offsets[row])).collect();
            all.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap());
            all
        });
        let sorted: Vec<_> = sorted.collect();
        let products = hidden.iter().enumerate();
        let products: Vec<Vec<f32>> = products
            .map(|(n, rows)| rows.iter().map(|&row| product(n, row as usize)).collect())
            .collect();

        on_each_device(|device, _| {
            let ranked = ranked_table(&tensor(&table, dim, device), Some(&offsets)).unwrap();
            let asked = tensor(&asked, dim, device);
            assert_eq!(ranked.products(asked.clone(), &hidden).unwrap(), products);
            let counts = ranked.count_at_least(asked.clone(), &hidden, &vec![1.0; queries]);
            let expected = sorted.iter().map(|all| all.partition_point(|row| row.1 >= 1.0) as u32);
            assert_eq!(counts, Ok(Some(expected.collect())));
            let lists = ranked.best(asked, &hidden, k).unwrap().unwrap();
            for (mut list, all) in lists.into_iter().zip(&sorted) {
                list.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap());
                list.truncate(k);
                assert_eq!(list, all[..k.min(all.len())]);
            }
        });
    }
}

#[test]
fn a_score_has_the_same_bits_in_every_method_and_in_any_company() {
    let (rows, dim) = (150, 50);
    let (table, asked) = (random_values(rows * dim, 1), random_values(30 * dim, 2));
    on_each_device(|device, place| {
        let ranked = ranked_table(&tensor(&table, dim, device), None).unwrap();
        let lists = ranked.best(tensor(&asked, dim, device), &vec![Vec::new(); 30], rows);
        for (list, query) in lists.unwrap().unwrap().into_iter().zip(asked.chunks(dim)) {
            let (rows, scores): (Vec<u32>, Vec<f32>) = list.into_iter().rev().step_by(2).unzip();
            assert_eq!(
                ranked.products(tensor(query, dim, device), &[rows]).unwrap(),
                [scores],
                "{place}"
            );
        }
    });
}

#[test]
fn a_product_that_is_not_finite_gives_no_ranking() {
    on_each_device(|device, _| {
        for broken in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            let table = ranked_table(&tensor(&[1.0, broken], 1, device), None).unwrap();
            let query = tensor(&[1.0], 1, device);
            assert_eq!(table.count_at_least(query.clone(), &[vec![]], &[0.0]), Ok(None));
            assert_eq!(table.best(query, &[vec![]], 1), Ok(None));
            let table = ranked_table(&tensor(&[1.0, 0.0], 1, device), None).unwrap();
            assert_eq!(table.best(tensor(&[broken], 1, device), &[vec![]], 1), Ok(None));
        }
    });
}
