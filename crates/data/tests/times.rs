//! Every way to write a time.

mod seeded;

use proptest::prelude::*;
use seqrec_data::{InvalidTime, TimeFormat, Timestamp};

/// 2024-03-01 13:05:00 UTC.
const SECOND: i64 = 1_709_298_300;

fn read(format: &str, texts: &[&str]) -> Result<Vec<String>, String> {
    let times =
        format.parse::<TimeFormat>().unwrap().read_all(texts).map_err(|cause| cause.to_string())?;
    Ok(times.iter().map(|time| time.to_string().replace("T00:00:00Z", "")).collect())
}

#[test]
fn spellings_of_one_moment_agree() {
    let spellings = "1709298300 | 1709298300.0 | 1709298300000 | 1709298300000000 | 1709298300000000000
        | 1.7092983e9 | 1.709298300000000000e+09 | 1,709,298,300 | 1.709.298.300,00 | 1 709 298 300 | 1709298300,0
        | 2024-03-01T13:05:00Z | 2024-03-01 13:05 | 2024-03-01T15:05:00+02:00 | 20240301T130500Z
        | 2024-03-01 13:05:00 UTC | 2024-03-01 08:05:00 -0500 | 2024-03-01 13:05:00+00 | 2024/3/1 13:05
        | 2024-03-01T22:05:00+09:00[Asia/Tokyo] | 01.03.2024 13:05 | 1-Mar-24 13:05 | Mar 1, 2024 1:05 PM
        | Friday, March 1st, 2024 at 1:05:00\u{202f}p.m. | Fri, 01 Mar 2024 13:05:00 GMT
        | 01/Mar/2024:18:35:00 +0530 | Fri Mar 01 13:05:00 +0000 2024 | 2024年3月1日 13:05";
    for text in spellings.split('|') {
        assert_eq!(text.parse(), Timestamp::from_seconds(SECOND), "{text}");
    }
    for text in ["1709298300.25", "1709298300250", "1709298300249999872", "2024-03-01 13:05:00,250"]
    {
        assert_eq!(
            text.parse(),
            Ok(Timestamp::from_micros(SECOND * 1_000_000 + 250_000)),
            "{text}"
        );
    }
    let before_the_era = Timestamp::from_seconds(-149_923_008_000).unwrap();
    assert_eq!(before_the_era.to_string().parse(), Ok(before_the_era));
    assert_eq!("-0.5".parse(), Ok(Timestamp::from_micros(-500_000)));
    assert_eq!("1 Jan 1970 12:01 AM".parse(), Timestamp::from_seconds(60));
}

#[test]
fn what_is_no_time_says_why() {
    use InvalidTime::*;
    let cases = [
        ("", Unreadable),
        ("soon", Unreadable),
        ("NaN", Unreadable),
        ("12:30", Unreadable),
        ("1,234", Unreadable),
        ("2017-02-30", Impossible),
        ("13/13/2024", Impossible),
        ("2024-03-01 25:00", Impossible),
        ("03/04/2024", Ambiguous),
        ("1.70925E+12", Rounded),
        ("2024-03-01 13:05 CST", Zone),
        ("2024-03-01T13:05[Europe/Paris]", Zone),
    ];
    for (text, cause) in cases {
        assert_eq!(text.parse::<Timestamp>(), Err(cause), "{text}");
    }
}

#[test]
fn neighbours_or_a_setting_decide_what_one_value_leaves_open() {
    let cases = [
        ("auto", ["03/04/2024", "13/04/2024"], ["2024-04-03", "2024-04-13"]),
        ("auto", ["3/4/24", "4/13/24"], ["2024-03-04", "2024-04-13"]),
        ("auto", ["03/03/2024", "04/04/2024"], ["2024-03-03", "2024-04-04"]),
        ("mdy", ["03/04/2024", "2024-01-02"], ["2024-03-04", "2024-01-02"]),
        ("ymd", ["24-03-01", "20240302"], ["2024-03-01", "2024-03-02"]),
        ("auto", ["20240301", "20240302130500"], ["2024-03-01", "2024-03-02T13:05:00Z"]),
        ("auto", ["45352", "45352.54514"], ["2024-03-01", "2024-03-01T13:05:00Z"]),
        ("auto", ["45352", "0"], ["1970-01-01T12:35:52Z", "1970-01-01"]),
        ("auto", ["1709251200", "1709337600000"], ["2024-03-01", "2024-03-02"]),
        ("mdy", ["12312023", "1012024"], ["2023-12-31", "2024-01-01"]),
        ("ymd", ["24-Mar-31", "24.04.01"], ["2024-03-31", "2024-04-01"]),
        (
            "auto",
            [
                "[01/Mar/2024:00:00:00 +0000]",
                "Sat Mar 02 2024 01:00:00 GMT+0100 (Central European Time)",
            ],
            ["2024-03-01", "2024-03-02"],
        ),
        ("ms", ["86400000", "0"], ["1970-01-02", "1970-01-01"]),
    ];
    for (format, texts, expected) in cases {
        assert_eq!(read(format, &texts).unwrap(), expected, "{texts:?}");
    }
}

#[test]
fn a_column_that_stays_ambiguous_names_the_setting() {
    let mistyped = [["20240301"; 20].as_slice(), &["20240231"]].concat();
    let cases: [(&[&str], _); 5] = [
        (&["03/04/2024", "05/04/2024"], "--time-format dmy or --time-format mdy"),
        (&["24.03.01", "24.03.28"], "--time-format dmy or --time-format ymd"),
        (&["13/04/2024", "04/13/2024"], "in one order"),
        (&["99000000000", "101000000000"], "--time-format s, ms, us or ns"),
        (&mistyped, "\"20240231\" does not"),
    ];
    for (texts, expected) in cases {
        assert!(read("auto", texts).unwrap_err().contains(expected), "{texts:?}");
    }
}

proptest! {
    #![proptest_config(seeded::cases(2000))]

    #[test]
    fn a_time_comes_back_from_each_spelling(second in 200_000_000..3_000_000_000_i64) {
        let written = |pattern| jiff::Timestamp::from_second(second).unwrap().strftime(pattern).to_string();
        let patterns = [
            ("auto", "%s"), ("auto", "%s000"), ("auto", "%s000000"), ("auto", "%s000000000"), ("auto", "%FT%TZ"),
            ("auto", "%e %B %Y %I:%M:%S %p"), ("auto", "%d.%m.%Y %T"), ("dmy", "%d/%m/%y %T"),
            ("mdy", "%-m/%-d/%Y %-I:%M:%S %P"), ("ymd", "%Y%m%d%H%M%S"),
        ];
        for (format, pattern) in patterns {
            let read = format.parse::<TimeFormat>().unwrap().read(&written(pattern));
            prop_assert_eq!(read, Timestamp::from_seconds(second), "{}", written(pattern));
        }
        let days = format!("{:.5}", second as f64 / 86_400.0 + 25_569.0);
        prop_assert_eq!(TimeFormat::Spreadsheet.read(&days), Timestamp::from_seconds(second));
    }

    #[test]
    fn whatever_is_read_can_be_written_and_read_again(text in "([0-9]{1,9}|[-/.:, +TeE]|Mar|PM|é){0,12}") {
        if let Ok(time) = text.parse::<Timestamp>() {
            prop_assert_eq!(time.to_string().parse(), Ok(time));
        }
    }
}
