//! The published formats, as they are shipped and as users save them.

use std::fs;
use std::io::{Cursor, Write};

use seqrec_data::files::{Cache, MAX_LINE_BYTES, Source, read_log};
use seqrec_data::{Dataset, Filter, KnownDataset, Timestamp};

/// The same three invented events in each format.
const SAMPLES: [(KnownDataset, &str); 4] = [
    (
        KnownDataset::MovieLens1M,
        "1::007::5::1513555200\n1::7::3::1513468800\nNA::7::4::1513468800\n",
    ),
    (
        KnownDataset::UserBehavior,
        "1,007,55,pv,1513555200\n1,7,56,buy,1513468800\nNA,7,56,cart,1513468800\n",
    ),
    (
        KnownDataset::Beauty,
        r#"{"reviewerID": "1", "asin": "007", "helpful": [1, 2], "reviewText": "\"asin\": \"x\"", "unixReviewTime": 1513555200}
{"overall": 5.0, "style": {"asin": "no"}, "unixReviewTime": 1513468800, "asin": "7", "reviewerID": "1"}
{"reviewerID": "NA", "asin": "7", "unixReviewTime": 1513468800, "reviewTime": "12 17, 2017"}
"#,
    ),
    (
        KnownDataset::Steam,
        r#"{u'username': u'1', u'hours': 0.1, u'product_id': u'007', u'text': u"it's u'date': u'1999-01-01'", u'date': u'2017-12-18'}
{u'text': u'\ud83d caf\xe9 \'\\', u'date': u'2017-12-17', u'early_access': False, u'product_id': u'7', u'username': u'1'}
{u'username': u'\x4eA', u'user_id': u'76561', u'product_id': u'7', u'products': 41, u'date': u'2017-12-17'}
"#,
    ),
];

