//! A request to start more ranks, and its wire forms.

use std::collections::HashMap;

use crate::client::{escape, unescape};
use crate::wire::{Message, Version};
use crate::{Command, Error, Pair, Result};

/// A request for a new job, whose commands share one world.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Spawn {
    /// The programs, in order of rank.
    pub commands: Vec<Command>,
    /// What the new job finds in its key-value space from the start.
    pub preput: Vec<Pair>,
}

/// The names of the fields that hold a list of pairs: its length, and the stems of keys and values.
type ListNames = [&'static str; 3];

/// The names that differ between the versions.
struct Names {
    program: &'static str,
    count: &'static str,
    arg_count: &'static str,
    arg: &'static str,
    first_arg: usize,
    preput: ListNames,
    info: ListNames,
}

const ONE: Names = Names {
    program: "execname",
    count: "nprocs",
    arg_count: "argcnt",
    arg: "arg",
    first_arg: 1,
    preput: ["preput_num", "preput_key_", "preput_val_"],
    info: ["info_num", "info_key_", "info_val_"],
};

const TWO: Names = Names {
    program: "subcmd",
    count: "maxprocs",
    arg_count: "argc",
    arg: "argv",
    first_arg: 0,
    preput: ["preputcount", "ppkey", "ppval"],
    info: ["infokeycount", "infokey", "infoval"],
};

/// The key under which a spawned MPI job finds the port that its parent waits on.
pub const PARENT_PORT_KEY: &str = "PARENT_ROOT_PORT_NAME";

/// Among a command's hints, says that its words are escaped. Only this crate's server knows it.
const ESCAPED: &str = "oxmpi_escaped";

fn map_words(command: &mut Command, change: impl Fn(&[u8]) -> Vec<u8>) {
    let values = command.info.iter_mut().map(|(_, value)| value);
    for word in [&mut command.program]
        .into_iter()
        .chain(&mut command.args)
        .chain(values)
    {
        *word = change(word);
    }
}

impl Spawn {
    /// The same request with its words escaped, so that both PMI-1 and PMI-2 can carry any bytes.
    pub(crate) fn escaped(&self) -> Self {
        let mut request = self.clone();
        for command in &mut request.commands {
            map_words(command, |word| escape(word).into());
            command.info.push((ESCAPED.into(), b"1".into()));
        }
        request
    }

    /// The messages that make this request. One reply follows the last.
    pub(crate) fn encode(&self, version: Version) -> Vec<Message> {
        let total = self.commands.len();
        if version == Version::Two {
            let start = Message::new("spawn").with("ncmds", total);
            let start = with_pairs(start, TWO.preput, &self.preput);
            return vec![self.commands.iter().fold(start, |message, command| {
                let message = message.with_bytes(TWO.program, &*command.program);
                let message = with_args(message.with(TWO.count, command.count), &TWO, command);
                with_pairs(message, TWO.info, &command.info)
            })];
        }
        let block = |(command, number): (&Command, usize)| {
            let message = Message::block("spawn")
                .with(ONE.count, command.count)
                .with_bytes(ONE.program, &*command.program)
                .with("totspawns", total)
                .with("spawnssofar", number);
            let message = with_pairs(with_args(message, &ONE, command), ONE.preput, &self.preput);
            with_pairs(message, ONE.info, &command.info)
        };
        self.commands.iter().zip(1..).map(block).collect()
    }

    /// Adds what `message` holds, and tells whether the request is now whole.
    pub(crate) fn absorb(&mut self, message: &Message, version: Version) -> Result<bool> {
        let fields: Vec<_> = message.fields().collect();
        if version == Version::One {
            let block = Fields(fields.into_iter().collect());
            self.commands.push(block.command(&ONE)?);
            if self.preput.is_empty() {
                self.preput = block.pairs(ONE.preput)?;
            }
            return Ok(self.commands.len() >= message.parse("totspawns")?);
        }
        let mut groups = fields
            .chunk_by(|_, next| next.0 != TWO.program)
            .map(|group| Fields(group.iter().copied().collect()));
        if let Some(head) = groups.next() {
            self.preput = head.pairs(TWO.preput)?;
        }
        self.commands = groups.map(|g| g.command(&TWO)).collect::<Result<_>>()?;
        Ok(true)
    }
}

fn with_args(message: Message, names: &Names, command: &Command) -> Message {
    let start = message.with(names.arg_count, command.args.len());
    let numbered = command.args.iter().zip(names.first_arg..);
    numbered.fold(start, |message, (arg, index)| {
        message.with_bytes(&format!("{}{index}", names.arg), &**arg)
    })
}

fn with_pairs(message: Message, [count, keys, values]: ListNames, pairs: &[Pair]) -> Message {
    let start = message.with(count, pairs.len());
    (pairs.iter().enumerate()).fold(start, |message, (index, (key, value))| {
        let message = message.with(&format!("{keys}{index}"), key);
        message.with_bytes(&format!("{values}{index}"), &**value)
    })
}

struct Fields<'a>(HashMap<&'a str, &'a [u8]>);

impl Fields<'_> {
    fn bytes(&self, key: &str) -> Result<Vec<u8>> {
        let value = self.0.get(key).map(|value| value.to_vec());
        value.ok_or_else(|| Error::Protocol(format!("spawn has no {key}")))
    }

    fn count(&self, key: &str) -> Result<usize> {
        let text = String::from_utf8_lossy(self.0.get(key).copied().unwrap_or(b"0"));
        (text.parse()).map_err(|_| Error::Protocol(format!("spawn has {text:?} as {key}")))
    }

    fn pairs(&self, [count, keys, values]: ListNames) -> Result<Vec<Pair>> {
        let pair = |index| {
            let key = String::from_utf8_lossy(&self.bytes(&format!("{keys}{index}"))?).into();
            Ok((key, self.bytes(&format!("{values}{index}"))?))
        };
        (0..self.count(count)?).map(pair).collect()
    }

    fn command(&self, names: &Names) -> Result<Command> {
        // Clients disagree on whether arguments count from 0 or 1.
        let first = usize::from(!self.0.contains_key(&*format!("{}0", names.arg)));
        let arg = |index| self.bytes(&format!("{}{}", names.arg, first + index));
        let args = (0..self.count(names.arg_count)?).map(arg);
        let mut command = Command {
            program: self.bytes(names.program)?,
            args: args.collect::<Result<_>>()?,
            count: self.count(names.count)?,
            info: self.pairs(names.info)?,
        };
        if command.info.pop_if(|(key, _)| key == ESCAPED).is_some() {
            map_words(&mut command, unescape);
        }
        Ok(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_survives_both_wires() {
        let command = |count| Command {
            program: b"./a b".into(),
            args: vec![b"x = y".into(), vec![], vec![0xff]],
            count,
            info: vec![("wdir".into(), b"/".into())],
        };
        let sent = Spawn {
            commands: vec![command(1), command(2)],
            preput: vec![("port".into(), b"p".into())],
        };
        let mut awkward = sent.clone();
        awkward.commands[1].args.push(b"a;b\nendcmd\n%41".into());
        for version in [Version::One, Version::Two] {
            assert_eq!(carried(&sent, version), sent);
            assert_eq!(carried(&awkward.escaped(), version), awkward);
        }
    }

    fn carried(sent: &Spawn, version: Version) -> Spawn {
        let (mut received, mut whole) = (Spawn::default(), false);
        for message in sent.encode(version) {
            assert!(!whole);
            let decoded = Message::decode(&mut message.encode(version).unwrap(), version);
            whole = (received.absorb(&decoded.unwrap().unwrap(), version)).unwrap();
        }
        assert!(whole);
        received
    }
}
