//! Variables in a file that a person wrote, as in a `.env` file.
//!
//! A line is `[export] NAME=VALUE [# comment]`. Quotes around a value are removed, and so are blanks
//! around one that has none. Nothing is substituted, so `$NAME` is refused outside single quotes.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::handoff::{self, Assignment};
use crate::{Environment, Error};

/// Reads such a file, or a [hand-off file](handoff), whose values are taken as they stand.
pub fn read(path: &Path) -> Result<Environment, Error> {
    let text = File::open(path).and_then(handoff::contents);
    let env = text.and_then(|text| match handoff::is_written(path, &text) {
        true => handoff::gather(text.split(|&byte| byte == b'\n'), handoff::decode_line),
        false => parse(&text),
    });
    env.map_err(handoff::about(path))
}

pub(crate) fn parse(text: &[u8]) -> io::Result<Environment> {
    let lines = text.split(|&byte| byte == b'\n').flat_map(|line| {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        line.split(|&byte| byte == b'\r')
    });
    handoff::gather(lines, assignment)
}

fn assignment(line: &[u8]) -> Assignment {
    if line.contains(&0) {
        return Err("it holds a zero byte; save the file as UTF-8".into());
    }
    // The forms of a hand-off file, which no `.env` file has.
    if let [b'=' | b'\'', ..] = line {
        return handoff::decode_line(line.trim_ascii_end());
    }
    let expected = || {
        let line = String::from_utf8_lossy(line);
        format!("expected NAME=value, found {line:?}")
    };
    let equals = line.iter().position(|&byte| byte == b'=');
    let (name, rest) = line.split_at(equals.ok_or_else(expected)?);
    let name = match name.trim_ascii().strip_prefix(b"export") {
        Some(name @ [b' ' | b'\t', ..]) => name.trim_ascii(),
        _ => name.trim_ascii(),
    };
    if !handoff::is_plain_name(name) || name.contains(&b'"') {
        return Err(expected());
    }
    let written = rest[1..].trim_ascii();
    let value = match written {
        [b'"' | b'\'', ..] => unquote(written)?,
        _ if ["`", "“", "‘"]
            .iter()
            .any(|it| written.starts_with(it.as_bytes())) =>
        {
            return Err("only \" and ' can quote a value".into());
        }
        _ => {
            let is_comment = |pair: &[u8]| pair[0].is_ascii_whitespace() && pair[1] == b'#';
            let end = rest.windows(2).position(is_comment).unwrap_or(rest.len());
            rest[1..end].trim_ascii().into()
        }
    };
    let names_variable = |pair: &[u8]| {
        pair[0] == b'$' && (pair[1].is_ascii_alphabetic() || b"_{(".contains(&pair[1]))
    };
    if !written.starts_with(b"'") && value.windows(2).any(names_variable) {
        return Err(
            "nothing is substituted for a $ in this file; put the value in single \
                    quotes to keep the $, or let the shell expand it in -genv NAME=VALUE"
                .into(),
        );
    }
    Ok((name.into(), value))
}

/// The value that starts with a quote, without any comment after it.
fn unquote(written: &[u8]) -> Result<Vec<u8>, String> {
    let written = str::from_utf8(written).map_err(|_| "it is not UTF-8 text")?;
    // dotenvy would replace an unset variable with nothing, and take `$A_B` for `${A}_B`.
    let line = format!("V={}", written.replace('$', "\0"));
    match dotenvy::from_read_iter(line.as_bytes()).next() {
        Some(Ok((_, value))) => Ok(value.replace('\0', "$").into()),
        _ => Err(format!(
            "cannot read the value {written}: its quote must close on this line, with at most a \
             comment without quotes after it, and a backslash is kept only between single quotes"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_as(name: &str, text: &str) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        let env = read(&path).map_err(|error| error.to_string())?;
        let pairs = env
            .iter()
            .map(|(name, value)| format!("[{}={}]", name.display(), value.display()));
        Ok(pairs.collect())
    }

    #[test]
    fn every_way_of_typing_gives_the_same_values() {
        for text in [
            "A=dark red\nB=1",
            "A=\"dark red\"\nB='1'\n",
            " A = dark red \t\n\n  # note\nB=1 # it's $ONE\n",
            "export A=\"dark red\"  # checked\nexport\tB='1' # it's $ONE\n",
            "\u{feff}A='dark red'\r\nB=1\r\n",
            "A=dark red\rB=1\r",
            "# note\n=A=dark%20red\nB=\"1\"\n",
        ] {
            assert_eq!(
                read_as("env", text).unwrap(),
                "[A=dark red][B=1]",
                "{text:?}"
            );
        }
    }

    #[test]
    fn special_characters_are_kept_where_they_mean_themselves() {
        for (written, value) in [
            ("", ""),
            ("\"\"", ""),
            (" # none", ""),
            ("#fff", "#fff"),
            ("a#b=c", "a#b=c"),
            ("\" a # b \"", " a # b "),
            ("'$ORIGIN\\n\"'", "$ORIGIN\\n\""),
            ("\"it's \\\"5$\\\"\\n\"", "it's \"5$\"\n"),
            ("-DNAME=\"a b\" C:\\tmp", "-DNAME=\"a b\" C:\\tmp"),
        ] {
            let read = read_as("env", &format!("A={written}\n"));
            assert_eq!(read.unwrap(), format!("[A={value}]"));
        }
    }

    #[test]
    fn a_line_that_could_be_misread_is_refused_with_its_number() {
        for line in [
            "B",
            "B C=1",
            "B=$PATH:/opt",
            "B=\"${HOME}/x\"",
            "B=\"open",
            "B='a' b",
            "B=\"C:\\tmp\"",
            "B=“red”",
            "B\0=\x001\0",
        ] {
            let refusal = read_as("env", &format!("A=1\r\n\r{line}\nC=\"1\"\n")).unwrap_err();
            assert!(refusal.contains("env: line 3: "), "{line}: {refusal}");
        }
    }

    #[test]
    fn hand_off_files_with_unescaped_quotes_keep_their_values() {
        let (text, values) = ("A=\"a\" # b \nB=$HOME\n", "[A=\"a\" # b ][B=$HOME]");
        assert_eq!(read_as("hydra-env-file-7:0", text).unwrap(), values);
        let renamed = read_as("env", &format!("{text}=C=x%0Ay\n"));
        assert_eq!(renamed.unwrap(), format!("{values}[C=x\ny]"));
    }
}
