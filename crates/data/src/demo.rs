//! A synthetic log in which the next item depends on the time gaps so far.
//!
//! A garden shop sells supplies for five crops at twelve stages of growth. A customer sows on their
//! first visit and keeps to one crop, mostly. What they buy next suits the stage that their plants
//! had reached at their latest visit, which is set by the sum of the gaps up to it. The items so
//! far give away the crop and the earlier stages, but not how much the last gap added. A model
//! that ignores time has to guess that.

use std::collections::HashSet;

use rand::RngExt;

use crate::{Log, Purpose, Timestamp, random};

const USERS: u64 = 4000;
const CROPS: [&str; 5] = ["bean", "chili", "leek", "squash", "tomato"];
const STAGES: i64 = 12;
const DAYS_PER_STAGE: i64 = 20;
/// The products for one crop and stage, each entry being equally likely.
const PRODUCTS: [char; 12] = ['a', 'a', 'a', 'a', 'b', 'b', 'b', 'c', 'c', 'd', 'e', 'f'];
/// 2024-01-01, in days since 1970.
const FIRST_DAY: i64 = 19_723;

/// The `demo` dataset. It is the same on every machine and for every training seed.
///
/// An item's id is its crop, its stage and a letter, such as `leek-3a`. Nobody buys one twice.
/// Its category is its crop.
pub fn demo_log() -> Log {
    let (mut log, mut crops) = (Log::default(), HashSet::new());
    for user in 1..=USERS {
        let mut rng = random(0, Purpose::Demo, [user, 0]);
        let sown = FIRST_DAY + rng.random_range(0..120);
        let own_crop = rng.random_range(0..CROPS.len() as u32);
        let (mut bought, mut age, mut stage) = (HashSet::new(), 0, 1);
        for visit in 0..rng.random_range(6..=14) {
            let item = loop {
                let is_own = rng.random_bool(0.95);
                let crop = if is_own { own_crop } else { rng.random_range(0..CROPS.len() as u32) };
                let product = PRODUCTS[rng.random_range(0..PRODUCTS.len() as u32) as usize];
                let item = format!("{}-{stage}{product}", CROPS[crop as usize]);
                if bought.insert(item.clone()) {
                    crops.insert((item.clone(), CROPS[crop as usize]));
                    break item;
                }
            };
            log.push(
                &user.to_string(),
                &item,
                Timestamp::from_micros((sown + age) * Timestamp::DAY),
            );
            stage = 1 + age / DAYS_PER_STAGE;
            if stage > STAGES {
                break;
            }
            age += if visit == 0 || rng.random_bool(0.35) { 1 } else { rng.random_range(15..=60) };
        }
    }
    Log { categories: Some(crops.into_iter().collect()), ..log }
}
