//! A temporary folder to run the program in, and small logs to put there.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output};

use rand::RngExt;
use seqrec::data::{Purpose, random};
use serde_json::Value;

use crate::server::Server;

/// Settings that make any trainable model quick.
pub const QUICK: &str = "--set model.dim=8 --set train.epochs=2 --set train.batch_size=16";

/// (user, item, Unix second).
pub type Row = (u32, u32, i64);

/// Users with 5 to 16 distinct items, each a few ids after the one before.
pub fn rows(users: u32, items: u32) -> Vec<Row> {
    let histories = (0..users).flat_map(|user| {
        let mut rng = random(1, Purpose::Demo, [user.into(), 0]);
        let (mut item, mut second) = (rng.random_range(0..items), 1_511_600_000);
        (0..5 + user % 12).map(move |_| {
            item = (item + rng.random_range(1..3)) % items;
            second += rng.random_range(1..20_000);
            (user, item, second)
        })
    });
    histories.collect()
}

pub fn movielens(rows: &[Row]) -> String {
    rows.iter().map(|(user, item, second)| format!("{user}::{item}::5::{second}\n")).collect()
}

pub fn csv(rows: &[Row]) -> String {
    let lines = rows.iter().map(|(user, item, second)| format!("{user},{item},{second}\n"));
    format!("user,item,time\n{}", lines.collect::<String>())
}

/// Says that a check needs something that this machine lacks.
pub fn skip(reason: impl std::fmt::Display) {
    assert!(std::env::var_os("CI").is_none(), "CI may not skip this: {reason}");
    // Unlike `eprintln!`, this shows when the test passes.
    let _ = writeln!(std::io::stderr(), "SKIPPED: {reason}");
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    /// Every download goes here. It has no files until a test gives it one.
    pub server: Server,
}

impl Sandbox {
    pub fn empty() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), server: Server::start() }
    }

    /// With a small invented log as `ml-1m`.
    pub fn with_log() -> Self {
        let sandbox = Self::empty();
        sandbox.write("datasets/ml-1m/ratings.dat", movielens(&rows(120, 40)));
        let movies = (0..40).map(|id| format!("{id}::A: Film ({id})::G{}|H{}\n", id / 8, id % 3));
        sandbox.write("datasets/ml-1m/movies.dat", String::from_iter(movies));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The names in a folder, sorted. A missing folder has none.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `seqrec` with arguments that are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_seqrec"));
        command.args(arguments.split_whitespace()).current_dir(self.folder.path());
        command.env_remove("SEQREC_DATA_DIR").env("SEQREC_MIRROR", self.server.url());
        command
            .env("NO_PROXY", "127.0.0.1")
            .env("no_proxy", "127.0.0.1")
            .env("SEQREC_DEVICE", "cpu")
            .env("RAYON_NUM_THREADS", "2");
        command
    }

    pub fn run(&self, arguments: &str) -> (Option<i32>, String, String) {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
    }

    /// Standard output and standard error of a command that must succeed.
    pub fn succeeds(&self, arguments: &str) -> (String, String) {
        let (status, output, notes) = self.run(arguments);
        assert_eq!(status, Some(0), "seqrec {arguments}\n{notes}");
        (output, notes)
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.succeeds(&format!("{arguments} --json")).0).unwrap()
    }

    /// Runs a command that must fail, before any training, with one message that has `expected`.
    pub fn refuses(&self, arguments: &str, expected: &str) {
        let (status, output, notes) = self.run(arguments);
        let context = format!("seqrec {arguments}\n{notes}");
        assert!(matches!(status, Some(1 | 2)) && output.is_empty(), "{context}");
        assert!(notes.contains(expected), "expected {expected:?} from {context}");
        assert_eq!(
            notes.lines().filter(|line| line.starts_with("error: ")).count(),
            1,
            "{context}"
        );
        assert!(!notes.contains("events/s"), "{context}");
    }
}
