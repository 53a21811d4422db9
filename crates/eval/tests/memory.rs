//! Alone in its program, because it counts every allocation.

use burn::tensor::Device;
use seqrec_data::*;
use seqrec_eval::{EvalSettings, Scorer, evaluate};
use seqrec_models::SasRecConfig;

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

#[test]
fn ten_times_the_users_need_the_same_scoring_memory() {
    let events: Vec<_> =
        (0..20).map(|n| Event { item: ItemId(n), time: Timestamp::from_micros(0) }).collect();
    let model = SasRecConfig::new(&TrainingStats::fit(&[], 5000)).init(&Device::flex()).unwrap();
    let scorer = Scorer::new(&model, None);
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let peak = |users| {
        let case =
            |user| Case { user: UserId(user), history: History::new(&events), target: ItemId(99) };
        let cases: Vec<_> = (0..users).map(case).collect();
        HEAP.reset_peak_usage();
        let before = HEAP.current_usage();
        one_thread
            .install(|| evaluate(&scorer, &cases, Stage::Test, &EvalSettings::default()))
            .unwrap();
        HEAP.peak_usage() - before
    };
    let (few, many) = (peak(300), peak(3000));
    // Each user adds a record of their ranks. Their scores would be 20,000 bytes.
    assert!(many < few + 2700 * 100, "{few} bytes for 300 users and {many} for 3000");
}
