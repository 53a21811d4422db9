//! The size of each of Adam's steps, and of many steps without a gradient together.

pub(crate) const BETA1: f64 = 0.9;
pub(crate) const BETA2: f64 = 0.98;
const EPSILON: f64 = 1e-8;

/// Steps after which momentum has died away: `(BETA1 / sqrt(BETA2))^200` is 5e-9.
const MOMENTUM_STEPS: u32 = 200;
/// Steps after which nothing is left of either moment. Sizes are worked out this many at a time.
const SETTLED: u32 = 4096;

/// How the learning rate changes, and how much it decays the weights.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Schedule {
    /// The highest rate.
    pub learning_rate: f64,
    /// The rate rises in a straight line over this many steps.
    pub warmup_steps: u64,
    /// It falls along half a cosine to [`Self::FLOOR`] at this step, and stays there. 0 is never.
    pub decay_steps: u64,
    /// Each step takes this times the rate of a weight away (AdamW: Loshchilov and Hutter, 2019).
    pub weight_decay: f64,
}

impl Schedule {
    /// The share of the rate that is left after its decay.
    pub const FLOOR: f64 = 0.02;
    /// The most that a step may take of a weight. Momentum must fade faster, for rows to catch up.
    pub const MOST_DECAY: f64 = 0.01;

    /// The rate of step number `step`, from 1.
    pub fn rate(&self, step: u32) -> f64 {
        let done = |steps: u64| (f64::from(step) / steps.max(1) as f64).min(1.0);
        let angle =
            std::f64::consts::PI * if self.decay_steps > 0 { done(self.decay_steps) } else { 0.0 };
        let decayed = (1.0 - Self::FLOOR) * (1.0 - angle.cos()) / 2.0;
        self.learning_rate * done(self.warmup_steps) * (1.0 - decayed)
    }
}

/// Adam's step sizes, with betas 0.9 and 0.98 and epsilon 1e-8.
#[derive(Clone, Debug)]
pub struct Adam {
    schedule: Schedule,
    /// By step number, from 0.
    sizes: Vec<StepSize>,
    /// By number of missed steps.
    decays: Vec<Decay>,
}

/// A step makes a weight `kept * weight - rate * first / (sqrt(second) + epsilon)`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StepSize {
    pub rate: f32,
    pub epsilon: f32,
    /// For a weight that decays. For others it is 1.
    pub kept: f32,
    /// The logarithm of the product of `kept` up to this step.
    kept_so_far: f64,
    /// All later updates together, if no gradient follows, per `first / sqrt(second)`. The second
    /// is for a weight that decays, and has the decay up to each update undone.
    coasting: [f64; 2],
}

/// What remains of the moments, and of `first / sqrt(second)`, after steps without a gradient.
#[derive(Clone, Copy, Debug)]
struct Decay {
    first: f32,
    second: f32,
    ratio: f64,
}

impl Adam {
    /// Adam at a constant learning rate, without weight decay.
    pub fn new(learning_rate: f64) -> Self {
        Self::scheduled(Schedule { learning_rate, ..Schedule::default() })
    }

    /// Adam on a schedule. Call [`Self::reach`] before each step.
    pub fn scheduled(schedule: Schedule) -> Self {
        assert!(schedule.learning_rate * schedule.weight_decay <= Schedule::MOST_DECAY);
        // Flushed, because subnormal numbers are slow.
        let remains = |beta: f64, steps| Some(beta.powi(steps) as f32).filter(|&x| x > 1e-12);
        let decays = (0..SETTLED as i32).map(|steps| Decay {
            first: remains(BETA1, steps).unwrap_or(0.0),
            second: remains(BETA2, steps).unwrap_or(0.0),
            ratio: (BETA1 / BETA2.sqrt()).powi(steps),
        });
        let mut adam = Self { schedule, sizes: Vec::new(), decays: decays.collect() };
        adam.work_out_more();
        adam
    }

    /// Works out the sizes up to step number `step`, unless they have stopped changing.
    pub fn reach(&mut self, step: u32) {
        let Schedule { warmup_steps, decay_steps, .. } = self.schedule;
        let last_change = warmup_steps.max(decay_steps);
        while self.sizes.len() as u64 <= last_change.min(step.into()) {
            self.work_out_more();
        }
    }

    fn work_out_more(&mut self) {
        let (schedule, start) = (self.schedule, self.sizes.len());
        let power = |beta: f64, step: u32| beta.powi(step.min(SETTLED) as i32);
        let correction = |step| (1.0 - power(BETA2, step)).sqrt();
        let rate = |step| schedule.rate(step) * correction(step) / (1.0 - power(BETA1, step));
        let kept = |step| (1.0 - schedule.rate(step) * schedule.weight_decay) as f32;
        let (ratio, mut coasting) = (BETA1 / BETA2.sqrt(), [0.0; 2]);
        for step in (start as u32..start as u32 + SETTLED + MOMENTUM_STEPS).rev() {
            coasting = coasting.map(|later| ratio * (rate(step + 1) + later));
            coasting[1] /= f64::from(kept(step + 1));
            let (rate, epsilon) = (rate(step) as f32, (EPSILON * correction(step)) as f32);
            self.sizes.push(StepSize {
                rate,
                epsilon,
                kept: kept(step),
                kept_so_far: 0.0,
                coasting,
            });
        }
        self.sizes[start..].reverse();
        self.sizes.truncate(start + SETTLED as usize);
        for step in start.max(1)..self.sizes.len() {
            let kept = f64::from(self.sizes[step].kept).ln();
            self.sizes[step].kept_so_far = self.sizes[step - 1].kept_so_far + kept;
        }
    }

    #[inline(always)]
    fn entry(&self, step: u32) -> &StepSize {
        &self.sizes[(step as usize).min(self.sizes.len() - 1)]
    }

    /// The size of step number `step`, for a weight that `decays` or not.
    #[inline(always)]
    pub(crate) fn size(&self, step: u32, decays: bool) -> StepSize {
        let size = *self.entry(step);
        StepSize { kept: if decays { size.kept } else { 1.0 }, ..size }
    }

    fn kept_up_to(&self, step: u32) -> f64 {
        let (size, beyond) =
            (self.entry(step), (step as usize + 1).saturating_sub(self.sizes.len()));
        size.kept_so_far + if beyond > 0 { beyond as f64 * f64::from(size.kept).ln() } else { 0.0 }
    }

    /// The steps after `taken` up to `step` as one, if they have no gradient, and what they leave
    /// of the moments. Both decay geometrically, so the updates are one multiple of their ratio.
    #[inline(always)]
    pub(crate) fn missed(&self, taken: u32, step: u32, decays: bool) -> (StepSize, [f32; 2]) {
        let decay = self.decays[((step - taken) as usize).min(self.decays.len() - 1)];
        let decays = decays && self.schedule.weight_decay > 0.0;
        let kept =
            if decays { (self.kept_up_to(step) - self.kept_up_to(taken)).exp() } else { 1.0 };
        let coasting = |step| self.entry(step).coasting[usize::from(decays)];
        let rate = (kept * coasting(taken) - decay.ratio * coasting(step)) as f32;
        let size = StepSize { rate, kept: kept as f32, ..*self.entry(taken + 1) };
        (size, [decay.first, decay.second])
    }
}
