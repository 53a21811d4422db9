//! Recommendations and vectors in files and pipes.

use std::io::{Cursor, Read};
use std::process::Stdio;

use polars_io::prelude::{ParquetReader, SerReader};
use seqrec::data::files::polars::prelude::*;
use seqrec::models::archive::read_safetensors;
use serde_json::{Value, json};

use crate::sandbox::{QUICK, Sandbox, csv, rows};

const ODD_IDS: [&str; 8] =
    ["=1+1", "-2", "'quoted", "say \"hi\"", "a,b", "line\nbreak", "\u{1b}[31m\u{202e}", " @sum "];

fn parquet(sandbox: &Sandbox, name: &str) -> DataFrame {
    ParquetReader::new(Cursor::new(sandbox.read(name))).finish().unwrap()
}

fn texts<'a>(frame: &'a DataFrame, column: &str) -> Vec<&'a str> {
    frame.column(column).unwrap().str().unwrap().iter().flatten().collect()
}

/// A popularity model whose items are [`ODD_IDS`], best first, and whose one user is `=user`.
fn with_odd_ids() -> Sandbox {
    let sandbox = Sandbox::empty();
    let events = ODD_IDS
        .iter()
        .enumerate()
        .flat_map(|(n, id)| vec![json!({ "user": "=user", "item": id }); 12 - n]);
    sandbox.write("log.jsonl", events.map(|event| format!("{event}\n")).collect::<String>());
    sandbox.write("titles.csv", "item,title\n-2,=HYPERLINK(1)\n");
    sandbox.succeeds("train log.jsonl --model pop --out run");
    sandbox
}

#[test]
fn odd_ids_are_exact_for_programs_and_stay_text_for_people() {
    let sandbox = with_odd_ids();
    let command = "recommend run/model.seqrec --log log.jsonl --items titles.csv";
    for file in ["top.jsonl", "top.parquet", "top.csv"] {
        assert_eq!(sandbox.succeeds(&format!("{command} --out {file}")).0, "");
    }
    let line: Value = serde_json::from_slice(&sandbox.read("top.jsonl")).unwrap();
    assert_eq!(
        Vec::from_iter(
            line["items"].as_array().unwrap().iter().map(|each| each["item"].as_str().unwrap())
        ),
        ODD_IDS
    );
    assert_eq!(
        (&line["user"], &line["items"][1]["title"]),
        (&"=user".into(), &"=HYPERLINK(1)".into())
    );
    let frame = parquet(&sandbox, "top.parquet");
    assert_eq!((texts(&frame, "item"), texts(&frame, "user")[0]), (ODD_IDS.to_vec(), "=user"));

    let expected = r#"user,rank,item,title,score,popularity_fallback
'=user,1,'=1+1,,12.0,false
'=user,2,'-2,'=HYPERLINK(1),11.0,false
'=user,3,''quoted,,10.0,false
'=user,4,"say ""hi""",,9.0,false
'=user,5,"a,b",,8.0,false
'=user,6,line\nbreak,,7.0,false
'=user,7,\u{1b}[31m\u{202e},,6.0,false
'=user,8,' @sum ,,3.0,false
"#;
    assert_eq!(String::from_utf8(sandbox.read("top.csv")).unwrap(), expected);
    assert_eq!(sandbox.succeeds(&format!("{command} --format csv")).0, expected);
    let (table, _) = sandbox.succeeds(command);
    assert!(
        !table.contains(['\u{1b}', '\u{202e}'])
            && table.contains(r"line\nbreak")
            && table.contains("=HYPERLINK(1)"),
        "{table}"
    );
}

