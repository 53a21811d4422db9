//! What users have stored keeps working. `tests/stored/README.md` says how the files were made.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::sandbox::Sandbox;

/// A sandbox with a copy of each format version's folder, and the names of its runs.
fn versions() -> Vec<(Sandbox, Vec<String>)> {
    let folders = |path: PathBuf| {
        fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
    };
    let versions =
        folders(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/stored")).map(|version| {
            let sandbox = Sandbox::empty();
            for file in folders(version.clone()).flat_map(|run| fs::read_dir(run).unwrap()) {
                let path = file.unwrap().path();
                sandbox.write(
                    path.strip_prefix(&version).unwrap().to_str().unwrap(),
                    fs::read(&path).unwrap(),
                );
            }
            let runs = sandbox.list(".");
            (sandbox, runs)
        });
    let versions: Vec<_> = versions.collect();
    assert!(!versions.is_empty() && versions.iter().all(|(_, runs)| !runs.is_empty()));
    versions
}

#[test]
fn stored_models_keep_their_top_ten() {
    for (sandbox, runs) in versions() {
        for run in runs {
            let history = "leek-1a@2024-03-01,leek-1c@2024-03-02,leek-1b@2024-04-20";
            let answer = sandbox.json(&format!("recommend {run}/model.seqrec --history {history}"));
            let expected: Value =
                serde_json::from_slice(&sandbox.read(&format!("{run}/top10.json"))).unwrap();
            for place in 0..10 {
                let (found, expected) = (&answer["items"][place], &expected["items"][place]);
                assert_eq!(found["item"], expected["item"], "{run}");
                assert!(
                    (found["score"].as_f64().unwrap() - expected["score"].as_f64().unwrap()).abs()
                        < 1e-4,
                    "{run}"
                );
            }
        }
    }
}

#[test]
fn stored_runs_resume() {
    for (sandbox, runs) in versions() {
        let resumable: Vec<_> = runs
            .iter()
            .filter(|run| sandbox.path(run).join("checkpoint.seqrec").exists())
            .collect();
        assert!(!resumable.is_empty());
        for run in resumable {
            let (_, notes) =
                sandbox.succeeds(&format!("train demo --out {run} --resume --set train.epochs=4"));
            assert!(notes.contains("epoch 4/4") && !notes.contains("epoch 3/4"), "{notes}");
        }
    }
}
