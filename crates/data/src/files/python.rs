//! Python 2 dict literals, as in Steam's files: `{u'username': u'x', u'early_access': False}`.
//!
//! A review's text may itself look like a key, so a line is tokenised, not searched. Only the
//! wanted strings are decoded.

use std::borrow::Cow;
use std::fmt::Write;

use super::formats::BadLine;

/// The string values of `keys` in the dict on `line`.
pub(super) fn strings<'a, const N: usize>(
    line: &'a str,
    keys: [&str; N],
) -> Result<[Cow<'a, str>; N], BadLine> {
    let mut values = [const { None }; N];
    entries(line, |key, cursor| {
        match keys.iter().position(|wanted| *wanted == key) {
            Some(n) => values[n] = Some(cursor.decoded_string()?),
            None => cursor.skip_value()?,
        }
        Ok(())
    })?;
    if let Some(missing) = values.iter().position(Option::is_none) {
        let mut found = Vec::new();
        entries(line, |key, cursor| {
            found.push(key);
            cursor.skip_value()
        })?;
        return Err(BadLine(format!("missing key `{}`; its keys are {found:?}", keys[missing])));
    }
    Ok(values.map(Option::unwrap_or_default))
}

/// The strings in the value of each of `keys`: one, a list of them, or none if the key is missing.
pub(super) fn lists<const N: usize>(
    line: &str,
    keys: [&str; N],
) -> Result<[Vec<String>; N], BadLine> {
    let mut values = [const { Vec::new() }; N];
    entries(line, |key, cursor| match keys.iter().position(|wanted| *wanted == key) {
        Some(n) => cursor.strings().map(|strings| values[n] = strings),
        None => cursor.skip_value(),
    })?;
    Ok(values)
}

/// The strings in `text`, if all of it is a list of them.
pub(super) fn list_of_strings(text: &str) -> Option<Vec<String>> {
    let mut cursor = Cursor { line: text, at: 0 };
    let strings = (cursor.peek() == Some(b'[')).then(|| cursor.strings().ok())?;
    strings.filter(|_| cursor.peek().is_none())
}

/// Calls `value` with each key, and a cursor that it must move past the key's value.
fn entries<'a>(
    line: &'a str,
    mut value: impl FnMut(&'a str, &mut Cursor<'a>) -> Result<(), BadLine>,
) -> Result<(), BadLine> {
    let mut cursor = Cursor { line, at: 0 };
    cursor.expect(b'{')?;
    while !cursor.take(b'}') {
        let key = cursor.raw_string()?;
        cursor.expect(b':')?;
        value(key, &mut cursor)?;
        if cursor.peek() != Some(b'}') {
            cursor.expect(b',')?;
        }
    }
    match cursor.peek() {
        None => Ok(()),
        Some(_) => Err(cursor.fault("expected the end of the line")),
    }
}

