//! Users' logs, in every format and as people save them.

mod seeded;

use std::fs;
use std::io::Write;

use proptest::prelude::*;
use seqrec_data::files::polars::prelude::*;
use seqrec_data::files::*;
use seqrec_data::{Dataset, Filter, Log, Timestamp};

type Rows = Vec<(String, String, i64)>;

const CLEAN: &str = "user,item,time\nann,007,1710288000\nbob,NA,1710374400\nann,é 7,1710288000\n";

fn rows() -> Rows {
    let rows = [
        ("ann", "007", 1_710_288_000),
        ("bob", "NA", 1_710_374_400),
        ("ann", "é 7", 1_710_288_000),
    ];
    rows.map(|(user, item, second)| (user.to_owned(), item.to_owned(), second)).into()
}

fn fingerprint(rows: &Rows) -> String {
    let log: Log = rows
        .iter()
        .map(|(user, item, second)| (user, item, Timestamp::from_seconds(*second).unwrap()))
        .collect();
    log.into_dataset(&Filter::default()).unwrap().fingerprint()
}

/// Reads a folder with these files.
fn read_parts(files: &[(&str, &[u8])], format: &LogFormat) -> Result<Dataset, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let log = read_files(&[folder.path()], format).map_err(|cause| cause.to_string())?;
    Ok(log.into_dataset(&Filter::default()).unwrap())
}

