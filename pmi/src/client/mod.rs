//! A rank's side of the interface.

mod channel;
mod detect;
mod ffi;
pub mod library;
mod own_launcher;
mod pmix;
mod singleton;
mod socket;

pub(crate) use channel::{escape, unescape};
pub use detect::{connect, connect_built_in, has_launcher};
pub use own_launcher::{EMBEDDED_NAME, SINGLETON_FLAG, use_embedded_launcher};
pub use singleton::Singleton;

use crate::server::KEY_AT;
use crate::{Error, Limits, Result, Spawn, mapping};

/// A connection to the launcher.
pub trait Client: Send {
    /// The protocol in use, as `OXMPI_PMI` spells it.
    fn protocol(&self) -> &'static str;

    /// This process's place in the job, from 0.
    fn rank(&self) -> usize;

    /// How many ranks the job has.
    fn size(&self) -> usize;

    /// Whether another job's [`spawn`](Self::spawn) started this one.
    fn spawned(&self) -> bool;

    /// The name of the job and of its key-value space.
    fn job_name(&mut self) -> Result<String>;

    /// The longest keys and values that can be stored.
    fn limits(&mut self) -> Result<Limits> {
        Ok(Limits::USUAL)
    }

    /// Which section of the launcher's command line started this rank, where that is known.
    fn appnum(&mut self) -> Result<Option<usize>>;

    /// How many ranks the launcher could usefully run, where that is known.
    fn universe_size(&mut self) -> Result<Option<usize>>;

    /// For each rank, a number that it shares with the others of its host, if the launcher says.
    fn hosts(&mut self) -> Result<Option<Vec<u32>>> {
        let text = self.get(None, mapping::KEY)?;
        Ok(hosts_from(text, self.size()))
    }

    /// Stores a value that has no zero byte. Others can read it after the next barrier.
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()>;

    /// Returns once every rank has called it.
    fn barrier(&mut self) -> Result<()>;

    /// Reads a value. Keys are shared by the whole job; naming the `owner` may be faster.
    fn get(&mut self, owner: Option<usize>, key: &str) -> Result<Option<Vec<u8>>>;

    /// The `index`th key that was stored, or `None` past the last. No protocol has this request, so
    /// it fails under launchers that do not use this crate's server.
    fn key_at(&mut self, index: usize) -> Result<Option<String>> {
        let key = self.get(None, &format!("{KEY_AT}{index}"))?;
        let key = key.ok_or_else(|| Error::Refused("to list the keys".into()))?;
        Ok((!key.is_empty()).then(|| String::from_utf8_lossy(&key).into()))
    }

    /// Offers `port` to other jobs under the name `service`.
    fn publish(&mut self, service: &[u8], port: &[u8]) -> Result<()>;

    /// Withdraws a published name.
    fn unpublish(&mut self, service: &[u8]) -> Result<()>;

    /// The port published as `service`.
    fn lookup(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Starts a new job.
    fn spawn(&mut self, request: &Spawn) -> Result<()>;

    /// Asks the launcher to end the job with `status`. If this returns, the caller must exit.
    fn abort(&mut self, status: i32, message: &str);

    /// Tells the launcher that this rank is done with the job.
    fn finalize(&mut self) -> Result<()>;
}

/// Launchers leave the mapping out, empty or cut short when it is too long for a value.
fn hosts_from(text: Option<Vec<u8>>, size: usize) -> Option<Vec<u32>> {
    mapping::decode(str::from_utf8(&text?).ok()?, size).ok()
}
