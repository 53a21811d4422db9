//! Any bytes as a model file: as they are, and with lengths and a checksum that fit them.
#![no_main]

use seqrec::{Recommender, Request, Timestamp, device_named};

fn resealed(bytes: &[u8]) -> Option<Vec<u8>> {
    let content = bytes.get(28..bytes.len().checked_sub(8)?)?;
    let mut values = serde_json::Deserializer::from_slice(content).into_iter::<serde_json::Value>();
    values.next()?.ok()?;
    let lengths = [values.byte_offset(), content.len() - values.byte_offset()];
    let lengths = lengths.map(|length| (length as u64).to_le_bytes());
    let sealed = [&bytes[..12], lengths.as_flattened(), content].concat();
    Some([&sealed[..], &xxhash_rust::xxh3::xxh3_64(&sealed).to_le_bytes()].concat())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let device = device_named("cpu").unwrap();
    for bytes in [Some(bytes), resealed(bytes).as_deref()].into_iter().flatten() {
        let Ok(model) = Recommender::from_bytes(bytes, &device) else { continue };
        let times = (0..3).map(|day| Timestamp::from_micros(day * Timestamp::DAY));
        let _ = model.recommend(&Request::new(model.items().names().zip(times)));
        let _ = model.recommend(&Request::in_order([""; 0]));
        let _ = seqrec::Config::from_toml(model.config());
    }
});
