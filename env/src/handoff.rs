//! An environment in a file.
//!
//! Each line is `NAME=value`, and the value is taken as it stands. Blank lines, `#` comments, a
//! byte-order mark and CRLF line ends are allowed. A variable that such a line cannot hold, or that
//! a `.env` file would give another meaning, is written as `=NAME=value`, with `%XX` standing for any byte.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode, percent_encode};

use crate::{Environment, Error, process, split_assignment, strip_wire_quotes};

/// The size of the largest file that is read. It is far more than Linux allows an environment.
const MAX_BYTES: u64 = 64 << 20;

const NAME_START: &str = "hydra-env-file-";

/// Where in `directory` the proxy with process id `proxy` leaves the environment of `rank`.
pub fn path(directory: &Path, proxy: u32, rank: usize) -> PathBuf {
    directory.join(format!("{NAME_START}{proxy}:{rank}"))
}

/// Writes `env` to a new file that only its owner can read. Fails if anything is at `path`.
pub fn write(path: &Path, env: &Environment) -> Result<(), Error> {
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
        .and_then(|mut file| file.write_all(&encode(env)))
        .map_err(about(path))
}

/// Reads a hand-off file and removes it. Refuses one that another user could have put there.
pub fn take(path: &Path) -> Result<Environment, Error> {
    let env = open_private(path).and_then(decode).map_err(about(path))?;
    fs::remove_file(path).map_err(about(path))?;
    Ok(env)
}

/// [Takes](take) a hand-off file and sets its variables in this process.
pub fn restore(path: &Path) -> Result<(), Error> {
    process::apply(&take(path)?)
}

/// Reads a file that the user named, whoever owns it, and leaves it in place.
pub fn read(path: &Path) -> Result<Environment, Error> {
    File::open(path).and_then(decode).map_err(about(path))
}

pub(crate) fn about(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |cause| Error::File {
        path: path.into(),
        cause,
    }
}

fn open_private(path: &Path) -> io::Result<File> {
    // Without O_NONBLOCK, opening a planted FIFO would wait for ever.
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)?;
    let facts = file.metadata()?;
    // SAFETY: geteuid has no preconditions.
    let user = unsafe { libc::geteuid() };
    let flaw = if !facts.is_file() || facts.nlink() != 1 {
        "is not a plain file with one name"
    } else if facts.uid() != user {
        "belongs to another user"
    } else if facts.mode() & 0o077 != 0 {
        "is open to other users"
    } else {
        return Ok(file);
    };
    Err(io::Error::new(io::ErrorKind::PermissionDenied, flaw))
}

pub(crate) fn is_plain_name(name: &[u8]) -> bool {
    name.first().is_some_and(|first| !b"#'".contains(first))
        && name.iter().all(u8::is_ascii_graphic)
}

fn is_plain_value(value: &[u8]) -> bool {
    let is_special = |byte: &u8| byte.is_ascii_control() || b"\"#$'`".contains(byte);
    value.trim_ascii() == value && value.is_ascii() && !value.iter().any(is_special)
}

fn encode(env: &Environment) -> Vec<u8> {
    let mut text = Vec::new();
    for (name, value) in env.iter() {
        let (name, value) = (name.as_bytes(), value.as_bytes());
        if is_plain_name(name) && is_plain_value(value) {
            text.extend([name, b"=", value, b"\n"].concat());
        } else {
            let [name, value] = [name, value].map(|part| percent_encode(part, NON_ALPHANUMERIC));
            text.extend(format!("={name}={value}\n").bytes());
        }
    }
    text
}

/// The bytes of a file, without a byte-order mark.
pub(crate) fn contents(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if source.take(MAX_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_BYTES {
        return Err(invalid(format!("is larger than {MAX_BYTES} bytes")));
    }
    Ok(text
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&text)
        .into())
}

fn invalid(text: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, text)
}

fn decode(source: impl Read) -> io::Result<Environment> {
    gather(contents(source)?.split(|&byte| byte == b'\n'), decode_line)
}

/// A name and its value, or what is wrong with their line.
pub(crate) type Assignment = Result<(Vec<u8>, Vec<u8>), String>;

