//! Naming devices, and `bench`, in any build.

use seqrec::data::{Counts, synthetic_log};
use serde_json::Value;

use crate::sandbox::Sandbox;

/// The largest difference between the CPU's gradients and those of `devices`, over all models.
#[cfg(any(feature = "wgpu", feature = "cuda", feature = "remote"))]
pub fn gradient_difference(sandbox: &Sandbox, devices: &str) -> f64 {
    let report = sandbox.json(&format!("check --device {devices}"));
    assert_eq!((&report["device"], &report["passes"]), (&devices.into(), &true.into()));
    let models = report["models"].as_array().unwrap();
    assert_eq!(models.len(), seqrec::models::ModelSettings::all().len());
    let largest =
        models.iter().map(|model| model["gradients"].as_f64().unwrap()).fold(0.0, f64::max);
    assert!(largest > 0.0, "equal bits mean that the CPU was compared with itself");
    largest
}

#[test]
fn a_device_that_cannot_be_had_is_refused_by_every_command() {
    let sandbox = Sandbox::with_log();
    let backends = [
        ("wgpu", "wgpu:99", cfg!(feature = "wgpu")),
        ("cuda", "cuda:99", cfg!(feature = "cuda")),
        ("remote", "remote:127.0.0.1:1", cfg!(feature = "remote")),
    ];
    for command in ["train ml-1m", "evaluate m", "recommend m --history 1", "bench", "check"] {
        let refuses =
            |device, cause: &str| sandbox.refuses(&format!("{command} --device {device}"), cause);
        for name in ["gpu", "cuda:x", "wgpu:-1", "cpu:0", "cpu,", "remote:box", "remote::3000"] {
            refuses(name, "use auto, cpu, wgpu[:N], cuda[:N] or remote:HOST:PORT[/N]");
        }
        refuses("cpu,CPU", "cpu is named twice");
        for (feature, name, is_built_in) in backends {
            if !is_built_in {
                refuses(name, &format!("`--features {feature}`"));
            } else if feature != "remote" {
                refuses(name, &format!(" {feature}"));
            }
        }
    }
    sandbox.refuses("check --device cpu", "nothing was checked");
    assert!(sandbox.list("runs").is_empty());
}

#[test]
fn bench_has_a_row_for_each_case() {
    let sandbox = Sandbox::empty();
    let small = "--device cpu --users 300 --items 50 --time 0 --length 5,9";
    let report = sandbox.json(&format!("bench {small} --model sasrec --batch-size 32,100 --epoch"));
    let rows = report["results"].as_array().unwrap();
    let case =
        |row: &Value| ["length", "batch_size", "steps"].map(|key| row[key].as_u64().unwrap());
    assert_eq!(rows.iter().map(case).filter(|case| case[0] == 9).count(), 2);
    for row in rows {
        let [_, batch_size, steps] = case(row);
        // Users with three events have nothing to train on.
        assert!((1..=300_u64.div_ceil(batch_size)).contains(&steps), "{row}");
        let figure = |key: &str| row[key].as_f64().unwrap();
        let epoch = figure("ms_per_step") * steps as f64 / 1e3;
        assert!((epoch / figure("seconds_per_epoch") - 1.0).abs() < 1e-9, "{row}");
        let rates = ["train_events_per_second", "evaluation_users_per_second"];
        let others = ["warm_up_seconds", "recommend_p50_ms", "peak_host_mb"];
        assert!(rates.into_iter().chain(others).all(|key| figure(key) > 0.0), "{row}");
        assert_eq!((figure("launches_per_step"), figure("read_backs_per_step")), (0.0, 0.0));
    }
    let (table, _) = sandbox.succeeds(&format!("bench {small} --model pop"));
    assert!(table.contains("eval users/s") && table.contains("cpu: "), "{table}");

    sandbox.refuses("bench --model sasrek", "unknown model");
    sandbox.refuses("bench --users 100 --events 150", "--events is 150");
    sandbox.refuses("bench --users 99999999999", "the limit is");
}

#[test]
fn the_synthetic_log_has_the_size_that_is_asked_for() {
    for size in
        [Counts { events: 5000, users: 300, items: 1200 }, Counts { events: 4, users: 1, items: 4 }]
    {
        assert_eq!(synthetic_log(size).counts(), size);
    }
}
