//! Which differences between rankers are more than chance.
//!
//! Chance enters twice: in who the users are, and in the seed. A paired t-test over users covers the
//! first. It would take a lucky seed for a better model, so the variance between seeds is added.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The chance, over all differences together, of calling any real that is not.
const LEVEL: f64 = 0.05;

/// A mean, and the standard deviation of the values around it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    /// The mean.
    pub mean: f64,
    /// The sample standard deviation. One value has none.
    pub sd: Option<f64>,
}

impl Spread {
    /// Of at least one value.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let values = Vec::from_iter(values);
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self { mean, sd: (values.len() > 1).then(|| (squares / (values.len() - 1) as f64).sqrt()) }
    }

    fn variance(self) -> f64 {
        self.sd.map_or(0.0, |sd| sd * sd)
    }
}

/// A variance of a mean, and its degrees of freedom.
type Source = (f64, f64);

/// One ranker's lead over another on the same users. Each comes as runs: for each of its seeds, a
/// value for each user.
///
/// # Panics
/// Its constructors panic if there is no run, or the runs have different numbers of users.
#[derive(Clone, Debug)]
pub struct Lead {
    mean: f64,
    users: Source,
    seeds: Vec<Source>,
}

impl Lead {
    /// For rankers whose seeds have nothing to do with each other.
    pub fn new(first: &[Vec<f64>], second: &[Vec<f64>]) -> Self {
        let [(ours, a), (theirs, b)] = [first, second].map(over_seeds);
        Self::of_users(&minus(&ours, &theirs), vec![a, b])
    }

    /// For two settings of one model, with the same seeds in the same order. What a seed does to
    /// both then cancels.
    pub fn seed_by_seed(first: &[Vec<f64>], second: &[Vec<f64>]) -> Self {
        assert_eq!(first.len(), second.len(), "both have the same seeds");
        let leads = Vec::from_iter(first.iter().zip(second).map(|(a, b)| minus(a, b)));
        let (leads, seeds) = over_seeds(&leads);
        Self::of_users(&leads, vec![seeds])
    }

    fn of_users(leads: &[f64], seeds: Vec<Source>) -> Self {
        let (spread, users) = (Spread::of(leads.iter().copied()), leads.len() as f64);
        Self { mean: spread.mean, users: (spread.variance() / users, users - 1.0), seeds }
    }
}

fn minus(first: &[f64], second: &[f64]) -> Vec<f64> {
    assert_eq!(first.len(), second.len(), "every run has the same users");
    first.iter().zip(second).map(|(a, b)| a - b).collect()
}

/// Each user's mean over the runs, and what whole runs being better or worse does to the overall mean.
fn over_seeds(runs: &[Vec<f64>]) -> (Vec<f64>, Source) {
    let (seeds, users) = (runs.len() as f64, runs[0].len());
    let mean = |user: usize| runs.iter().map(|run| run[user]).sum::<f64>() / seeds;
    let means: Vec<f64> = (0..users).map(mean).collect();
    // A two-way analysis of variance. Users' own noise moves a run's mean too, and is taken out.
    let leads = Vec::from_iter(runs.iter().map(|run| Spread::of(minus(run, &means))));
    let noise = leads.iter().map(|lead| lead.variance()).sum::<f64>() / (seeds - 1.0).max(1.0);
    let between = Spread::of(leads.iter().map(|lead| lead.mean)).variance();
    (means, ((between - noise / users as f64).max(0.0) / seeds, seeds - 1.0))
}

/// How far one ranker is ahead of another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// The first's mean less the second's.
    pub mean: f64,
    /// Its interval. All of a family hold together with 95% confidence (Bonferroni).
    pub interval: [f64; 2],
    /// The two-sided p-value of a paired t-test over users, which leaves seeds out of account.
    pub p_users: f64,
    /// The same with the variance between seeds. With one seed each, the two are equal.
    pub p_value: f64,
    /// That, corrected for the family by Holm's method.
    pub p_corrected: f64,
    /// Whether that is under 5%.
    pub is_significant: bool,
}

/// Tests a family of leads.
pub fn differences(leads: &[Lead]) -> Vec<Difference> {
    let mut found: Vec<_> = leads.iter().map(|lead| difference(lead, leads.len())).collect();
    let mut ascending: Vec<_> = found.iter_mut().collect();
    ascending.sort_by(|a, b| a.p_value.total_cmp(&b.p_value));
    let mut so_far = 0f64;
    for (place, difference) in ascending.into_iter().enumerate() {
        so_far = so_far.max(difference.p_value * (leads.len() - place) as f64).min(1.0);
        (difference.p_corrected, difference.is_significant) = (so_far, so_far < LEVEL);
    }
    found
}

fn difference(&Lead { mean, users, ref seeds }: &Lead, family: usize) -> Difference {
    let test = |sources: &[Source]| {
        let variance: f64 = sources.iter().map(|source| source.0).sum();
        // Satterthwaite's degrees of freedom.
        let shares = sources.iter().filter(|source| source.0 > 0.0);
        let freedom = variance.powi(2) / shares.map(|(part, n)| part * part / n).sum::<f64>();
        match StudentsT::new(0.0, 1.0, freedom) {
            Ok(t) => {
                let reach = t.inverse_cdf(1.0 - LEVEL / (2 * family) as f64) * variance.sqrt();
                (2.0 * t.sf(mean.abs() / variance.sqrt()), reach)
            }
            // One user shows nothing, and every metric is within 0 and 1.
            Err(_) if users.1 < 1.0 => (1.0, 1.0),
            Err(_) => (f64::from(mean == 0.0), 0.0),
        }
    };
    let ((p_users, _), (p_value, reach)) = (test(&[users]), test(&[&[users], &seeds[..]].concat()));
    let interval = [mean - reach, mean + reach];
    Difference { mean, interval, p_users, p_value, p_corrected: p_value, is_significant: false }
}
