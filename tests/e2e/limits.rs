//! Input past a limit is refused by a process that has little memory.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::process::Command;

use crate::sandbox::Sandbox;

/// Each file here would take several times this.
const MEMORY_KB: usize = 1_000_000;

fn refuses_with_little_memory(sandbox: &Sandbox, arguments: &str, expected: &str) {
    let plain = sandbox.command(arguments);
    let mut capped = Command::new("sh");
    capped
        .args(["-c", &format!("ulimit -d {MEMORY_KB} && exec \"$@\""), "sh"])
        .arg(plain.get_program())
        .args(plain.get_args());
    capped.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let result = capped.current_dir(sandbox.path(".")).output().unwrap();
    let notes = String::from_utf8_lossy(&result.stderr);
    assert!(result.status.code() == Some(1) && notes.contains(expected), "{arguments}: {notes}");
}

/// `start`, and then 8 GB of `filler`.
fn bomb(start: &str, filler: &str) -> Vec<u8> {
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    [gzip(start), gzip(&filler.repeat((8 << 20) / filler.len())).repeat(1000)].concat()
}

#[test]
fn endless_lines_and_files_are_refused() {
    let sandbox = Sandbox::empty();
    let cases = [
        ("", "a", "line 1, longer than the limit of 16777216 bytes"),
        ("user,item\na,b\n", ",", "line 3, longer than the limit"),
        (
            "user,item\na,\"",
            "b\n",
            "line 2, longer than the limit of 16777216 bytes, or a quote is never closed",
        ),
        ("{\"user\":1,\"item\":1}\n{\"a\":", "[", "line 2, longer than the limit"),
        ("user,item\n", "somebody,something\n", "more than the limit of 100 times its size"),
    ];
    for (start, filler, expected) in cases {
        sandbox.write("log.gz", bomb(start, filler));
        refuses_with_little_memory(&sandbox, "inspect log.gz", expected);
    }
    sandbox.write("log.gz", bomb("", "1000::1000::5::1000000000\n"));
    refuses_with_little_memory(
        &sandbox,
        "inspect ml-1m --set data.file=log.gz",
        "100 times its size",
    );
    sandbox.write(
        "deep.jsonl",
        format!("{{\"user\":1,\"item\":1,\"a\":{}{}}}", "[".repeat(1 << 20), "]".repeat(1 << 20)),
    );
    refuses_with_little_memory(
        &sandbox,
        "inspect deep.jsonl",
        "nested deeper than the limit of 128",
    );
}

#[test]
fn false_sizes_in_a_model_file_allocate_nothing() {
    let stored = include_bytes!("../stored/v1/sasrec/model.seqrec");
    let (header, content) = stored[..stored.len() - 8].split_at(28);
    let (description, weights) =
        content.split_at(u64::from_le_bytes(header[12..20].try_into().unwrap()) as usize);
    let sealed = |description: &[u8], weights: &[u8], claimed: usize| {
        let lengths = [description.len(), claimed].map(|length| (length as u64).to_le_bytes());
        let bytes = [&header[..12], lengths.as_flattened(), description, weights].concat();
        [&bytes[..], &xxhash_rust::xxh3::xxh3_64(&bytes).to_le_bytes()].concat()
    };
    let mut huge: serde_json::Value = serde_json::from_slice(description).unwrap();
    for (key, value) in [("dim", 2048), ("blocks", 64)] {
        huge["model"]["settings"][key] = value.into();
    }
    let cases = [
        (sealed(description, weights, 1 << 50), "is cut off or damaged"),
        (
            sealed(
                description,
                &[&(1_u64 << 40).to_le_bytes(), &weights[8..]].concat(),
                weights.len(),
            ),
            "is damaged",
        ),
        (
            sealed(huge.to_string().as_bytes(), weights, weights.len()),
            "its settings need more than its",
        ),
    ];
    let sandbox = Sandbox::empty();
    for (bytes, expected) in cases {
        sandbox.write("model.seqrec", bytes);
        refuses_with_little_memory(&sandbox, "recommend model.seqrec --history a", expected);
    }
}