fn read(dataset: KnownDataset, bytes: &[u8]) -> Result<Dataset, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events");
    fs::write(&path, bytes).unwrap();
    let log = read_log(&path, &Source::of(dataset).unwrap()).map_err(|error| error.to_string())?;
    Ok(log.into_dataset(&Filter::default()).unwrap())
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn zip(members: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn every_format_and_packing_gives_the_same_events() {
    let expected =
        [("1", "7", 1_513_468_800), ("1", "007", 1_513_555_200), ("NA", "7", 1_513_468_800)];
    for (dataset, text) in SAMPLES {
        let member = format!("folder/{}", Source::of(dataset).unwrap().unpacked_name);
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let files = [
            text.into(),
            gzip(text),
            [gzip(&text[..9]), gzip(&text[9..])].concat(),
            zip(&[("folder/README", "read me"), (&member, text)]),
            zip(&[("renamed.txt", text), ("__MACOSX/._renamed.txt", "")]),
            format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
            text.replace('\n', " \n\n").into(),
            text.trim_end().into(),
            utf16,
        ];
        for (n, bytes) in files.iter().enumerate() {
            let data = &read(dataset, bytes).unwrap();
            let rows = data.histories().flat_map(|(user, events)| {
                events.iter().map(move |event| {
                    (
                        data.users().name(user),
                        data.items().name(event.item),
                        event.time.micros() / Timestamp::SECOND,
                    )
                })
            });
            assert_eq!(rows.collect::<Vec<_>>(), expected, "{dataset}, file {n}");
        }
    }
}

#[test]
fn a_file_that_is_cut_anywhere_in_a_line_or_an_archive_is_refused() {
    for (dataset, text) in SAMPLES {
        let last_line = text.trim_end().rfind('\n').unwrap() + 2;
        for cut in last_line..text.len() - 1 {
            let error = read(dataset, &text.as_bytes()[..cut]).unwrap_err();
            assert!(error.contains("line 3") && error.contains("cut off"), "{error}");
        }
        for packed in [gzip(text), zip(&[("events", text)])] {
            for cut in 4..packed.len() {
                let error = read(dataset, &packed[..cut]).unwrap_err();
                assert!(error.contains("cut off"), "{error}");
            }
        }
    }
}

#[test]
fn a_bad_value_is_reported_with_its_place() {
    let cases: [(_, &[u8], _); 8] = [
        (0, b"1::2::3::soon\n", r#"events, line 4, column 4 (time): "soon" is not a time"#),
        (
            0,
            b"1,2,3,4\n",
            r#"line 4, expected 4 columns (user::movie::rating::time), found "1,2,3,4""#,
        ),
        (0, b"::2::3::4\n", "line 4, column 1 (user): the value is empty"),
        (0, b"1::\xe9::3::4\n", "line 4, column 4: expected UTF-8"),
        (1, b"1,2,3,pv,1513468800000\n", "is it in milliseconds?"),
        (
            2,
            b"{\"user\": \"a\", \"asin\": \"b\"}\n",
            r#"missing field `reviewerID`; its keys are ["user", "asin"]"#,
        ),
        (
            3,
            b"{u'username': u'a', u'product_id': u'b', u'date': u'May 3'}\n",
            r#"line 4, column date: "May 3""#,
        ),
        (3, b"<html>\x1b[2J\n", r#"line 4, column 1: expected `{`, found "<html>\u{1b}[2J""#),
    ];
    for (sample, line, expected) in cases {
        let (dataset, text) = SAMPLES[sample];
        let error = read(dataset, &[text.as_bytes(), line].concat()).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn empty_files_foreign_archives_and_endless_lines_are_refused() {
    let error = |bytes: &[u8]| read(KnownDataset::MovieLens1M, bytes).unwrap_err();
    for empty in [Vec::new(), b"\n\r\n".to_vec(), gzip("")] {
        assert!(error(&empty).ends_with("is empty"));
    }
    assert!(
        error(&zip(&[("a", ""), ("b", "")])).contains(r#"has no ratings.dat, only ["a", "b"]"#)
    );
    assert!(
        error(&gzip(&"x".repeat(MAX_LINE_BYTES + 9))).contains("line 1, longer than the limit")
    );
}

#[test]
fn a_dataset_is_found_however_it_is_packed() {
    let source = Source::of(KnownDataset::MovieLens1M).unwrap();
    for name in ["ml-1m.zip", "ratings.dat", "ratings.dat.gz", "ratings.zip", "ml-1m/ratings.dat"] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ml-1m").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path.with_added_extension("part"), "").unwrap();
        assert_eq!(source.find(folder.path()), None);
        fs::write(&path, "").unwrap();
        assert_eq!(source.find(folder.path()), Some(path));
    }
}

#[test]
fn a_cache_gives_the_same_dataset_until_the_file_the_filter_or_its_own_bytes_change() {
    let (folder, (dataset, text)) = (tempfile::tempdir().unwrap(), SAMPLES[0]);
    let (file, source) = (folder.path().join("ratings.dat"), Source::of(dataset).unwrap());
    let cache =
        |filter: &Filter| Cache::new(&folder.path().join("cache"), &file, &source, filter).unwrap();
    let all = Filter::default();
    fs::write(&file, text).unwrap();
    assert!(cache(&all).load().is_none());

    let read = read_log(&file, &source).unwrap().into_dataset(&all).unwrap();
    cache(&all).store(&read).unwrap();
    let loaded = cache(&all).load().unwrap();
    assert_eq!(
        (loaded.fingerprint(), loaded.unfiltered()),
        (read.fingerprint(), read.unfiltered())
    );
    assert!(cache(&Filter { min_events: 2, ..Filter::default() }).load().is_none());

    let whole = fs::read(cache(&all).path()).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &whole[..at]] {
            fs::write(cache(&all).path(), damaged).unwrap();
            assert!(cache(&all).load().is_none(), "byte {at}");
        }
    }
    fs::write(cache(&all).path(), whole).unwrap();
    let (other, modified) =
        (folder.path().join("other"), file.metadata().unwrap().modified().unwrap());
    fs::write(&other, text.replace('1', "2")).unwrap();
    fs::File::options().write(true).open(&other).unwrap().set_modified(modified).unwrap();
    fs::rename(other, &file).unwrap();
    assert!(cache(&all).load().is_none());
}
