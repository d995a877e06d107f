//! Any [`Client`] as the runtime's [`Bootstrap`].

use std::collections::HashMap;

use oxmpi_bootstrap::{Bootstrap, Error};

use crate::client::{self, Client};
use crate::server::{FINALIZE_FAILED_KEY, LIBRARY_KEY, LIBRARY_VARIABLE};
use crate::{Command, PARENT_PORT_KEY, Spawn};

/// A value of this many bytes fits every server, so its limits need not be asked for.
const SURE_TO_FIT: usize = 120;

/// Slurm loses a request line over 1024 bytes, whatever limit it announces.
const LONGEST_PIECE: usize = 800;

/// Room in the first piece of a value for the number of pieces.
const HEADER: usize = 12;

/// Connects to whatever started this process; see [`client::connect`].
pub fn connect() -> Result<Box<dyn Bootstrap>, Error> {
    let mut client = client::connect()?;
    if std::env::var_os(LIBRARY_VARIABLE).is_some() {
        client.put(LIBRARY_KEY, b"oxmpi")?;
    }
    Ok(bootstrap(client))
}

/// Wraps a client that is connected already.
pub fn bootstrap(client: Box<dyn Client>) -> Box<dyn Bootstrap> {
    Box::new(Exchange(client))
}

/// Stores values in hexadecimal, in as many pieces as they need. The first starts `COUNT:`.
struct Exchange(Box<dyn Client>);

fn piece_key(key: &str, rank: usize, piece: usize) -> String {
    format!("{key}-{rank}-{piece}")
}

impl Exchange {
    fn piece(&mut self, rank: usize, key: &str, piece: usize) -> Result<String, Error> {
        let found = self.0.get(Some(rank), &piece_key(key, rank, piece))?;
        let bytes = found.ok_or_else(|| {
            format!(
                "rank {rank} did not give the launcher its {key:?} data; every rank must run on \
                 the same release of oxmpi's library, and `oxmpi which PROGRAM` tells which it loads"
            )
        })?;
        Ok(String::from_utf8(bytes)?)
    }

    /// Finds who shares a host when the launcher does not say.
    fn exchange_hosts(&mut self) -> Result<Vec<u32>, Error> {
        let identity = ["hostname", "random/boot_id"]
            .map(|name| std::fs::read(format!("/proc/sys/kernel/{name}")))
            .into_iter()
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| format!("cannot identify this host: {error}"))?;
        self.put("host", &identity.concat())?;
        self.barrier()?;
        let (size, mut numbers) = (self.size(), HashMap::new());
        let host = |rank| {
            let next = numbers.len() as u32;
            Ok(*numbers.entry(self.get(rank, "host")?).or_insert(next))
        };
        (0..size).map(host).collect()
    }
}

impl Bootstrap for Exchange {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn appnum(&mut self) -> Result<Option<usize>, Error> {
        Ok(self.0.appnum()?)
    }

    fn universe_size(&mut self) -> Result<Option<usize>, Error> {
        Ok(self.0.universe_size()?)
    }

    fn hosts(&mut self) -> Result<Vec<u32>, Error> {
        if self.size() == 1 {
            return Ok(vec![0]);
        }
        self.0.hosts()?.map_or_else(|| self.exchange_hosts(), Ok)
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        let piece_length = if value.len() <= SURE_TO_FIT {
            SURE_TO_FIT
        } else {
            let room = self.0.limits()?.value.min(LONGEST_PIECE);
            SURE_TO_FIT.max(room.saturating_sub(HEADER) / 2)
        };
        let rank = self.rank();
        let mut pieces = value.chunks(piece_length).map(hex::encode);
        let first = format!("{}:{}", pieces.len(), pieces.next().unwrap_or_default());
        for (index, piece) in std::iter::once(first).chain(pieces).enumerate() {
            self.0.put(&piece_key(key, rank, index), piece.as_bytes())?;
        }
        Ok(())
    }

    fn barrier(&mut self) -> Result<(), Error> {
        Ok(self.0.barrier()?)
    }

    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, Error> {
        let first = self.piece(rank, key, 0)?;
        let (count, start) =
            (first.split_once(':')).ok_or_else(|| format!("rank {rank}'s {key:?} is damaged"))?;
        let mut text = start.to_owned();
        for piece in 1..count.parse()? {
            text += &self.piece(rank, key, piece)?;
        }
        Ok(hex::decode(text)?)
    }

    fn spawn(&mut self, commands: Vec<Command>, port: &[u8]) -> Result<(), Error> {
        let preput = vec![(PARENT_PORT_KEY.into(), port.into())];
        let request = Spawn { commands, preput };
        match self.0.spawn(&request) {
            // Some word needs escaping, which only our own server undoes. It is known by being the only
            // server that can list keys.
            Err(crate::Error::Invalid(_)) if self.0.key_at(0).is_ok() => {
                Ok(self.0.spawn(&request.escaped())?)
            }
            result => Ok(result?),
        }
    }

    fn parent_port(&mut self) -> Result<Option<Vec<u8>>, Error> {
        if !self.0.spawned() {
            return Ok(None);
        }
        Ok(self.0.get(None, PARENT_PORT_KEY)?)
    }

    fn publish(&mut self, service: &[u8], port: &[u8]) -> Result<(), Error> {
        Ok(self.0.publish(service, port)?)
    }

    fn unpublish(&mut self, service: &[u8]) -> Result<(), Error> {
        Ok(self.0.unpublish(service)?)
    }

    fn lookup(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.0.lookup(service)?)
    }

    fn abort(&mut self, status: i32, message: &str) {
        self.0.abort(status, message);
    }

    fn report_failed_finalize(&mut self, cause: &str) {
        let key = format!("{FINALIZE_FAILED_KEY}{}", self.rank());
        let cause = &cause[..cause.floor_char_boundary(LONGEST_PIECE / 3)];
        // The program has the error too, so a launcher that refuses this loses nothing.
        let _ = self.0.put(&key, cause.as_bytes());
    }

    fn finalize(&mut self) -> Result<(), Error> {
        Ok(self.0.finalize()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_any_length_come_back() {
        let mut exchange = Exchange(Box::new(client::Singleton::default()));
        for length in [0, 1, SURE_TO_FIT, SURE_TO_FIT + 1, 394, 395, 100_000] {
            let value: Vec<u8> = (0..length).map(|at| (at % 251) as u8).collect();
            exchange.put("card", &value).unwrap();
            assert_eq!(exchange.get(0, "card").unwrap(), value);
        }
        assert!(exchange.get(0, "absent").is_err());
        assert_eq!(exchange.exchange_hosts().unwrap(), [0]);
    }
}
