//! The built-in client, with the key-value spaces that the C interface adds to it.

use std::collections::{HashMap, HashSet};

use oxmpi_pmi::client::Client;
use oxmpi_pmi::{Error, Pair};

use crate::args::{Code, Outcome, Text};

/// A created space is named `@RANK.NUMBER/`, and lives in the job's space with that before each key.
const CREATED: char = '@';

pub struct Session {
    pub client: Box<dyn Client>,
    created: usize,
    destroyed: HashSet<String>,
    /// The place of each key that an iteration has returned.
    places: HashMap<String, usize>,
}

/// The created space that a stored key belongs to, or nothing for the job's own.
fn space_of(stored: &str) -> &str {
    let end = stored.find('/').map_or(0, |slash| slash + 1);
    let numbers = stored[..end]
        .strip_prefix(CREATED)
        .and_then(|rest| rest.strip_suffix('/')?.split_once('.'));
    match numbers.map(|(rank, number)| (rank.parse::<usize>(), number.parse::<usize>())) {
        Some((Ok(_), Ok(_))) => &stored[..end],
        _ => "",
    }
}

impl Session {
    pub fn new(client: Box<dyn Client>) -> Self {
        Self {
            client,
            created: 0,
            destroyed: HashSet::new(),
            places: HashMap::new(),
        }
    }

    pub fn clique(&mut self) -> Outcome<Vec<i32>> {
        let hosts = self.client.hosts()?.ok_or(Code::Fail)?;
        let own = hosts[self.client.rank()];
        Ok((0..)
            .zip(hosts)
            .filter(|&(_, host)| host == own)
            .map(|(rank, _)| rank)
            .collect())
    }

    pub fn create(&mut self) -> String {
        self.created += 1;
        format!("{CREATED}{}.{}/", self.client.rank(), self.created)
    }

    pub fn destroy(&mut self, space: Text) -> Outcome {
        match self.prefix(space)? {
            prefix if prefix.is_empty() => Err(Code::Space),
            prefix => {
                self.destroyed.insert(prefix);
                Ok(())
            }
        }
    }

    /// What precedes the stored keys of `space`.
    pub fn prefix(&mut self, space: Text) -> Outcome<String> {
        match space.text().map_err(|_| Code::Space)? {
            name if name == self.client.job_name()? => Ok(String::new()),
            name if name.is_empty() || space_of(name) != name || self.destroyed.contains(name) => {
                Err(Code::Space)
            }
            name => Ok(name.into()),
        }
    }

    fn stored_key(&mut self, space: Text, key: Text) -> Outcome<String> {
        let key = key
            .text()
            .ok()
            .filter(|key| !key.is_empty())
            .ok_or(Code::Key)?;
        let stored = self.prefix(space)? + key;
        match stored.len() < self.client.limits()?.key {
            true => Ok(stored),
            false => Err(Code::KeyLength),
        }
    }

    pub fn put(&mut self, space: Text, key: Text, value: Text) -> Outcome {
        let (key, value) = (
            self.stored_key(space, key)?,
            value.bytes().map_err(|_| Code::Value)?,
        );
        if value.len() >= self.client.limits()?.value {
            return Err(Code::ValueLength);
        }
        // Escapes can make a value too long for the wire.
        self.client.put(&key, value).map_err(|error| match error {
            Error::Invalid(_) => Code::ValueLength,
            other => other.into(),
        })
    }

    pub fn get(&mut self, space: Text, key: Text) -> Outcome<Vec<u8>> {
        let key = self.stored_key(space, key)?;
        self.client.get(None, &key)?.ok_or(Code::Fail)
    }

    /// The pair after the key `previous`, or the first. Past the last, both are empty.
    pub fn next(&mut self, space: Text, previous: Option<Text>) -> Outcome<Pair> {
        let prefix = self.prefix(space)?;
        let mut place = match previous
            .map(|key| self.stored_key(space, key))
            .transpose()?
        {
            Some(key) => self.places.get(&key).ok_or(Code::Key)? + 1,
            None => 0,
        };
        while let Some(stored) = self.client.key_at(place)? {
            if space_of(&stored) == prefix {
                let value = self.client.get(None, &stored)?.ok_or(Code::Fail)?;
                let key = stored[prefix.len()..].into();
                self.places.insert(stored, place);
                return Ok((key, value));
            }
            place += 1;
        }
        Ok(Pair::default())
    }
}
