//! The program on each GPU backend that is built in. A software adapter will do.

use seqrec::models::ModelSettings;
use seqrec::{DeviceInfo, built_in_backends, device_named};
use serde_json::Value;

use crate::devices::gradient_difference;
use crate::sandbox::{QUICK, Sandbox, movielens, skip};

fn gpus() -> Vec<DeviceInfo> {
    let backends = built_in_backends().into_iter().filter(|&backend| backend != "cpu");
    let opened = backends.filter_map(|backend| device_named(backend).map_err(skip).ok());
    opened.map(|device| DeviceInfo::of(&device)).collect()
}

fn assert_near(actual: &Value, expected: &Value) {
    let difference = actual.as_f64().unwrap() - expected.as_f64().unwrap();
    assert!(difference.abs() <= 1e-3, "{actual} against {expected}");
}

#[test]
fn every_model_agrees_with_the_cpu_alone_and_sharing_a_batch() {
    let sandbox = Sandbox::empty();
    for DeviceInfo { name, .. } in gpus() {
        assert!(gradient_difference(&sandbox, &name) <= 1e-3);
        assert!(gradient_difference(&sandbox, &format!("{name},cpu")) <= 1e-4);
    }
}

#[test]
fn a_short_run_on_the_demo_learns() {
    let sandbox = Sandbox::empty();
    let ndcg = |report: &Value| report["test"]["full"]["ndcg@10"].as_f64().unwrap();
    let floor = ndcg(&sandbox.json("train demo --model pop"));
    for DeviceInfo { name, .. } in gpus() {
        let report = sandbox
            .json(&format!("train demo --model sasrec --set train.epochs=3 --device {name}"));
        assert_eq!(report["device"], name);
        assert!(ndcg(&report) > floor + 0.05, "{} against {floor}", ndcg(&report));
    }
}

#[test]
fn each_loss_and_way_of_training_goes_as_on_the_cpu() {
    let losses = ["gbce", "bpr", "bpr-max", "sampled-softmax", "softmax"];
    let options = "--set train.clip_norm=0.5 --set train.weight_decay=2 --set train.warmup_steps=3 \
                   --set train.decay_epochs=2 --set model.blocks=1";
    let runs = losses.map(|loss| format!("sasrec --set train.loss={loss}"));
    let runs = [&runs[..], &[format!("tempo {options}"), "hstu --request-time".into()]].concat();
    for DeviceInfo { name, .. } in gpus() {
        let sandbox = Sandbox::with_log();
        for (number, settings) in runs.iter().enumerate() {
            let [found, expected] = [&name, "cpu"].map(|device| {
                let run = format!("{number}-{}", &device[..3]);
                let report = sandbox.json(&format!(
                    "train ml-1m --model {settings} {QUICK} --device {device} --out {run}"
                ));
                let history =
                    String::from_utf8(sandbox.read(&format!("{run}/history.csv"))).unwrap();
                let loss = history.lines().last().unwrap().split(',').nth(1).unwrap();
                (loss.parse::<f64>().unwrap(), report["test"]["full"]["mrr"].clone())
            });
            assert!(
                (found.0 / expected.0 - 1.0).abs() < 1e-3,
                "{settings}: {found:?} {expected:?}"
            );
            assert_near(&found.1, &expected.1);
        }
    }
}

#[test]
fn model_files_and_checkpoints_move_between_devices() {
    for DeviceInfo { name: gpu, .. } in gpus() {
        let sandbox = Sandbox::with_log();
        // This one has a reverse model, an L2 term and a prior.
        let settings = "--model setsrec --set model.reverse_epochs=2 --set model.short_below=8 \
                        --set train.l2=0.001 --set train.validate_every=1";
        let train = |more: &str| sandbox.json(&format!("train ml-1m {QUICK} {settings} {more}"));
        let straight = train("--out straight --set train.epochs=3");
        train(&format!("--out moved --set train.epochs=1 --device {gpu}"));
        train("--out moved --resume");
        let moved = train(&format!("--out moved --resume --set train.epochs=3 --device {gpu}"));
        let losses = |run| {
            let history = String::from_utf8(sandbox.read(&format!("{run}/history.csv"))).unwrap();
            let loss = |line: &str| line.split(',').nth(1).unwrap().parse::<Value>().unwrap();
            history.lines().skip(1).map(loss).collect::<Vec<_>>()
        };
        assert_eq!(losses("moved").len(), 3);
        losses("moved").iter().zip(&losses("straight")).for_each(|(a, b)| assert_near(a, b));

        for (run, report, device) in [("straight", straight, &gpu[..]), ("moved", moved, "cpu")] {
            let again = sandbox.json(&format!("evaluate {run}/model.seqrec --device {device}"));
            assert_eq!(again["device"], device);
            for ranking in ["sampled", "full"] {
                assert_near(
                    &again["test"][ranking]["ndcg@10"],
                    &report["test"][ranking]["ndcg@10"],
                );
            }
        }
        for (ask, count) in [
            ("recommend moved/model.seqrec --history 3@100,4@9000 --deny 5,6", 36),
            ("recommend moved/model.seqrec --history 3@100,4@9000 --allow 4,5,6", 2),
            ("similar moved/model.seqrec 3", 39),
        ] {
            let [actual, expected] = [&gpu[..], "cpu"].map(|device| {
                let answer = sandbox.json(&format!("{ask} -k 99 --device {device}"));
                answer["items"].as_array().unwrap().clone()
            });
            assert_eq!((actual.len(), expected.len()), (count, count));
            for (actual, expected) in actual.iter().zip(&expected) {
                assert_eq!(actual["item"], expected["item"]);
                assert_near(&actual["score"], &expected["score"]);
            }
        }
    }
}