#[test]
fn lists_come_from_files_and_a_typed_history_may_have_commas_in_its_ids() {
    let sandbox = with_odd_ids();
    sandbox.write("allow.txt", "a,b\n-2\n=1+1\nsay \"hi\"\nmissing\n");
    sandbox.write("deny.csv", "sku,reason\n=1+1,sold out\n");
    let lists = "--allow-file allow.txt --deny-file deny.csv --exclude-seen";
    let answer = sandbox.json(&format!("recommend run/model.seqrec --history -2,a,b {lists}"));
    assert_eq!(answer["items"], json!([{ "item": "say \"hi\"", "score": 9.0 }]));
}

#[test]
fn a_refused_or_misdirected_output_loses_nothing() {
    let sandbox = with_odd_ids();
    sandbox.write("top.csv", "yesterday");
    let (before, log) = (sandbox.list("."), sandbox.read("log.jsonl"));
    sandbox.refuses(
        "recommend run/model.seqrec --log log.jsonl --user nobody --out top.csv",
        "no user",
    );
    sandbox.refuses("recommend run/model.seqrec --log log.jsonl --out ./log.jsonl", "is an input");
    sandbox.refuses("recommend run/model.seqrec --log log.jsonl --out top.xlsx", "must end in");
    assert_eq!(
        (sandbox.list("."), sandbox.read("log.jsonl"), sandbox.read("top.csv")),
        (before, log, b"yesterday".into())
    );
}

#[test]
fn every_format_ends_quietly_when_its_reader_does() {
    let sandbox = Sandbox::empty();
    sandbox.write("events.csv", csv(&rows(5000, 400)));
    sandbox.succeeds("train events.csv --model pop --out run");
    for format in ["table", "json", "csv", "parquet"] {
        let mut command = sandbox.command(&format!(
            "recommend run/model.seqrec --log events.csv -k 100 --format {format}"
        ));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
        let result = child.wait_with_output().unwrap();
        let notes = String::from_utf8(result.stderr).unwrap();
        assert!(
            result.status.success() && !notes.contains("error") && !notes.contains("panic"),
            "{format}: {notes}"
        );
    }
}

#[test]
fn exported_vectors_give_the_scores_of_recommend() {
    let sandbox = Sandbox::empty();
    sandbox.write("events.csv", csv(&rows(60, 40)));
    sandbox.write("stranger.csv", csv(&[(900, 900, 1_511_600_000)]));
    let settings = "--model setsrec --set model.reverse_epochs=1 --set train.popularity=1";
    sandbox.succeeds(&format!("train events.csv {settings} {QUICK} --out run"));
    sandbox.succeeds("export run/model.seqrec --log events.csv stranger.csv");

    let (users, items) = (
        parquet(&sandbox, "export/user-vectors.parquet"),
        parquet(&sandbox, "export/item-vectors.parquet"),
    );
    let vector = |frame: &DataFrame, column, id| {
        let row = texts(frame, column).iter().position(|&other| other == id).unwrap();
        let vector = frame.column("vector").unwrap().list().unwrap().get_as_series(row);
        (row, vector.map(|vector| Vec::from_iter(vector.f32().unwrap().iter().flatten())))
    };
    assert_eq!(vector(&users, "user", "900").1, None);
    // The first is short, and so has pseudo events.
    for user in ["0", "11"] {
        let answer =
            sandbox.json(&format!("recommend run/model.seqrec --log events.csv --user {user}"));
        let best = &answer["items"][0];
        let item = best["item"].as_str().unwrap().to_owned();
        let (row, item) = vector(&items, "item", item.leak());
        let product: f32 = vector(&users, "user", user)
            .1
            .unwrap()
            .iter()
            .zip(item.unwrap())
            .map(|(a, b)| a * b)
            .sum();
        let score = product + items.column("bias").unwrap().f32().unwrap().get(row).unwrap();
        assert!(
            (f64::from(score) - best["score"].as_f64().unwrap()).abs() < 1e-4,
            "{score} {best}"
        );
    }
    let weights = read_safetensors(&sandbox.read("export/weights.safetensors")).unwrap();
    assert_eq!(weights.0["model/input.items"].values[..8], vector(&items, "item", "0").1.unwrap());
}
