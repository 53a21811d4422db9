use burn::module::Param;
use burn::optim::decay::WeightDecayConfig;
use burn::optim::{AdamConfig, AdamWConfig, GradientsParams};
use burn::tensor::{Device, Tensor, TensorData};

use super::{assert_close, on_each_arch, random_values, values};
use crate::{Adam, AdamState, RowGradient, Schedule};

const RATE: f64 = 1e-3;
const CONSTANT: Schedule =
    Schedule { learning_rate: RATE, warmup_steps: 0, decay_steps: 0, weight_decay: 0.0 };

/// Row `r` gets a gradient every `r + 1` steps, and the last row never does.
fn touched(rows: usize, step: u32) -> Vec<u32> {
    (0..rows as u32 - 1).filter(|row| (step - 1).is_multiple_of(row + 1)).collect()
}

fn gradient(touched: &[u32], width: usize, step: u32) -> Vec<f32> {
    // Well above epsilon, which catching up approximates.
    let values = random_values(touched.len() * width, step.into());
    values.iter().map(|g| 0.01 * g + 0.001 * g.signum()).collect()
}

/// Burn's own dense Adam or AdamW, given zeros for the rows that a step does not touch.
fn dense(
    start: &[f32],
    [rows, width]: [usize; 2],
    l2: f32,
    schedule: Schedule,
    steps: u32,
) -> Vec<f32> {
    let device = Device::flex().autodiff();
    let mut table: Param<Tensor<2>> =
        Param::from_data(TensorData::new(start.to_vec(), [rows, width]), &device);
    let config = AdamConfig::new().with_beta_2(0.98).with_epsilon(1e-8);
    let mut optimizer = config.with_weight_decay(Some(WeightDecayConfig::new(2.0 * l2))).init();
    let config = AdamWConfig::new().with_beta_2(0.98).with_epsilon(1e-8);
    let mut decoupled = config.with_weight_decay(schedule.weight_decay as f32).init();
    for step in 1..=steps {
        let touched = touched(rows, step);
        let mut whole = vec![0.0; rows * width];
        for (&row, grad) in touched.iter().zip(gradient(&touched, width, step).chunks(width)) {
            whole[row as usize * width..][..width].copy_from_slice(grad);
        }
        let whole = Tensor::<2>::from_data(TensorData::new(whole, [rows, width]), &device);
        let grads = GradientsParams::from_grads((table.val() * whole).sum().backward(), &table);
        let optimizer = if l2 > 0.0 { &mut optimizer } else { &mut decoupled };
        table = optimizer.step(schedule.rate(step), table, grads);
    }
    values(table.val())
}

#[test]
fn rows_that_catch_up_end_where_dense_adam_does() {
    let decaying = Schedule { warmup_steps: 20, decay_steps: 250, weight_decay: 2.0, ..CONSTANT };
    // Beyond the first sizes that are worked out, and then beyond the last.
    let long = Schedule { decay_steps: 4200, weight_decay: 0.2, ..CONSTANT };
    let cases = [
        ([300, 19], 0.0, CONSTANT, 320),
        ([300, 19], 5e-5, CONSTANT, 320),
        ([4, 3], 1e-2, CONSTANT, 320),
        ([300, 19], 0.0, decaying, 320),
        ([9, 2], 0.0, long, 8300),
    ];
    for (shape @ [rows, width], l2, schedule, steps) in cases {
        let start = random_values(rows * width, 0);
        let expected = dense(&start, shape, l2, schedule, steps);
        on_each_arch(|arch| {
            let mut adam = Adam::scheduled(schedule);
            let mut state = AdamState { decays: true, ..AdamState::new(start.clone(), rows, l2) };
            for step in 1..=steps {
                adam.reach(step);
                let rows = touched(rows, step);
                // Two halves, as two threads would deliver them.
                let half: Vec<f32> = gradient(&rows, width, step).iter().map(|g| g / 2.0).collect();
                state.catch_up(&adam, step - 1, &[&rows[..rows.len() / 2]]);
                state.step(&adam, step, &[RowGradient { rows: &rows, values: &half }; 2]);
            }
            state.catch_up_all(&adam, steps);
            assert_close(
                &state.weights,
                &expected,
                2e-5,
                &format!("l2 {l2}, {schedule:?} on {arch:?}"),
            );
        });
    }
}

#[test]
fn a_step_leaves_untouched_rows_alone() {
    let (adam, mut state) = (Adam::new(RATE), AdamState::new(vec![1.0; 6], 3, 1e-2));
    state.step(&adam, 1, &[RowGradient { rows: &[1], values: &[0.5, -0.5] }]);
    assert_eq!(state.steps, [0, 1, 0]);
    assert_close(&state.weights, &[1.0, 1.0, 0.999, 1.001, 1.0, 1.0], 1e-6, "weights");
}

#[test]
fn the_rate_rises_falls_and_stays() {
    let warming = Schedule { warmup_steps: 4, ..CONSTANT };
    assert_eq!([1, 2, 4, 9000].map(|step| warming.rate(step) / RATE), [0.25, 0.5, 1.0, 1.0]);
    let falling = [50, 100, 9000].map(|step| Schedule { decay_steps: 100, ..CONSTANT }.rate(step));
    assert_close(&falling.map(|rate| (rate / RATE) as f32), &[0.51, 0.02, 0.02], 1e-7, "rates");
}
