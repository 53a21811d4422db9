//! Devices behind servers of our own, on loopback.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};

use crate::devices::gradient_difference;
use crate::sandbox::{QUICK, Sandbox};

struct DeviceServer {
    process: Child,
    /// What a client gives as `--device`.
    name: String,
}

impl DeviceServer {
    fn start(sandbox: &Sandbox) -> Self {
        let mut command = sandbox.command("serve-device --device cpu --listen 127.0.0.1:0");
        let mut process = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        let name = line.split_whitespace().last().unwrap().to_owned();
        Self { process, name }
    }
}

impl Drop for DeviceServer {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn two_servers_give_the_gradients_of_one_device() {
    let sandbox = Sandbox::empty();
    let [first, second] = [(); 2].map(|()| DeviceServer::start(&sandbox));
    assert!(gradient_difference(&sandbox, &format!("{},{}", first.name, second.name)) <= 1e-4);
    sandbox.refuses(&format!("check --device {}/1", first.name), "hosts only 1 device");
}

#[test]
fn a_server_that_dies_ends_the_run_with_a_checkpoint() {
    // The first server holds the model and validates it; the second only takes its share of a batch.
    for dying in [0, 1] {
        let sandbox = Sandbox::with_log();
        let mut servers = vec![DeviceServer::start(&sandbox), DeviceServer::start(&sandbox)];
        let train = format!("train ml-1m --model sasrec {QUICK} --set train.patience=99999");
        let devices = format!("--device {},{}", servers[0].name, servers[1].name);
        let mut command = sandbox.command(&format!("{train} --set train.epochs=99999 {devices}"));
        let mut run = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut notes = BufReader::new(run.stderr.take().unwrap());
        assert!(notes.by_ref().lines().any(|line| line.unwrap().starts_with("epoch 3/")));
        servers.remove(dying);

        let mut rest = String::new();
        notes.read_to_string(&mut rest).unwrap();
        assert_eq!(run.wait().unwrap().code(), Some(1), "{rest}");
        let said: Vec<_> = rest.lines().filter(|line| !line.starts_with("epoch ")).collect();
        let is_clear = |line: &str| {
            line.contains("the connection to its server was lost") && line.contains("--resume")
        };
        assert!(matches!(said[..], [line] if is_clear(line)), "{rest}");

        // Epoch 3 is not one that is validated, so only the failure can have saved it.
        let history = String::from_utf8(sandbox.read("runs/ml-1m-sasrec-1/history.csv")).unwrap();
        let reached = history.lines().count() - 1;
        assert!(reached >= 3, "{history}");
        let resumed = sandbox.json(&format!("{train} --resume --set train.epochs={}", reached + 2));
        assert_eq!(resumed["epochs"], reached + 2);
    }
}

#[test]
fn a_server_listens_on_loopback_unless_told_otherwise() {
    let (help, _) = Sandbox::empty().succeeds("serve-device --help");
    assert!(help.contains("127.0.0.1:3000]"), "{help}");
}
