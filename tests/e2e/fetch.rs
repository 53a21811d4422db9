//! Downloading, from a server on loopback.

use std::assert_matches;
use std::io::Write;

use seqrec::data::KnownDataset;
use seqrec::data::files::{Checksum, Download, Source};

use crate::sandbox::{Sandbox, rows};

const BEAUTY: &str = "datasets/beauty/reviews_Beauty_5.json.gz";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn serving_reviews() -> (Sandbox, Vec<u8>) {
    let lines = rows(120, 40).into_iter().map(|(user, item, time)| {
        format!(
            "{{\"reviewerID\": \"{user}\", \"asin\": \"{item}\", \"unixReviewTime\": {time}}}\n"
        )
    });
    let (sandbox, file) = (Sandbox::empty(), gzip(&lines.collect::<String>()));
    sandbox.server.behaviour().file = Some(file.clone());
    (sandbox, file)
}

#[test]
fn train_downloads_a_missing_file_once_and_shows_its_terms() {
    let (sandbox, file) = serving_reviews();
    let (_, notes) = sandbox.succeeds("train beauty --model pop");
    assert!(notes.contains("Terms: For research use"), "{notes}");
    assert_eq!(sandbox.read(BEAUTY), file);
    sandbox.succeeds("fetch beauty");
    assert_eq!(sandbox.server.behaviour().requests, [("/reviews_Beauty_5.json.gz".to_owned(), 0)]);
}

#[test]
fn a_broken_download_is_continued_and_gets_its_name_only_when_whole() {
    for ignores_ranges in [false, true] {
        let (sandbox, file) = serving_reviews();
        sandbox.server.behaviour().drops_after = Some(1000);
        sandbox.server.behaviour().ignores_ranges = ignores_ranges;
        sandbox.refuses("fetch beauty", "Run the command again to continue");
        assert_eq!(sandbox.list("datasets/beauty"), ["reviews_Beauty_5.json.gz.part"]);
        sandbox.succeeds("fetch beauty");
        assert_eq!(sandbox.server.behaviour().requests[1].1, 1000);
        assert_eq!((sandbox.read(BEAUTY), sandbox.list("datasets/beauty").len()), (file, 1));
    }
}

#[test]
fn a_part_that_is_already_whole_is_taken() {
    let (sandbox, file) = serving_reviews();
    sandbox.write(&format!("{BEAUTY}.part"), &file);
    sandbox.succeeds("fetch beauty");
    assert_eq!(sandbox.read(BEAUTY), file);
}

#[test]
fn a_mismatch_keeps_the_file_and_says_how_to_accept_it() {
    for (dataset, name) in [("steam", "steam_reviews.json.gz"), ("ml-1m", "ml-1m.zip")] {
        let (sandbox, file) = serving_reviews();
        for command in ["fetch", "train"] {
            sandbox.refuses(
                &format!("{command} {dataset}"),
                &format!("`seqrec fetch {dataset} --accept-mismatch --data-dir \"datasets\"`"),
            );
        }
        assert_eq!(sandbox.list(&format!("datasets/{dataset}")), [format!("{name}.unverified")]);
        sandbox.succeeds(&format!("fetch {dataset} --accept-mismatch"));
        assert_eq!(sandbox.read(&format!("datasets/{dataset}/{name}")), file);
        assert_eq!(sandbox.server.behaviour().requests.len(), 1);
    }
}

#[test]
fn checksums_cover_the_packed_or_the_unpacked_bytes() {
    // The test vectors for "abc" of RFC 1321 and FIPS 180.
    let md5 = Checksum::Md5("900150983cd24fb0d6963f7d28e17f72");
    let sha256 = Checksum::UnpackedSha256(
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    );
    for (checksum, file, passes) in
        [(md5, b"abc".into(), true), (md5, gzip("abc"), false), (sha256, gzip("abc"), true)]
    {
        let sandbox = Sandbox::empty();
        sandbox.server.behaviour().file = Some(file);
        let source = Source { checksum, ..Source::of(KnownDataset::Steam).unwrap() };
        let download = Download { mirror: Some(sandbox.server.url()), ..Download::default() };
        let mut last = None;
        let fetched = download
            .fetch(&source, &sandbox.path("data"), &mut |done, total| last = Some((done, total)));
        assert_eq!(fetched.is_ok(), passes, "{fetched:?}");
        assert_matches!(last, Some((done, Some(total))) if done == total);
    }
}

#[test]
fn an_error_page_never_becomes_the_dataset() {
    let sandbox = Sandbox::empty();
    sandbox.refuses("fetch beauty", "404");
    sandbox.server.behaviour().file = Some(b"<html>Please log in</html>".into());
    sandbox.refuses("fetch beauty", "it is not an archive");
    assert!(!sandbox.path(BEAUTY).exists());
}

#[test]
fn userbehavior_says_where_to_get_it_and_where_to_put_it() {
    let sandbox = Sandbox::empty();
    for command in ["fetch", "train", "inspect"] {
        sandbox
            .refuses(&format!("{command} userbehavior"), "https://tianchi.aliyun.com/dataset/649");
        sandbox.refuses(&format!("{command} userbehavior --data-dir elsewhere"), "in elsewhere");
    }
    assert_eq!(sandbox.server.behaviour().requests, []);
}

#[test]
fn a_server_that_goes_silent_is_given_up_on() {
    let (sandbox, _) = serving_reviews();
    sandbox.server.behaviour().drops_after = Some(1000);
    sandbox.server.behaviour().kept_open = Some(Vec::new());
    let patience = std::time::Duration::from_secs(3);
    let download = Download { mirror: Some(sandbox.server.url()), patience, ..Download::default() };
    let source = Source::of(KnownDataset::Beauty).unwrap();
    let error = download.fetch(&source, &sandbox.path("datasets"), &mut |_, _| {}).unwrap_err();
    assert!(error.to_string().contains("has stopped sending"), "{error}");
    assert_eq!(sandbox.read(&format!("{BEAUTY}.part")).len(), 1000);
}

#[test]
fn an_empty_file_is_not_taken_for_the_dataset() {
    let sandbox = Sandbox::empty();
    sandbox.write("datasets/ml-1m/ml-1m.zip", "");
    sandbox.refuses("fetch ml-1m", "ml-1m.zip is empty");
    sandbox.write("datasets/ml-1m/ratings.dat", "1::2::3::4\n");
    assert!(sandbox.succeeds("fetch ml-1m").0.contains("ratings.dat"));
}
