//! `seqrec compare`, and the ranks that it reads.

use seqrec::data::files::read_columns;
use serde_json::{Value, json};

use crate::sandbox::{QUICK, Sandbox, csv, movielens, rows};

const SASREC: &str = "train ml-1m --model sasrec";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn seeds_share_a_row_whose_figures_are_their_runs() {
    let sandbox = Sandbox::with_log();
    let train = |more: &str| sandbox.json(&format!("{SASREC} {QUICK} {more}"));
    let runs = [train("--out a"), train("--seed 1 --out b"), train("--set model.dim=4 --out c")];
    let pop = sandbox.json("train ml-1m --model pop --out d");
    let found = sandbox.json("compare a c d b --metric MRR --ranking full");

    let rows = found["rows"].as_array().unwrap();
    let labels = Vec::from_iter(rows.iter().map(|row| row["label"].as_str().unwrap()));
    assert_eq!(
        (labels, &rows[0]["seeds"]),
        (vec!["sasrec dim=8", "sasrec dim=4", "pop"], &json!([0, 1]))
    );
    for ranking in ["sampled", "full"] {
        for metric in ["hr@5", "hr@10", "ndcg@5", "ndcg@10", "mrr"] {
            let [a, b] = [0, 1].map(|n| number(&runs[n]["test"][ranking][metric]));
            let spread = &rows[0][ranking][metric];
            assert!((number(&spread["mean"]) - a.midpoint(b)).abs() < 1e-12);
            assert!((number(&spread["sd"]) - (a - b).abs() / 2f64.sqrt()).abs() < 1e-12);
        }
    }
    let mrr = |row: usize| number(&rows[row]["full"]["mrr"]["mean"]);
    assert_eq!(found["differences"].as_array().unwrap().len(), 3);
    assert!((number(&found["differences"][1]["mean"]) - (mrr(0) - mrr(2))).abs() < 1e-12);
    assert_eq!(rows[2]["catalogue_coverage"]["mean"], pop["catalogue_coverage"]);
    for slices in
        ["by_history_length", "by_item_popularity"].map(|by| found[by].as_array().unwrap())
    {
        let sum = slices
            .iter()
            .map(|slice| number(&slice["users"]) * number(&slice["values"][1]["mean"]));
        assert!(slices.len() > 2 && (sum.sum::<f64>() / 120.0 - mrr(1)).abs() < 1e-12);
    }
    assert_eq!(found["by_history_length"][0]["range"], json!([4, 6]));

    train("--seed 2 --max-time 0 --out cut");
    assert_eq!(sandbox.json("compare a b cut")["rows"][1]["label"], "sasrec out_of_time=true");
    let against = sandbox.json("compare a c d --against pop")["differences"].clone();
    assert!(against[1]["first"] == "pop" && against.get(2).is_none(), "{against}");
    let mean = format!("{:.4}", number(&rows[1]["sampled"]["ndcg@10"]["mean"]));
    for (format, mark) in [("table", "  "), ("markdown", "|--:|"), ("latex", "\\midrule")] {
        let (output, _) = sandbox.succeeds(&format!("compare a b c d --format {format}"));
        assert!(output.contains(mark) && output.contains(&mean), "{output}");
    }
    let (table, _) = sandbox.succeeds("compare a b c d --format csv");
    let line = format!(",ml-1m,figures,sasrec dim=4,,,full mrr,{},,,,\n", mrr(1));
    assert!(table.starts_with("part,data,table,model,") && table.contains(&line), "{table}");
}

#[test]
fn the_stored_lists_are_what_recommend_gives_and_hold_the_target_at_its_rank() {
    let (sandbox, log) = (Sandbox::with_log(), rows(120, 40));
    let report = sandbox.json(&format!("{SASREC} {QUICK} --out run"));
    let names = [
        "user",
        "target",
        "full_rank",
        "top_1",
        "top_2",
        "top_3",
        "top_4",
        "top_5",
        "top_6",
        "top_7",
        "top_8",
        "top_9",
        "top_10",
    ];
    let stored = read_columns(&sandbox.path("run/ranks.parquet"), names).unwrap();
    let mut listed = std::collections::HashSet::new();
    for [_, target, rank, top @ ..] in &stored {
        let place = top.iter().position(|item| item == target).map(|place| place + 1);
        assert_eq!(place, rank.parse().ok().filter(|&rank| rank <= 10));
        listed.extend(top);
    }
    assert_eq!(
        (stored.len(), listed.len() as f64 / 40.0),
        (120, number(&report["catalogue_coverage"]))
    );
    let history = Vec::from_iter(log[..4].iter().map(|row| row.1.to_string())).join(",");
    let answer = sandbox.json(&format!("recommend run/model.seqrec --history {history}"));
    assert!((0..10).all(|n| answer["items"][n]["item"] == stored[0][3 + n]));
}

#[test]
fn runs_that_differ_in_data_or_protocol_are_refused_by_name() {
    let sandbox = Sandbox::with_log();
    sandbox.write("other.dat", movielens(&rows(121, 40)));
    sandbox.succeeds(&format!("{SASREC} {QUICK} --out first"));
    let changes = [
        ("--set data.file=other.dat", "the data's fingerprint is"),
        ("--set data.min_events=4", "filter.min_events is 5 against 4"),
        ("--set eval.negatives=20", "negatives is 100 against 20"),
        ("--set eval.seen_items=include", "seen_items is \"exclude\" against \"include\""),
        ("--split time", "split is \"leave-one-out\" against \"by time"),
        ("--model hstu --request-time", "request_time_known is false against true"),
        ("--no-test", "test against validation"),
        ("--model sasrec", "the same settings and seed"),
    ];
    for (n, (change, expected)) in changes.into_iter().enumerate() {
        let model = if change.contains("--model") { "train ml-1m" } else { SASREC };
        sandbox.succeeds(&format!("{model} {QUICK} {change} --out {n}"));
        sandbox.refuses(&format!("compare first {n}"), expected);
    }
    sandbox.refuses("compare first datasets", "not the folder of a finished run");
    sandbox.refuses("compare first --against tempo", "the rows are [\"sasrec\"]");

    std::fs::remove_file(sandbox.path("first/ranks.parquet")).unwrap();
    sandbox.refuses("compare first", "--resume");
    let (_, notes) = sandbox.succeeds(&format!("{SASREC} {QUICK} --out first --resume"));
    assert!(!notes.contains("events/s"), "{notes}");
    sandbox.succeeds("compare first");
}

#[test]
fn labels_stay_text_in_every_format() {
    let sandbox = Sandbox::empty();
    sandbox.write("log.csv", csv(&rows(40, 30)));
    let label = r"=1 & a_b | \input{x} <b>\u001b".replace(r"\input", r"\\input");
    sandbox.write(
        "s.toml",
        format!("data = 'log.csv'\nseeds = [0]\nvariants.\"{label}\".model.name = 'pop'"),
    );
    for (format, expected) in [
        ("table", r"=1 & a_b | \input{x} <b>\u{1b}"),
        ("markdown", r"| =1 \& a\_b \| \\input{x} \<b\>\\u{1b} |"),
        ("latex", r"=1 \& a\_b $|$ \textbackslash{}input\{x\} $<$b$>$"),
        ("csv", r",'=1 & a_b"),
    ] {
        let (output, notes) = sandbox.succeeds(&format!("study s.toml --format {format}"));
        assert!(
            output.contains(expected) && !(output.clone() + &notes).contains('\u{1b}'),
            "{output}"
        );
    }
}
