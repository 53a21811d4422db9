//! A running average of the weights (Shamir and Zhang's polynomial decay, ICML 2013).
//!
//! Its span grows with the run, so one setting suits a run of two epochs and one of two hundred.

use seqrec_models::Weights;

/// The weights are sampled about this often. A sample costs a pass over the whole catalogue.
const SAMPLES_PER_EPOCH: usize = 8;

/// Whether the weights are sampled after `steps` steps of an epoch. Its last step always is.
pub(crate) fn is_sampled(steps: usize, per_epoch: usize) -> bool {
    let samples = |steps: usize| steps * SAMPLES_PER_EPOCH / per_epoch;
    samples(steps) > samples(steps - 1)
}

/// Moves `average` towards `latest`, the weights after `steps` steps in all. The samples' mean age
/// then is about `age` of those steps.
pub(crate) fn include<'a>(
    average: &mut Weights,
    latest: impl Iterator<Item = (&'a str, &'a [f32])>,
    [steps, per_epoch]: [usize; 2],
    age: f64,
) {
    let samples = (steps * SAMPLES_PER_EPOCH / per_epoch).min(steps) as f64;
    let power = age.recip() - 2.0;
    let share = ((power + 1.0) / (samples + power)) as f32;
    for (name, latest) in latest {
        let average = average.0.get_mut(name).into_iter().flat_map(|array| &mut array.values);
        average.zip(latest).for_each(|(average, latest)| *average += share * (latest - *average));
    }
}