#[test]
fn a_second_is_seen_at_todays_dates() {
    for DeviceInfo { name, .. } in gpus() {
        let sandbox = Sandbox::with_log();
        sandbox.json(&format!("train ml-1m --model tisasrec {QUICK} --out run"));
        let scores = |start: i64, last_gap: i64| {
            let history = format!("1@{start},2@{},3@{}", start + 1, start + 1 + last_gap);
            sandbox.json(&format!("recommend run/model.seqrec --history {history} --device {name}"))
        };
        assert_eq!(scores(1_800_000_001, 2), scores(1, 2));
        assert_ne!(scores(1_800_000_001, 2), scores(1_800_000_001, 3));
    }
}

#[test]
fn kernels_at_least_halve_the_launches_and_steps_read_nothing_back() {
    let sandbox = Sandbox::empty();
    let models = ModelSettings::all().into_iter().map(|model| model.name());
    // The others have nothing to train, or ops that have no kernel.
    let others = ["pop", "caser", "gru4rec", "gru4rec-plus"];
    let models = models.filter(|name| !others.contains(name)).collect::<Vec<_>>().join(",");
    for DeviceInfo { name, .. } in gpus() {
        let rows = |more| {
            let small =
                "--users 48 --items 20 --length 6 --events 900 --batch-size 6 --preset demo";
            // Averaging reads the weights eight times an epoch, which here is every step.
            let more = format!("--time 0 --set train.averaging=0 {more}");
            let report =
                sandbox.json(&format!("bench --device {name} --model {models} {small} {more}"));
            report["results"].as_array().unwrap().clone()
        };
        for (tuned, plain) in rows("").iter().zip(&rows("--plain")) {
            let launches = |row: &Value| row["launches_per_step"].as_f64().unwrap();
            assert!(
                0.0 < launches(tuned) && 2.0 * launches(tuned) <= launches(plain),
                "{tuned} {plain}"
            );
            assert_eq!(
                (&tuned["read_backs_per_step"], &plain["read_backs_per_step"]),
                (&0.0.into(), &1.0.into())
            );
        }
    }
}

#[test]
fn running_out_of_memory_is_said_plainly_and_the_run_goes_on_elsewhere() {
    // One buffer of this run is past a software adapter's limit. A real card may well hold it.
    for DeviceInfo { name, .. } in gpus().into_iter().filter(|gpu| gpu.is_software) {
        let sandbox = Sandbox::empty();
        let long: Vec<_> = (0..3000).map(|n| (0, n % 200, i64::from(n))).collect();
        sandbox.write("datasets/ml-1m/ratings.dat", movielens(&long));
        let train = "train ml-1m --model sasrec --set data.min_events=1 --set model.max_len=3000 \
                     --set model.dim=8 --set model.heads=8 --set model.blocks=1 --set train.epochs=1";
        let advice = "ran out of memory. To continue runs";
        sandbox.refuses(&format!("{train} --device {name}"), advice);
        assert_eq!(sandbox.json(&format!("{train} --resume"))["epochs"], 1);
    }
}

#[test]
fn auto_takes_the_best_real_device() {
    let best =
        gpus().into_iter().find(|gpu| !gpu.is_software).map_or("cpu".to_owned(), |gpu| gpu.name);
    let (report, notes) = Sandbox::empty().succeeds("train demo --model pop --json --device auto");
    assert_eq!(report.parse::<Value>().unwrap()["device"], best);
    assert!(notes.contains(&format!("Training pop on {best}")), "{notes}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_missing_driver_is_one_line() {
    for backend in built_in_backends().into_iter().filter(|&backend| backend != "cpu") {
        let sandbox = Sandbox::empty();
        let mut command = sandbox.command(&format!("train demo --device {backend}"));
        for list in ["VK_ICD_FILENAMES", "VK_DRIVER_FILES", "__EGL_VENDOR_LIBRARY_FILENAMES"] {
            command.env(list, sandbox.path("none.json"));
        }
        let output = command.env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(
            notes.starts_with(&format!("error: no {backend} device was found: install")),
            "{notes}"
        );
        assert_eq!((output.status.code(), notes.lines().count()), (Some(1), 1), "{notes}");
    }
}
