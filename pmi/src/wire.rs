//! PMI-1 and PMI-2 messages as bytes.

use std::fmt::Display;
use std::str::FromStr;

use crate::{Error, Result};

/// The longest message. PMI-2's six-digit length allows no more.
pub const MAX_MESSAGE: usize = 999_999;

const LENGTH_DIGITS: usize = 6;

/// A version of the wire protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// `cmd=NAME key=value\n`, or for spawn a block of lines from `mcmd=NAME` to `endcmd`.
    One,
    /// A length, then `cmd=NAME;key=value;`.
    Two,
}

impl Version {
    /// The name of the reply to `command`.
    pub(crate) fn reply_to(self, command: &str) -> String {
        match (self, command) {
            (Self::Two, _) => format!("{command}-response"),
            (_, "initack") => command.into(),
            (_, "init") => "response_to_init".into(),
            (_, "barrier_in") => "barrier_out".into(),
            (_, "finalize") => "finalize_ack".into(),
            _ if let Some(fact) = command.strip_prefix("get_") => fact.into(),
            _ => format!("{}_result", command.trim_end_matches("_name")),
        }
    }
}

/// A command or a reply: named fields, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    fields: Vec<(String, Vec<u8>)>,
}

impl Message {
    /// A message whose `cmd` is `command`.
    pub fn new(command: &str) -> Self {
        Self::default().with("cmd", command)
    }

    /// A PMI-1 block, whose values may hold spaces.
    pub fn block(command: &str) -> Self {
        Self::default().with("mcmd", command)
    }

    /// Adds a field that is text or a number.
    pub fn with(self, key: &str, value: impl Display) -> Self {
        self.with_bytes(key, value.to_string())
    }

    /// Adds a field.
    pub fn with_bytes(mut self, key: &str, value: impl Into<Vec<u8>>) -> Self {
        self.fields.push((key.into(), value.into()));
        self
    }

    /// Every field, in order.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.fields.iter().map(|(key, value)| (&**key, &**value))
    }

    /// The name of the command, or nothing if there is none.
    pub fn command(&self) -> &str {
        self.text("cmd").or(self.text("mcmd")).unwrap_or_default()
    }

    /// The first field named `key`.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        let found = self.fields().find(|&(name, _)| name == key);
        found.map(|(_, value)| value)
    }

    /// The first field named `key`, if it is text.
    pub fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.get(key)?).ok()
    }

    /// A field that must be present.
    pub fn require(&self, key: &str) -> Result<&[u8]> {
        self.get(key).ok_or_else(|| self.lacks(key))
    }

    /// A field that must be present and of type `T`.
    pub fn parse<T: FromStr>(&self, key: &str) -> Result<T> {
        let value = self.text(key).and_then(|text| text.parse().ok());
        value.ok_or_else(|| self.lacks(key))
    }

    fn lacks(&self, key: &str) -> Error {
        Error::Protocol(format!("{:?} has no valid {key}", self.command()))
    }

    /// The bytes to send. Fails if a value would break the framing.
    pub fn encode(&self, version: Version) -> Result<Vec<u8>> {
        let is_block = self.get("mcmd").is_some();
        let separator = match version {
            Version::One if is_block => b'\n',
            Version::One => b' ',
            Version::Two => b';',
        };
        let mut body = Vec::new();
        for (key, value) in self.fields() {
            let breaks_line = version == Version::One && value.contains(&b'\n');
            if breaks_line || field_end(value, separator) < value.len() {
                return Err(Error::Invalid(format!("{} as {key}", excerpt(value))));
            }
            body.extend([key.as_bytes(), b"=", value, &[separator]].concat());
        }
        if body.len() > MAX_MESSAGE {
            return Err(Error::Invalid(format!("a message of {} bytes", body.len())));
        }
        Ok(match version {
            Version::One if is_block => [&body, &b"endcmd\n"[..]].concat(),
            Version::One => [body.strip_suffix(b" ").unwrap_or(&body), b"\n"].concat(),
            Version::Two => [format!("{:<LENGTH_DIGITS$}", body.len()).as_bytes(), &body].concat(),
        })
    }

    /// Removes the first message from `input`, or returns `None` if it has not all arrived.
    pub fn decode(input: &mut Vec<u8>, version: Version) -> Result<Option<Self>> {
        let Some((body, separator, length)) = frame(input, version)? else {
            if input.len() > MAX_MESSAGE + LENGTH_DIGITS {
                return Err(Error::Protocol(format!("longer than {MAX_MESSAGE} bytes")));
            }
            return Ok(None);
        };
        let (mut message, mut rest) = (Self::default(), body);
        while !rest.is_empty() {
            let (field, after) = rest.split_at(field_end(rest, separator));
            rest = after.get(1..).unwrap_or_default();
            // Words without `=` are the tail of a server's free-form `msg`.
            if let Some(equals) = field.iter().position(|&byte| byte == b'=') {
                let key = String::from_utf8_lossy(&field[..equals]);
                message = message.with_bytes(&key, &field[equals + 1..]);
            }
        }
        if message.command().is_empty() {
            return Err(Error::Protocol(format!("{} is no command", excerpt(body))));
        }
        input.drain(..length);
        Ok(Some(message))
    }
}

