//! The container of model files and checkpoints.

use std::fs;

use seqrec_models::archive::{Kind, write_atomically};
use seqrec_models::{Array, Weights};

const KIND: Kind = Kind { name: "test file", magic: *b"SEQRECts", version: 3 };

fn weights() -> Weights {
    Weights([("w".to_owned(), Array { shape: vec![2, 1], values: vec![0.5, -1.0] })].into())
}

fn bytes(kind: Kind) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    kind.write(&folder.path().join("file"), &"described", &weights()).unwrap();
    fs::read(folder.path().join("file")).unwrap()
}

fn error(bytes: &[u8]) -> String {
    KIND.decode::<String>(bytes).unwrap_err().to_string()
}

#[test]
fn what_is_written_is_read() {
    assert_eq!(KIND.decode(&bytes(KIND)).unwrap(), ("described".to_owned(), weights()));
}

#[test]
fn every_cut_and_every_flipped_byte_is_refused() {
    let whole = bytes(KIND);
    assert_eq!(error(&[]), "is empty");
    for at in 1..whole.len() {
        assert!(error(&whole[..at]).contains("cut off"), "cut at {at}");
        let mut flipped = whole.clone();
        flipped[at] ^= 0x40;
        assert!(
            error(&flipped).contains(if at < 8 { "not a seqrec test file" } else { "damaged" }),
            "byte {at}"
        );
    }
}

#[test]
fn a_newer_version_is_named() {
    assert!(
        error(&bytes(Kind { version: 4, ..KIND }))
            .starts_with("has format version 4, and this seqrec reads up to 3")
    );
}

#[test]
fn a_write_that_fails_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    write_atomically(&path, &[b"old"]).unwrap();
    fs::create_dir(path.with_added_extension("tmp")).unwrap();
    assert!(write_atomically(&path, &[b"new"]).is_err());
    assert_eq!(fs::read(&path).unwrap(), b"old");
}
