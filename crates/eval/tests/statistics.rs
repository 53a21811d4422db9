//! The paired test, against SciPy and against chance.

use rand::RngExt;
use seqrec_data::{Purpose, Random, random};
use seqrec_eval::{Lead, Metric, differences};

#[test]
fn with_one_seed_it_is_scipys_paired_t_test_with_holms_correction() {
    let of = |values: [f64; 10]| [values.to_vec()];
    let first = of([1.0, 0.5, 0.0, 0.63, 1.0, 0.43, 0.0, 1.0, 0.39, 0.5]);
    let others = [
        of([0.5, 0.5, 0.0, 0.43, 0.63, 0.0, 0.0, 0.5, 0.3, 0.5]),
        of([1.0, 0.63, 0.3, 0.5, 0.63, 0.5, 0.0, 0.63, 0.0, 0.43]),
        of([0.0, 0.3, 0.0, 0.0, 0.5, 0.0, 0.0, 0.43, 0.0, 0.39]),
    ];
    // `scipy.stats.ttest_rel` with its interval at 1 - 0.05 / 3, and statsmodels' `multipletests`.
    let expected = [
        [0.0146479, 0.0292958, 0.0055171, 0.4124829],
        [0.2900302, 0.2900302, -0.1335743, 0.2995743],
        [0.0039495, 0.0118485, 0.0906454, 0.6753546],
    ];
    let found = differences(&others.each_ref().map(|other| Lead::new(&first, other)));
    for (found, expected) in found.iter().zip(expected) {
        let values = [found.p_value, found.p_corrected, found.interval[0], found.interval[1]];
        assert!(values.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
        assert_eq!((found.p_users, found.is_significant), (found.p_value, expected[1] < 0.05));
    }
}

/// NDCG@10 of users who differ in how hard they are. Each run is better or worse by up to `luck`.
fn ranker(
    rng: &mut Random,
    hardness: &[f64],
    seeds: usize,
    skill: f64,
    luck: f64,
) -> Vec<Vec<f64>> {
    let run = |_| {
        let skill = skill + luck * (rng.random::<f64>() - rng.random::<f64>());
        let rank = |hardness: &f64| 100f64.powf(hardness + 0.5 * rng.random::<f64>() - skill);
        let ranks = hardness.iter().map(rank).map(|rank| Some(rank.ceil() as usize));
        ranks.map(|rank| Metric::Ndcg10.of_rank(rank)).collect()
    };
    (0..seeds).map(run).collect()
}

/// Over 2,000 families, the share in which a difference is called real, and that by users alone.
fn rates(family: usize, seeds: usize, lead: f64, luck: f64) -> [f64; 2] {
    let mut counts = [0.0; 2];
    for trial in 0..2000 {
        let rng = &mut random(trial, Purpose::Demo, [0, 0]);
        let hardness = Vec::from_iter((0..200).map(|_| 0.5 * rng.random::<f64>()));
        let mut next = |skill| ranker(rng, &hardness, seeds, skill, luck);
        // Pairing the seeds must be safe also where they share nothing.
        let between = if trial % 2 == 0 { Lead::new } else { Lead::seed_by_seed };
        let found =
            differences(&Vec::from_iter((0..family).map(|_| between(&next(lead), &next(0.0)))));
        counts[0] += f64::from(found.iter().any(|each| each.is_significant));
        counts[1] += f64::from(found.iter().any(|each| each.p_users < 0.05));
    }
    counts.map(|count| count / 2000.0)
}

#[test]
fn of_equally_good_rankers_about_one_pair_in_twenty_is_called_different() {
    for (family, seeds) in [(1, 1), (1, 3), (6, 1)] {
        let [rate, _] = rates(family, seeds, 0.0, 0.0);
        println!("{family} pair(s), {seeds} seed(s): {rate}");
        assert!((0.025..0.065).contains(&rate), "{family} pair(s), {seeds} seed(s): {rate}");
    }
    assert!(rates(1, 3, 0.05, 0.0)[0] > 0.9, "a real lead is found");
}

#[test]
fn a_lucky_seed_is_not_taken_for_a_better_model() {
    let [rate, by_users_alone] = rates(1, 3, 0.0, 0.08);
    println!("{rate} against {by_users_alone}");
    assert!(rate < 0.1 && by_users_alone > 0.3, "{rate} against {by_users_alone}");
}

#[test]
fn equal_rankers_and_single_users_give_no_difference_and_no_nan() {
    let [two, one, other] = [vec![0.5, 1.0], vec![1.0], vec![0.0]].map(|run| [run]);
    for found in differences(&[Lead::new(&two, &two), Lead::new(&one, &other)]) {
        assert!(found.p_corrected == 1.0 && found.interval[0] <= 0.0 && found.interval[1] >= 0.0);
    }
}

#[test]
fn what_a_seed_does_to_both_rankers_cancels() {
    let run = |luck: f64| Vec::from_iter((0..50).map(|user| luck + f64::from(user % 7) / 20.0));
    let second = [0.0, 0.2, 0.4].map(run);
    let gain = |(user, value): (usize, &f64)| value + [0.0, 0.02][user % 2];
    let first = second.each_ref().map(|run| Vec::from_iter(run.iter().enumerate().map(gain)));
    let found = differences(&[Lead::seed_by_seed(&first, &second), Lead::new(&first, &second)]);
    assert!(found[0].is_significant && !found[1].is_significant, "{found:?}");
}