/// The body of the first message, what separates its fields, and its whole length.
fn frame(input: &[u8], version: Version) -> Result<Option<(&[u8], u8, usize)>> {
    if version == Version::One {
        let (end, separator): (&[u8], _) = match input.starts_with(b"mcmd=") {
            true => (b"\nendcmd\n", b'\n'),
            false => (b"\n", b' '),
        };
        let found = input.windows(end.len()).position(|window| window == end);
        return Ok(found.map(|at| (&input[..at], separator, at + end.len())));
    }
    let Some((digits, rest)) = input.split_at_checked(LENGTH_DIGITS) else {
        return Ok(None);
    };
    let length: usize = (String::from_utf8_lossy(digits).trim().parse())
        .map_err(|_| Error::Protocol(format!("{} is no length", excerpt(digits))))?;
    let body = rest.get(..length);
    Ok(body.map(|body| (body, b';', LENGTH_DIGITS + length)))
}

/// Where the first field of `bytes` ends. Some clients escape a separator, as `\ ` or `;;`; such a
/// pair stays in the value, so that they read back what they wrote.
fn field_end(bytes: &[u8], separator: u8) -> usize {
    let mut at = 0;
    while at < bytes.len() {
        match (separator, &bytes[at..]) {
            (b' ', [b'\\', _, ..]) | (b';', [b';', b';', ..]) => at += 2,
            _ if bytes[at] == separator => break,
            _ => at += 1,
        }
    }
    at
}

/// The start of `bytes`, quoted for an error message.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes[..bytes.len().min(60)].escape_ascii())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]
        #[test]
        fn messages_survive_any_split(values in vec("[a-z=#$]{0,9}", 0..5), step in 1usize..9) {
            for (version, start) in [
                (Version::One, Message::new("put")),
                (Version::One, Message::block("spawn").with("arg1", "a b")),
                (Version::Two, Message::new("kvs-put").with("text", "a b\n")),
            ] {
                let sent = values.iter().fold(start, |message, value| message.with("k", value));
                let (mut input, mut received) = (Vec::new(), Vec::new());
                for piece in sent.encode(version).unwrap().repeat(2).chunks(step) {
                    input.extend(piece);
                    received.extend(Message::decode(&mut input, version).unwrap());
                }
                prop_assert_eq!(received, [sent.clone(), sent]);
            }
        }

        #[test]
        fn noise_never_panics(noise in "[cmd=;\\\\ \n0-9]{0,40}") {
            for version in [Version::One, Version::Two] {
                let mut input = noise.clone().into_bytes();
                while let Ok(Some(message)) = Message::decode(&mut input, version) {
                    prop_assert!(!message.command().is_empty());
                }
            }
        }
    }

    #[test]
    fn a_value_cannot_add_fields() {
        let put = |value| Message::new("put").with("value", value);
        assert!(put("a rc=1").encode(Version::One).is_err());
        assert!(put("a\ncmd=abort").encode(Version::One).is_err());
        assert!(put("a;rc=1").encode(Version::Two).is_err());
    }

    #[test]
    fn a_length_may_be_padded_on_either_side() {
        for bytes in [b"     6cmd=a;", b"6     cmd=a;"] {
            let message = Message::decode(&mut bytes.to_vec(), Version::Two).unwrap();
            assert_eq!(message, Some(Message::new("a")));
        }
    }
}
