//! The guide "Your own data" works as it is printed.

use std::fs;

use seqrec::{Recommender, device_named};

use crate::sandbox::Sandbox;

#[path = "../../examples/service.rs"]
#[allow(dead_code, reason = "`tests/install.sh` runs its `main`")]
mod service;

const GUIDE: &str = include_str!("../../docs/your-own-data.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    GUIDE.split("```").filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_study_in_the_docs_runs() {
    let page = include_str!("../../docs/studies.md");
    let sandbox = Sandbox::empty();
    sandbox.write("s.toml", page.split("```").nth(1).unwrap().strip_prefix("toml").unwrap());
    let rows = sandbox.json("study s.toml")["sections"][0]["comparison"]["rows"].clone();
    assert_eq!(rows[4]["label"], "tempo dim=32");
}

#[test]
fn the_guides_commands_and_its_service_run() {
    let sandbox = Sandbox::empty();
    for file in
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop")).unwrap().flatten()
    {
        sandbox.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    sandbox.refuses("inspect export.csv", "--user-col");
    sandbox.refuses("inspect export.csv --user-col Shopper", "the value is empty");
    for command in blocks("sh").flat_map(str::lines) {
        sandbox.succeeds(command.strip_prefix("seqrec ").unwrap());
    }
    let [pop, first, june] = ["pop", "first", "june"].map(|run| {
        let metrics: serde_json::Value =
            serde_json::from_slice(&sandbox.read(&format!("runs/{run}/metrics.json"))).unwrap();
        metrics["test"]["full"]["ndcg@10"].as_f64().unwrap()
    });
    assert!(first.min(june) > 3.0 * pop, "{pop} {first} {june}");

    assert!(include_str!("../../examples/service.rs").ends_with(blocks("rust").next().unwrap()));
    let model =
        Recommender::load(sandbox.path("runs/shop/model.seqrec"), &device_named("cpu").unwrap())
            .unwrap();
    let now = "2024-06-01".parse().unwrap();
    assert!(
        service::handle(&model, &[("0111", now), ("0121", now)])
            .unwrap()
            .contains(&"0131".to_owned())
    );
}