/// Sets the variable that `parse` finds in each line that is neither blank nor a comment.
pub(crate) fn gather<'a>(
    lines: impl Iterator<Item = &'a [u8]>,
    parse: fn(&[u8]) -> Assignment,
) -> io::Result<Environment> {
    let mut env = Environment::default();
    for (line, number) in lines.zip(1..) {
        let line = line.strip_suffix(b"\r").unwrap_or(line).trim_ascii_start();
        if !line.is_empty() && !line.starts_with(b"#") {
            let set = parse(line).and_then(|(name, value)| {
                let set = env.set(OsStr::from_bytes(&name), OsStr::from_bytes(&value));
                set.map_err(|error| error.to_string())
            });
            set.map_err(|why| invalid(format!("line {number}: {why}")))?;
        }
    }
    Ok(env)
}

pub(crate) fn decode_line(line: &[u8]) -> Assignment {
    let escaped = line.strip_prefix(b"=");
    let word = strip_wire_quotes(OsStr::from_bytes(escaped.unwrap_or(line)));
    let unescape = |part: &OsStr| percent_decode(part.as_bytes()).collect();
    match split_assignment(word) {
        (name, Some(value)) if escaped.is_some() => Ok((unescape(name), unescape(value))),
        (name, Some(value)) if is_plain_name(name.as_bytes()) => {
            Ok((name.as_bytes().into(), value.as_bytes().into()))
        }
        _ => Err(format!("expected NAME=value, found {word:?}")),
    }
}

/// Whether a file is known to come from [`write()`]: by its name, or by having an escaped line and
/// nothing but variables in the order of their names.
#[cfg(feature = "dotenv")]
pub(crate) fn is_written(path: &Path, text: &[u8]) -> bool {
    let lines = || text.split_inclusive(|&byte| byte == b'\n');
    let name = |line: &[u8]| Some(decode_line(line.strip_suffix(b"\n")?).ok()?.0);
    let is_sorted =
        || Option::<Vec<_>>::from_iter(lines().map(name)).is_some_and(|it| it.is_sorted());
    (path.file_name()).is_some_and(|name| name.as_bytes().starts_with(NAME_START.as_bytes()))
        || lines().any(|line| line.starts_with(b"=")) && !text.contains(&b'\r') && is_sorted()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, chown, symlink};

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]
        #[test]
        fn any_variable_survives(pairs in vec((vec(1u8.., 1..3), vec(1u8.., 0..9)), 0..9)) {
            let mut env = Environment::default();
            for (name, value) in pairs.iter().filter(|(name, _)| !name.contains(&b'=')) {
                env.set(OsStr::from_bytes(name), OsStr::from_bytes(value)).unwrap();
            }
            #[cfg(feature = "dotenv")]
            prop_assert_eq!(&crate::dotenv::parse(&encode(&env)).unwrap(), &env);
            prop_assert_eq!(decode(&encode(&env)[..]).unwrap(), env);
        }
    }

    #[test]
    fn files_as_people_save_them() {
        let env = decode("\u{feff}# note\r\n\r\n A=1 # 2\r\n'B=x=\\n'\r\nC=".as_bytes()).unwrap();
        let values: Vec<_> = env.iter().map(|(_, value)| value).collect();
        assert_eq!(values, ["1 # 2", "x=\\n", ""]);
        let error = decode(&b"A=1\nexport B=2\n"[..]).unwrap_err().to_string();
        assert_eq!(error, r#"line 2: expected NAME=value, found "export B=2""#);
    }

    #[test]
    fn a_planted_file_is_neither_written_nor_taken() {
        let directory = tempfile::tempdir().unwrap();
        let [file, link] = [0, 1].map(|rank| path(directory.path(), 7, rank));
        let refusal = |path| take(path).unwrap_err().to_string();
        write(&file, &Environment::current()).unwrap();
        assert_eq!(fs::metadata(&file).unwrap().mode() & 0o777, 0o600);
        symlink(&file, &link).unwrap();
        assert!(write(&link, &Environment::default()).is_err());
        assert!(refusal(&link).contains("symbolic link"));
        fs::set_permissions(&file, PermissionsExt::from_mode(0o620)).unwrap();
        assert!(refusal(&file).contains("open to other users"));
        // Only root can give a file away.
        if chown(&file, Some(54321), None).is_ok() {
            assert!(refusal(&file).contains("another user"));
        }
    }
}
