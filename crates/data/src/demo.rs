//! A synthetic log in which the next item depends on the time gaps so far.
//!
//! A shop has two shelves of 200 slots. A user walks along the slots, a few at a time. One who
//! came back within minutes takes the next item from the `quick` shelf; one who stayed away for
//! days takes it from the `planned` shelf. Gaps are drawn independently of everything else, so the
//! items alone do not tell the shelf, and a model that ignores time has to guess it.

use rand::RngExt;

use crate::{Log, Purpose, Timestamp, random};

const USERS: u64 = 2000;
const SLOTS: u32 = 200;
/// How far a user walks, each entry being equally likely.
const STRIDES: [u32; 10] = [1, 1, 1, 1, 2, 2, 2, 3, 3, 4];
/// The chance of a jump further along, and separately of taking from the other shelf.
const SURPRISE: f64 = 0.05;
/// 2024-01-01.
const START: i64 = 1_704_067_200;
const DAY: i64 = 86_400;

/// The `demo` dataset. It is the same on every machine and for every training seed.
pub fn demo_log() -> Log {
    let mut log = Log::default();
    for user in 1..=USERS {
        let mut rng = random(0, Purpose::Demo, [user, 0]);
        let mut second = START + rng.random_range(0..180 * DAY);
        let first_slot = rng.random_range(0..SLOTS);
        let (mut walked, mut hurried, mut next_hurried) = (0, rng.random_bool(0.5), false);
        // Nobody walks all the way round, so nobody takes an item twice.
        for _ in 0..rng.random_range(6..=30) {
            let shelf = if hurried != rng.random_bool(SURPRISE) { "quick" } else { "planned" };
            let item = format!("{shelf}-{}", (first_slot + walked) % SLOTS);
            log.push(&user.to_string(), &item, Timestamp::from_micros(second * Timestamp::SECOND));

            walked += if rng.random_bool(SURPRISE) {
                rng.random_range(5..30)
            } else {
                STRIDES[rng.random_range(0..STRIDES.len())]
            };
            if walked >= SLOTS {
                break;
            }
            // The gap before an event decides the item after it.
            hurried = next_hurried;
            next_hurried = rng.random_bool(0.5);
            second += rng.random_range(if next_hurried { 60..300 } else { 2 * DAY..7 * DAY });
        }
    }
    log
}
