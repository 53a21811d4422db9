//! Bad input gets one clear message, before any long work, and loses nothing.

use crate::sandbox::Sandbox;

#[test]
fn unknown_names_and_impossible_settings_are_refused_before_the_data_is_needed() {
    let sandbox = Sandbox::empty();
    for (arguments, expected) in [
        ("train netflix", "unknown dataset `netflix`; the datasets are demo, steam"),
        ("train steam --model bert", "unknown model `bert`; the models are tempo"),
        ("train steam --set train.epoch=3", "the nearest is `train.epochs`"),
        ("train steam --set dim=3", "the nearest is `model.dim`"),
        ("train steam --set train.dropout=0.1", "the nearest is `model.dropout`"),
        ("train steam --set model.pseudo_items=1", "unknown key `model.pseudo_items` for tlstsrec"),
        ("train steam --set epochs", "expected key=value"),
        (
            "train steam --set model.dim=33",
            "model.encoder_heads is 2, but must be a divisor of model.dim, which is 33",
        ),
        ("train beauty --set model.heads=0", "model.heads is 0"),
        ("train steam --set train.batch_size=0", "train.batch_size is 0, but must be at least 1"),
        ("train steam --set train.batch_size=-1", "a whole number that is not negative"),
        (
            "train steam --set train.learning_rate=-0.1",
            "train.learning_rate is -0.1, but must be above 0",
        ),
        ("train steam --set train.learning_rate=nan", "train.learning_rate cannot be"),
        ("train steam --set model.dropout=1", "model.dropout is 1.0"),
        ("train steam --set model.dropout=-.5", "model.dropout is -0.5"),
        ("train steam --set model.max_len=0", "model.max_len is 0"),
        ("train steam --set model.dim=1000000000", "at most 2048"),
        ("train steam --set train.loss=hinge", "expected one of `bce`"),
        ("train steam --device tpu", "unknown device `tpu`"),
        ("train steam --threads 0", "--threads"),
        ("train steam --max-time soon", "--max-time"),
        ("train missing.toml", "cannot read missing.toml"),
        ("recommend model.seqrec --history 1@1 -k 0", "--top"),
    ] {
        sandbox.refuses(arguments, expected);
    }
    assert_eq!((sandbox.list("."), sandbox.server.behaviour().requests.len()), (vec![], 0));
}

#[test]
fn bad_config_files_are_refused() {
    let sandbox = Sandbox::empty();
    for (text, expected) in [
        ("", "does not name its dataset"),
        ("[data\n", "line 1"),
        ("[data]\ndataset = 'demo'\nmax_users = nan\n", "data.max_users cannot be \"nan\""),
        (
            "[data]\ndataset = 'demo'\nfrom = 2024-01-01\nuntil = 'soon'\n",
            "data.until cannot be \"soon\": expected a Unix time",
        ),
        ("[data]\ndataset = 'demo'\n[trian]\nepochs = 3\n", "unknown key `trian.epochs`"),
        ("[data]\ndataset = 'demo'\n[train]\nepochs = 'ten'\n", "train.epochs cannot be \"ten\""),
    ] {
        sandbox.write("config.toml", text);
        sandbox.refuses("train config.toml", expected);
    }
}

#[test]
fn bad_data_is_refused_and_leaves_no_run() {
    let sandbox = Sandbox::empty();
    sandbox.refuses("inspect ml-1m", "run `seqrec fetch ml-1m`");
    sandbox.refuses("train ml-1m --set data.file=missing.dat", "missing.dat");
    for (bytes, expected) in [
        (&b""[..], "ratings.dat is empty"),
        (b"\x1f\x8b\x08\0\0\0", "ratings.dat is cut off or damaged"),
        (b"1::2::3::978300760\n1::3::3::9783", "looks cut off"),
        (b"1::2::3::4\n1::2::3::noon\n", "ratings.dat, line 2, column 4 (time): \"noon\""),
        (b"1::2::3::4\n", "no events are left"),
    ] {
        sandbox.write("datasets/ml-1m/ratings.dat", bytes);
        sandbox.refuses("train ml-1m", expected);
        assert_eq!(sandbox.read("datasets/ml-1m/ratings.dat"), bytes);
    }
    sandbox.refuses("train ml-1m --set data.min_events=1", "no user can be evaluated");
    sandbox.write("datasets/ml-1m/ratings.dat", "1::1::3::4\n1::2::3::5\n1::3::3::6\n");
    sandbox.refuses("train ml-1m --set data.min_events=1", "nothing to learn from");
    assert_eq!(sandbox.list("runs"), [""; 0]);
}

#[test]
fn an_unwritable_folder_is_refused_before_the_download() {
    let sandbox = Sandbox::empty();
    // No one, not even an administrator, can make a folder inside a file.
    sandbox.write("runs", "mine");
    sandbox.refuses("train steam", "cannot write runs");
    sandbox.refuses("train steam --out runs/here", "cannot write runs");
    sandbox.refuses("fetch steam --data-dir runs", "cannot write runs");
    assert_eq!(
        (sandbox.read("runs"), sandbox.server.behaviour().requests.len()),
        (b"mine".into(), 0)
    );
}

#[test]
fn a_damaged_model_file_is_refused() {
    let sandbox = Sandbox::with_log();
    sandbox.succeeds("train ml-1m --model sasrec --set train.epochs=1 --out run");
    let whole = sandbox.read("run/model.seqrec");
    let changed = |at: usize| [&whole[..at], &[whole[at] ^ 2], &whole[at + 1..]].concat();
    sandbox.refuses("evaluate bad", "bad cannot be read");
    sandbox.refuses("evaluate run/model.seqrec steam", "was trained on ml-1m");
    for (bytes, expected) in [
        (Vec::new(), "bad is empty"),
        (whole[..whole.len() / 2].to_vec(), "bad is cut off"),
        (changed(whole.len() / 2), "bad is damaged: its checksum"),
        (changed(8), "bad has format version 3"),
        (sandbox.read("run/checkpoint.seqrec"), "bad is not a seqrec model file"),
    ] {
        sandbox.write("bad", bytes);
        sandbox.refuses("evaluate bad", expected);
        sandbox.refuses("recommend bad --history 1@1", expected);
    }
}
