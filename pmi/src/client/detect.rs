//! Choosing a client from what the launcher left in the environment.

use std::env;
use std::str::FromStr;

use super::channel::Channel;
use super::library::Library;
use super::pmix::Pmix;
use super::socket::SocketClient;
use super::{Client, Singleton};
use crate::wire::{Message, Version};
use crate::{Error, MAX_RANKS, Result};

oxmpi_env::settings! {
    /// The protocol that a rank speaks to its launcher.
    PMI: Protocol = "auto";
}

/// The values of [`PMI`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Whichever the launcher offers.
    Auto,
    /// PMI-1.
    Pmi1,
    /// PMI-2.
    Pmi2,
    /// PMIx.
    Pmix,
    /// None: the process is a world of one, whatever started it.
    Singleton,
}

oxmpi_env::words!(Protocol {
    "auto" => Self::Auto,
    "pmi1" => Self::Pmi1,
    "pmi2" => Self::Pmi2,
    "pmix" => Self::Pmix,
    "singleton" => Self::Singleton,
});

/// Variables in which launchers give the number of ranks, with advice for when that is all they give.
const JOB_SIZES: [(&str, &str); 5] = [
    ("SLURM_STEP_NUM_TASKS", "give srun --mpi=pmi2 or --mpi=pmix"),
    ("PMI_SIZE", "PMI_FD must reach the program"),
    ("OMPI_COMM_WORLD_SIZE", "PMIX_* must reach the program"),
    ("MV2_COMM_WORLD_SIZE", "use mpiexec"),
    ("PALS_LOCAL_SIZE", "ask the launcher for PMIx"),
];

/// Connects to whatever started this process, or makes a world of one if nothing did.
pub fn connect() -> Result<Box<dyn Client>> {
    match Library::named_by_environment() {
        Some(library) => checked(Box::new(library.init()?)),
        None => connect_built_in(),
    }
}

/// Like [`connect`], but ignores `PMI_DLL_NAME`.
pub fn connect_built_in() -> Result<Box<dyn Client>> {
    checked(choose(PMI.get()?)?)
}

/// Whether a launcher started this process as a rank, so that [`connect`] makes no world of one.
pub fn has_launcher() -> bool {
    let is_one_of_many = |(name, _)| matches!(variable::<usize>(name), Ok(2..));
    let offers = ["PMI_FD", "PMI_PORT", "PMIX_RANK", "PMIX_NAMESPACE"];
    !matches!(PMI.get(), Ok(Protocol::Singleton))
        && (offers.into_iter().any(is_set) || JOB_SIZES.into_iter().any(is_one_of_many))
}

fn checked(client: Box<dyn Client>) -> Result<Box<dyn Client>> {
    let (rank, size) = (client.rank(), client.size());
    if rank >= size || size > MAX_RANKS {
        return Err(Error::Unreachable(format!(
            "it gives this process the impossible rank {rank} in a job of {size}"
        )));
    }
    Ok(client)
}

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some()
}

fn choose(protocol: Protocol) -> Result<Box<dyn Client>> {
    let has_socket = is_set("PMI_FD") || is_set("PMI_PORT");
    match protocol {
        Protocol::Pmi1 => over_socket(&[Version::One]),
        Protocol::Pmi2 => over_socket(&[Version::Two]),
        Protocol::Pmix => Ok(Box::new(Pmix::init()?)),
        Protocol::Singleton => Ok(Box::new(Singleton::default())),
        // Slurm's server, which sets PMI_JOBID, is a PMI-2 server first.
        Protocol::Auto if has_socket && is_set("PMI_JOBID") => {
            over_socket(&[Version::Two, Version::One])
        }
        Protocol::Auto if has_socket => over_socket(&[Version::One, Version::Two]),
        Protocol::Auto if is_set("PMIX_RANK") || is_set("PMIX_NAMESPACE") => choose(Protocol::Pmix),
        Protocol::Auto => {
            for (name, advice) in JOB_SIZES {
                if let Ok(size @ 2..) = variable::<usize>(name) {
                    let why = format!("{name} is {size}, but no PMI server is offered; {advice}");
                    return Err(Error::Unreachable(why));
                }
            }
            choose(Protocol::Singleton)
        }
    }
}

fn variable<T: FromStr>(name: &str) -> Result<T> {
    let value = env::var_os(name).ok_or_else(|| Error::Unreachable(format!("{name} is unset")))?;
    let parsed = value.to_str().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| Error::Unreachable(format!("{name} is {value:?}")))
}

fn over_socket(versions: &[Version]) -> Result<Box<dyn Client>> {
    let (mut channel, rank, size) = if is_set("PMI_FD") || !is_set("PMI_PORT") {
        let fd = variable("PMI_FD")?;
        let channel = Channel::inherit(fd).map_err(|error| {
            Error::Unreachable(format!("PMI_FD is {fd}, which was not passed on: {error}"))
        })?;
        (channel, variable("PMI_RANK")?, variable("PMI_SIZE")?)
    } else {
        dial()?
    };
    for &version in versions {
        if channel.greet(version)? {
            return Ok(Box::new(SocketClient::new(channel, rank, size)?));
        }
    }
    Err(Error::Unreachable("it refuses our version of PMI".into()))
}

/// Opens the port, whose server tells the rank and the size.
fn dial() -> Result<(Channel, usize, usize)> {
    let (address, id): (String, u64) = (variable("PMI_PORT")?, variable("PMI_ID")?);
    let mut channel = Channel::dial(&address)
        .map_err(|error| Error::Unreachable(format!("PMI_PORT is {address}: {error}")))?;
    channel.call(&Message::new("initack").with("pmiid", id))?;
    let size = channel.receive("set")?.parse("size")?;
    let rank = channel.receive("set")?.parse("rank")?;
    // The last line sets a debugging level.
    channel.receive("set")?;
    Ok((channel, rank, size))
}