struct Cursor<'a> {
    line: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.line.as_bytes()[self.at..]
    }

    fn fault(&self, problem: &str) -> BadLine {
        BadLine::at(self.line.as_bytes(), self.at, problem)
    }

    /// The next byte that is not a space.
    fn peek(&mut self) -> Option<u8> {
        self.at = self.line.len() - self.rest().trim_ascii_start().len();
        self.rest().first().copied()
    }

    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, byte: u8) -> Result<(), BadLine> {
        if self.take(byte) {
            Ok(())
        } else {
            Err(self.fault(&format!("expected `{}`", byte as char)))
        }
    }

    /// The quote of the string that starts here, if one does, and the length of its opening.
    fn opening(&mut self) -> Option<(u8, usize)> {
        self.peek();
        match *self.rest() {
            [quote @ (b'\'' | b'"'), ..] => Some((quote, 1)),
            [b'u', quote @ (b'\'' | b'"'), ..] => Some((quote, 2)),
            _ => None,
        }
    }

    /// A string's text, with its escapes as they are written.
    fn raw_string(&mut self) -> Result<&'a str, BadLine> {
        let (quote, opening) = self.opening().ok_or_else(|| self.fault("expected a string"))?;
        let (bytes, start) = (self.line.as_bytes(), self.at + opening);
        let mut end = start;
        loop {
            let next = bytes.get(end..).and_then(|rest| memchr::memchr2(quote, b'\\', rest));
            end += next.ok_or_else(|| self.fault("expected a string that is closed"))?;
            if bytes[end] == quote {
                self.at = end + 1;
                return Ok(&self.line[start..end]);
            }
            end += 2;
        }
    }

    fn decoded_string(&mut self) -> Result<Cow<'a, str>, BadLine> {
        self.peek();
        let start = Cursor { ..*self };
        unescape(self.raw_string()?).ok_or_else(|| start.fault("expected valid escapes"))
    }

    /// A string, or those in a list, however they are nested.
    fn strings(&mut self) -> Result<Vec<String>, BadLine> {
        let (mut strings, mut depth) = (Vec::new(), 0usize);
        loop {
            if self.take(b'[') {
                depth += 1;
            } else if depth > 0 && self.take(b']') {
                depth -= 1;
            } else if !(depth > 0 && self.take(b',')) {
                strings.push(self.decoded_string()?.into_owned());
            }
            if depth == 0 {
                return Ok(strings);
            }
        }
    }

    /// Moves past any value. Nesting is counted, not recursed into, so no depth is a danger.
    fn skip_value(&mut self) -> Result<(), BadLine> {
        let mut depth = 0usize;
        loop {
            if self.opening().is_some() {
                self.raw_string()?;
            } else if self.take(b'[') || self.take(b'{') || self.take(b'(') {
                depth += 1;
            } else if depth > 0 && (self.take(b']') || self.take(b'}') || self.take(b')')) {
                depth -= 1;
            } else if !(depth > 0 && (self.take(b',') || self.take(b':'))) {
                self.skip_word()?;
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Moves past a number, `True`, `False` or `None`, or JSON's spelling of those.
    fn skip_word(&mut self) -> Result<(), BadLine> {
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let length = self.rest().iter().take_while(in_word).count();
        let word = &self.line[self.at..self.at + length];
        let is_constant = matches!(word, "True" | "False" | "None" | "true" | "false" | "null");
        if !is_constant && word.trim_end_matches('L').parse::<f64>().is_err() {
            return Err(self.fault("expected a value"));
        }
        self.at += length;
        Ok(())
    }
}

fn unescape(raw: &str) -> Option<Cow<'_, str>> {
    if !raw.contains('\\') {
        return Some(raw.into());
    }
    // Python 2 may write a character as two surrogates, so the text goes through UTF-16.
    let (mut units, mut chars) = (Vec::new(), raw.chars());
    while let Some(next) = chars.next() {
        let code = match next {
            '\\' => match chars.next()? {
                'n' => '\n'.into(),
                'r' => '\r'.into(),
                't' => '\t'.into(),
                'x' => hexadecimal(&mut chars, 2)?,
                'u' => hexadecimal(&mut chars, 4)?,
                'U' => hexadecimal(&mut chars, 8)?,
                quoted @ ('\\' | '\'' | '"') => quoted.into(),
                // As in Python, any other backslash stands for itself.
                other => {
                    units.push(u16::from(b'\\'));
                    other.into()
                }
            },
            plain => plain.into(),
        };
        match u16::try_from(code) {
            Ok(unit) => units.push(unit),
            Err(_) => units.extend_from_slice(char::from_u32(code)?.encode_utf16(&mut [0; 2])),
        }
    }
    let mut text = String::new();
    for decoded in char::decode_utf16(units) {
        match decoded {
            Ok(character) => text.push(character),
            // Half a pair is no character. Its escape keeps names that differ in it apart.
            Err(half) => write!(text, "\\u{:04x}", half.unpaired_surrogate()).ok()?,
        }
    }
    Some(text.into())
}

fn hexadecimal(chars: &mut std::str::Chars, digits: usize) -> Option<u32> {
    (0..digits).try_fold(0, |code, _| Some(code * 16 + chars.next()?.to_digit(16)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Python 2's `repr` of a unicode string, on a narrow build if `surrogates` is set.
    fn repr(text: &str, surrogates: bool) -> String {
        let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
        let escaped = text.chars().map(|c| match c {
            '\n' => r"\n".to_owned(),
            '\t' => r"\t".to_owned(),
            '\r' => r"\r".to_owned(),
            _ if c == quote || c == '\\' => format!("\\{c}"),
            ' '..='~' => c.to_string(),
            ..='\u{ff}' => format!("\\x{:02x}", c as u32),
            '\u{10000}'.. if !surrogates => format!("\\U{:08x}", c as u32),
            _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        });
        format!("u{quote}{}{quote}", escaped.collect::<String>())
    }

    fn name(line: &str) -> Result<String, String> {
        strings(line, ["name"]).map(|[name]| name.into_owned()).map_err(|BadLine(why)| why)
    }

    proptest! {
        #![proptest_config(Config {
            cases: 2000,
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn any_name_survives_any_review(wanted in any::<String>(), review in "(?s).*", narrow: bool) {
            let decoy = repr(&format!("{review}', u'name': u'decoy"), narrow);
            let line = format!(
                "{{u'text': {decoy}, u'hours': -0.5, u'name': {}, u'tags': [{decoy}, {{u'name': 1L}}], \
                 u'early_access': False}}",
                repr(&wanted, narrow),
            );
            prop_assert_eq!(name(&line), Ok(wanted));
            for cut in 0..line.len() {
                prop_assert!(name(&line[..cut]).is_err());
            }
        }

        #[test]
        fn noise_is_refused_without_a_panic(noise in r#"[{}\[\](),:'"\\uxUé0-9a-f ]{0,30}"#) {
            let line = format!("{{u'a': {noise}");
            prop_assert!(name(&line).is_err());
        }
    }

    #[test]
    fn half_a_surrogate_pair_keeps_names_apart() {
        assert_eq!(name(r"{u'name': u'a\ud83d'}").unwrap(), r"a\ud83d");
        assert_eq!(name(r"{u'name': u'a\ud83e'}").unwrap(), r"a\ud83e");
    }

    #[test]
    fn faults_name_their_place() {
        assert_eq!(
            name("{u'a': 1, u'b': 2}").unwrap_err(),
            r#"missing key `name`; its keys are ["a", "b"]"#
        );
        assert_eq!(
            name("{u'a': oops}").unwrap_err(),
            r#"column 8: expected a value, found "oops}""#
        );
        assert!(name(r"{u'name': u'\xZZ'}").unwrap_err().starts_with("column 11: expected valid"));
        assert!(name(&format!("{{u'a': {}", "[".repeat(1_000_000))).is_err());
    }
}