fn read_as(bytes: impl AsRef<[u8]>, format: &LogFormat) -> Result<Dataset, String> {
    read_parts(&[("log.csv", bytes.as_ref())], format)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Dataset, String> {
    read_as(bytes, &LogFormat::default())
}

fn columns(user: &str, item: &str, time: &str) -> LogFormat {
    LogFormat {
        user_col: user.into(),
        item_col: item.into(),
        time_col: time.into(),
        ..LogFormat::default()
    }
}

#[track_caller]
fn assert_refused(result: Result<Dataset, String>, expected: &str) {
    let message = result.map(|dataset| dataset.counts()).unwrap_err();
    assert!(message.contains(expected), "expected {expected:?} in {message:?}");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn frame(rows: &Rows) -> DataFrame {
    let (users, items, seconds): (Vec<_>, Vec<_>, Vec<_>) = rows.iter().cloned().collect();
    df!("Time" => seconds, "ITEM_ID" => items, "userId" => users).unwrap()
}

fn parquet(frame: &DataFrame) -> Vec<u8> {
    let mut bytes = Vec::new();
    TableWriter::new(&mut bytes, TableFormat::Parquet, frame).unwrap().finish().unwrap();
    bytes
}

fn csv(rows: &Rows, separator: char, end: &str) -> String {
    let cell = |text: &str| match text.contains([separator, '\n', '\r'])
        || text.starts_with('"')
        || text.trim() != text
    {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text.to_owned(),
    };
    let lines = rows
        .iter()
        .map(|(user, item, second)| [cell(item), second.to_string(), cell(user), cell(item)]);
    let lines = [["item", "time", "user", "note"].map(str::to_owned)].into_iter().chain(lines);
    lines.map(|cells| cells.join(&separator.to_string()) + end).collect()
}

fn json_lines(rows: &Rows) -> String {
    let lines = rows.iter().map(|(user, item, ts)| serde_json::json!({ "more": { "user": [1] }, "ts": ts, "user": user, "item": item }));
    lines.map(|line| format!("{line}\n")).collect()
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_files_events() {
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN
            .replace(',', "\t")
            .replace("user\titem\ttime", "user_id:token\titem_id:token\ttimestamp:float"),
        CLEAN.replace(',', "::"),
        CLEAN.replace(',', " | "),
        CLEAN.replace(',', ", ").replace("NA", "\"NA\"").trim_end().to_owned(),
        CLEAN.replace('\n', ",,\n,,,,\n\n"),
        format!(
            "sep=;\nEvents, by user;;\n;;\n{}",
            CLEAN.replace(',', ";").replace("user;item", "\"User ID\";Product Id")
        ),
        CLEAN.replace("bob,", "user,item,time\nbob,"),
        CLEAN.replace("1710288000", "3/13/2024").replace("1710374400", "3/14/2024 12:00 AM"),
        CLEAN
            .replace("time", "Date,Time")
            .replace("1710288000", "13.03.2024,0:00")
            .replace("1710374400", "14.03.2024,00:00:00"),
        CLEAN
            .replace("time", "time,note")
            .replace("00\nbob", "00,12\" pizza\nbob")
            .replace("4400", "4400,\"two\nlines, \"\"quoted\"\"\""),
        CLEAN
            .replace("time", "time,note")
            .replace("00\nbob", "00,\"never closed\nbob")
            .replace("4400", "4400,\"closed\" too"),
        CLEAN
            .replace("time", "time,note")
            .replace("00\nbob", "00,\"Heroes\nbob")
            .replace("4400", "4400,Single 12\""),
        format!("Report by,User,Product,Date\n{CLEAN}"),
        json_lines(&rows()).replace('\n', "\r\n \n"),
    ];
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1_elsewhere =
        [b"caf\xe9,".as_slice(), CLEAN.trim_end().replace('\n', "\nx,").as_bytes(), b",\n"]
            .concat();
    let others = [utf16, latin1_elsewhere, gzip(CLEAN.as_bytes()), gzip(&parquet(&frame(&rows())))];
    for bytes in texts.map(String::into_bytes).into_iter().chain(others) {
        assert_eq!(
            read(&bytes).map(|dataset| dataset.fingerprint()),
            Ok(fingerprint(&rows())),
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn parquets_own_types_are_read() {
    let seconds = frame(&rows()).column("Time").unwrap().i64().unwrap().clone();
    let times = [
        (&seconds * 1_000).into_datetime(TimeUnit::Milliseconds, None).into_column(),
        (&seconds * 1_000_000_000)
            .into_datetime(TimeUnit::Nanoseconds, Some(TimeZone::UTC))
            .into_column(),
        (&seconds / 86_400)
            .cast(&DataType::Int32)
            .unwrap()
            .cast(&DataType::Date)
            .unwrap()
            .into_column(),
        seconds.cast(&DataType::Float64).unwrap().into_column(),
    ];
    for time in times {
        let mut frame = frame(&rows());
        let users = frame
            .column("userId")
            .unwrap()
            .cast(&DataType::from_categories(Categories::global()))
            .unwrap();
        let nested = Column::new("user".into(), vec![Series::new("".into(), [1]); 3]);
        for column in [time, users, nested] {
            frame.with_column(column).unwrap();
        }
        assert_eq!(read(parquet(&frame)).unwrap().fingerprint(), fingerprint(&rows()));
        let in_memory =
            read_frame(&frame, &LogFormat::default()).unwrap().into_dataset(&Filter::default());
        assert_eq!(in_memory.unwrap().fingerprint(), fingerprint(&rows()));
    }
    let numbers =
        read(parquet(&df!("user" => [9_007_199_254_740_993_u64], "item" => [7.0]).unwrap()))
            .unwrap();
    assert_eq!(
        Vec::from_iter(numbers.users().names().chain(numbers.items().names())),
        ["9007199254740993", "7"]
    );
}

#[test]
fn a_damaged_parquet_file_is_an_error_and_no_panic() {
    let whole = parquet(&frame(&rows()));
    for at in (4..whole.len()).step_by(3) {
        assert_refused(read(&whole[..at]), "cut off or damaged");
        let mut flipped = whole.clone();
        flipped[at] ^= 0x15;
        // Parquet has no checksum, so some changes cannot be noticed.
        assert!(
            read(&flipped).ok().is_none_or(|dataset| dataset.counts().events <= 3),
            "byte {at}"
        );
    }
}

#[test]
fn a_folder_is_read_in_the_order_of_its_parts_numbers() {
    let rows = rows();
    let (first, last) = (csv(&rows[..2].to_vec(), ';', "\n"), parquet(&frame(&rows[2..].to_vec())));
    let files = [
        ("day/part-10.parquet", &last[..]),
        ("day/part-2.csv.gz", &gzip(first.as_bytes())),
        ("day/part-3.csv", b"user,item,time\n"),
        ("_SUCCESS", b"?"),
        (".part-2.csv.crc", b"?"),
        ("README.txt", b"?"),
        ("movies.item", b"?"),
    ];
    let dataset = read_parts(&files, &LogFormat::default()).unwrap();
    assert_eq!((dataset.fingerprint(), dataset.origin().files), (fingerprint(&rows), 2));
    assert!(dataset.origin().to_string().contains("movies.item"));
    let twice = [("1.csv", CLEAN.as_bytes()), ("1.csv.gz", &gzip(CLEAN.as_bytes()))];
    assert_refused(read_parts(&twice, &LogFormat::default()), "would count twice");
    let mixed = [("1.csv", CLEAN.as_bytes()), ("2.csv", b"user,item\na,b\n")];
    assert_refused(
        read_parts(&mixed, &LogFormat::default()),
        "only some of the files have a time column",
    );
}

#[test]
fn columns_are_settled_by_name_or_position() {
    let unusual = CLEAN.replace("user,item,time", "Kunde,Ware,Zeit");
    let headless = CLEAN.replace("user,item,time\n", "");
    let annotated = headless.replace('\n', ",\n").replace("4400,", "4400,gift");
    for (text, format) in [
        (&annotated, columns("1", "2", "3")),
        (&unusual, columns("kunde", "Ware", "ZEIT")),
        (&unusual, columns("1", "2", "3")),
        (&headless, columns("1", "2", "3")),
    ] {
        assert_eq!(read_as(text, &format).unwrap().fingerprint(), fingerprint(&rows()));
    }
    assert_refused(
        read(&unusual),
        r#"no user or item column was found; its columns are ["Kunde", "Ware", "Zeit"]"#,
    );
    assert_refused(read(&headless), "it has no header");
    assert_refused(
        read_as(CLEAN, &columns("0", "2", "3")),
        "no column's name or position (from 1)",
    );
    assert_refused(read_as(CLEAN, &columns("item", "2", "auto")), "must be different");
    assert_refused(read("customer_id,visitor_id,item\na,b,c\n"), "choose one with --user-col");
}

#[test]
fn file_order_stands_in_for_times_only_if_no_column_looks_like_them() {
    let dataset = read("user item rating\n1 b 5\n1 a 3\n").unwrap();
    let items = dataset
        .histories()
        .flat_map(|(_, events)| events)
        .map(|event| dataset.items().name(event.item));
    assert_eq!((Vec::from_iter(items), dataset.origin().lacks_times), (vec!["b", "a"], true));
    let unnamed = CLEAN.replace("time", "when");
    assert_refused(read(&unnamed), "column 3 (\"when\") seems to hold them");
    assert!(read_as(&unnamed, &columns("auto", "auto", "none")).unwrap().origin().lacks_times);
}

#[test]
fn the_wrong_column_is_never_taken_for_the_times_or_a_row_for_the_header() {
    let time = |text: &str, time_col| {
        let dataset = read_as(text, &columns("1", "2", time_col))?;
        Ok::<_, String>(dataset.histories().next().unwrap().1[0].time.to_string())
    };
    let row = "\na,b,2020-01-01,2024-03-01,18:00\n";
    assert_eq!(
        time(&format!("user,item,signup_date,date,time{row}"), "auto").unwrap(),
        "2024-03-01T18:00:00Z"
    );
    assert!(
        time(&format!("user,item,signed,seen,time{row}"), "auto")
            .unwrap_err()
            .contains("DATE+TIME")
    );
    assert_eq!(
        time(&format!("user,item,signed,seen,time{row}"), "seen+time").unwrap(),
        "2024-03-01T18:00:00Z"
    );
    assert_eq!(time("a,1,60,x,y\nb,2,61,member,video\n", "3").unwrap(), "1970-01-01T00:01:00Z");
    assert_refused(
        read("user,item,created_at,time\na,b,2024-03-01,35\n"),
        "is the one that has dates",
    );
    assert_refused(read("{\"user\":1,\"item\":1,\"time\":{\"$date\":1}}"), "is nested");
}

#[test]
fn a_file_that_runs_backwards_is_noticed_and_can_be_turned_round() {
    let forwards: Rows =
        (0..60).map(|n| ("ann".to_owned(), n.to_string(), 1_700_000_000 + n / 2)).collect();
    let text = csv(&forwards.iter().rev().cloned().collect(), ',', "\n");
    assert!(read(&text).unwrap().origin().runs_backwards);
    let turned = read_as(&text, &LogFormat { newest_first: true, ..LogFormat::default() }).unwrap();
    assert_eq!(
        (turned.fingerprint(), turned.origin().runs_backwards),
        (fingerprint(&forwards), false)
    );
}

#[test]
fn the_row_filter_keeps_event_types_and_ratings() {
    let text =
        "user;item;event;rating\n1;a;view;4,5\n1;;search;\n1;b;Cart;4\n1;c;view;3\n1;d;view;\n";
    let kept = |keep: &[&str]| {
        let dataset = read_as(
            text,
            &LogFormat {
                keep: keep.iter().map(|&text| text.into()).collect(),
                ..LogFormat::default()
            },
        );
        dataset.map(|dataset| {
            (dataset.items().names().collect::<String>(), dataset.origin().rows_not_kept)
        })
    };
    assert_eq!(kept(&["event=view,cart", "rating>=4"]), Ok(("ab".to_owned(), 3)));
    assert_eq!(kept(&["Event != search, cart"]), Ok(("acd".to_owned(), 2)));
    assert_eq!(kept(&["rating=4.0"]), Ok(("b".to_owned(), 4)));
    assert!(kept(&["event=buy"]).unwrap_err().contains(r#"such as ["view", "search", "Cart"]"#));
    assert!(kept(&["event>3"]).unwrap_err().contains("\"view\" is not a number"));
    assert!(kept(&["rating"]).unwrap_err().contains("must be like"));
}

#[test]
fn a_bad_row_is_reported_with_its_place_or_skipped_and_counted() {
    let csv = |row: &[u8]| {
        [b"Title\n\nuser,item,time\n\"a\nb\",c,1700000000\n", row, b"\nd,e,1700000001\n"].concat()
    };
    let json = |row: &str| {
        format!("{{\"user\":1,\"item\":2,\"ts\":3}}\n\n{row}\n{{\"user\":1,\"item\":2,\"ts\":3}}")
            .into_bytes()
    };
    let cases = [
        (csv(b"a,b,soon"), "log.csv, line 6, column 3 (\"time\"): \"soon\" is not a time"),
        (csv(b"a,,5"), "line 6, column 2 (\"item\"): the value is empty, in \"a,,5\""),
        (csv(b"a,b"), "line 6, column 3 (\"time\"): the value is empty"),
        (csv(b"a,1,000,5"), "line 6, column 4: found \"5\" after the last column"),
        (csv(b"a,caf\xe9,5"), "line 6, column 2 (\"item\"): \"caf\u{fffd}\" is not UTF-8"),
        (csv(b"a,\"b,5"), "line 6, a field starts with a quote"),
        (json("{\"user\":1,\"item\":NaN}"), "line 3, column 18: expected value, found \"NaN}\""),
        (json("{\"user\":1,\"item\":[2],\"ts\":3}"), "line 3, found the nested value \"[2]\""),
        (json("{\"user\":1,\"ts\":3}"), "line 3, column 2 (\"item\"): the value is empty"),
        (json(&format!("{{\"a\":{}", "[".repeat(100_000))), "nested deeper than the limit of 128"),
        (
            parquet(&df!("user" => [Some(1), None, Some(2)], "item" => [1, 2, 3]).unwrap()),
            "row 2, column 1 (\"user\")",
        ),
    ];
    for (bytes, expected) in cases {
        assert_refused(read(&bytes), expected);
        let dataset =
            read_as(&bytes, &LogFormat { skip_bad_rows: true, ..LogFormat::default() }).unwrap();
        assert_eq!((dataset.counts().events, dataset.origin().bad_rows), (2, 1), "{expected}");
        assert!(dataset.origin().to_string().contains(expected));
    }
}

#[test]
fn files_that_are_no_log_say_what_they_are() {
    assert_refused(read(""), "it has no rows");
    assert_refused(read("[{\"user\": 1}]"), "one JSON array");
    assert_refused(read("{\n  \"user\": 1\n}"), "each line must be one JSON object");
    assert_refused(read(b"\x28\xb5\x2f\xfd..."), "is not text");
    assert_refused(read(&CLEAN[..CLEAN.len() - 4]), "looks cut off");
    assert_refused(read(&gzip(CLEAN.as_bytes())[..40]), "cut off or damaged");
    assert_refused(
        read("user,item,date\na,b,03/04/2024\n"),
        "--time-format dmy or --time-format mdy",
    );
}

#[test]
fn many_blocks_keep_order_line_numbers_and_what_a_late_date_decides() {
    let mut rows: Rows = (0..120_000)
        .map(|n| (format!("u{}", n % 97), format!("i\n{}", n % 1009), 1_709_510_400))
        .collect();
    rows.push(("u0".to_owned(), "last".to_owned(), 1_710_288_000));
    let text = csv(&rows, ',', "\n")
        .replace("1709510400", "03/04/2024")
        .replace("1710288000", "03/13/2024");
    assert!(text.len() > 3 << 20);
    assert_eq!(read(&text).unwrap().fingerprint(), fingerprint(&rows));
    assert_refused(read(text + "x,soon,y\n"), &format!("line {},", 3 * 120_000 + 3));
    let rows = [&rows[..], &rows, &rows].concat();
    let mut bytes = Vec::new();
    let mut writer =
        TableWriter::new(&mut bytes, TableFormat::Parquet, &frame(&rows).clear()).unwrap();
    rows.chunks(50_000).for_each(|group| writer.write(&frame(&group.to_vec())).unwrap());
    writer.finish().unwrap();
    assert_eq!(read(bytes).unwrap().fingerprint(), fingerprint(&rows));
}

#[test]
fn titles_and_lists_of_ids_are_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for text in [
        "price;Name;SKU\n3;Tea, green;007\n",
        "007::Tea, green::Drinks\n",
        "{\"id\":\"007\",\"title\":\"Tea, green\"}",
    ] {
        fs::write(&file, text).unwrap();
        assert_eq!(
            Vec::from_iter(read_titles(file.path()).unwrap()),
            [("007".to_owned(), "Tea, green".to_owned())],
            "{text}"
        );
    }
    for text in
        ["\u{feff}007\r\n\r\na,b c\r\n", "item_id\n007\n\"a,b c\"\n", "id,sku\n1,007\n2,\"a,b c\""]
    {
        fs::write(&file, text).unwrap();
        assert_eq!(read_ids(file.path()).unwrap(), ["007", "a,b c"], "{text}");
    }
}

proptest! {
    #![proptest_config(seeded::cases(150))]

    #[test]
    fn any_ids_give_one_fingerprint_in_every_format(
        rows in prop::collection::vec(("[a7 ,;\t\"\n=é{]{1,4}", "[01.\\\\'|\"\r\u{1b} ]{0,3}[b\"]", 1_700_000_000..1_700_000_009_i64), 1..40),
        separator in prop::sample::select(vec![',', ';', '\t', '|']),
        end in prop::sample::select(vec!["\n", "\r\n"]),
    ) {
        for bytes in [csv(&rows, separator, end).into_bytes(), json_lines(&rows).into_bytes(), parquet(&frame(&rows))] {
            prop_assert_eq!(read(bytes).map(|dataset| dataset.fingerprint()), Ok(fingerprint(&rows)));
        }
    }
}
