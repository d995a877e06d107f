#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

/// A failure to talk to the launcher. Its text names the cause.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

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

    /// Asks the launcher to end the whole job with `status`, and to show `message` unless it is
    /// empty. The caller then exits.
    fn abort(&mut self, status: i32, message: &str);

    /// Tells the launcher that this rank is done with the job.
    fn finalize(&mut self) -> Result<(), Error>;
}
