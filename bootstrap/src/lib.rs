#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

/// A failure to talk to the launcher. Its text names the cause.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

const NO_NAMES: &str = "the launcher keeps no published names";

/// One program of a new job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Command {
    /// Its name or path.
    pub program: Vec<u8>,
    /// The arguments after the name.
    pub args: Vec<Vec<u8>>,
    /// How many ranks run it.
    pub count: usize,
    /// Hints for the launcher, such as `wdir` and `host`.
    pub info: Vec<(String, Vec<u8>)>,
}

/// A rank's connection to whatever started it.
pub trait Bootstrap: Send {
    /// This process's place in the job, from 0.
    fn rank(&self) -> usize;

    /// How many ranks the job has.
    fn size(&self) -> usize;

    /// Which section of the launcher's command line started this rank, where that is known.
    fn appnum(&mut self) -> Result<Option<usize>, Error>;

    /// How many ranks the launcher could usefully run, where that is known.
    fn universe_size(&mut self) -> Result<Option<usize>, Error>;

    /// For each rank, a number that it shares with the other ranks of its host. Collective.
    fn hosts(&mut self) -> Result<Vec<u32>, Error>;

    /// Publishes bytes under a short ASCII key. Others can read them after the next barrier.
    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error>;

    /// Returns once every rank has called it.
    fn barrier(&mut self) -> Result<(), Error>;

    /// Reads what `rank` published under `key` before the last barrier.
    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, Error>;

    /// Starts a new job, whose ranks get `port` from [`Self::parent_port`].
    fn spawn(&mut self, _commands: Vec<Command>, _port: &[u8]) -> Result<(), Error> {
        Err("the launcher cannot spawn".into())
    }

    /// Where the job that spawned this one waits for it, if one did.
    fn parent_port(&mut self) -> Result<Option<Vec<u8>>, Error> {
        Ok(None)
    }

    /// Offers `port` to other jobs under the name `service`.
    fn publish(&mut self, _service: &[u8], _port: &[u8]) -> Result<(), Error> {
        Err(NO_NAMES.into())
    }

    /// Withdraws a published name.
    fn unpublish(&mut self, _service: &[u8]) -> Result<(), Error> {
        Err(NO_NAMES.into())
    }

    /// The port published as `service`.
    fn lookup(&mut self, _service: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Err(NO_NAMES.into())
    }

    /// Asks the launcher to end the whole job with `status`, and to show `message` unless it is
    /// empty. The caller then exits.
    fn abort(&mut self, status: i32, message: &str);

    /// Tells the launcher why `MPI_Finalize` has failed, for it to show if the rank now exits.
    fn report_failed_finalize(&mut self, _cause: &str) {}

    /// Tells the launcher that this rank is done with the job.
    fn finalize(&mut self) -> Result<(), Error>;
}
