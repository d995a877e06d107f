#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod allocation;
mod binding;
mod blocking;
mod credential;
pub mod embedded;
#[cfg(test)]
mod fuzz;
mod hosts;
mod launcher;
mod lines;
mod link;
mod node;
mod options;
#[allow(unsafe_code)]
mod os;
mod pattern;
mod poller;
mod preview;
mod protocol;
mod proxy;
mod relay;
mod root;
mod singleton;
mod text;

use std::ffi::OsString;
use std::io::{Write, stderr, stdout};

use anyhow::Result;
use oxmpi_env::Environment;

pub use launcher::PROXY_FLAG;
use options::Request;
pub use options::table::{GROUPS, Spec};
pub use preview::Preview;

/// Runs `mpiexec` with the words after its name, and returns its exit status.
///
/// This takes over the process's signals and children, and starts proxies by running the current
/// executable again. Call it from `main`, before any thread is started.
pub fn main(args: Vec<OsString>) -> u8 {
    main_with(args, |_| Ok(()))
}

/// As [`main`], but `prepare` first sees each section of the job, and may refuse it or add variables.
pub fn main_with(args: Vec<OsString>, prepare: impl FnMut(&mut Preview) -> Result<()>) -> u8 {
    status_of(run(args, prepare))
}

fn status_of(outcome: Result<u8>) -> u8 {
    outcome.unwrap_or_else(|error| {
        let text = oxmpi_sys::limits::explain_descriptors(format!("{error:#}"));
        let _ = writeln!(stderr(), "mpiexec: {text}");
        root::LAUNCH_FAILED
    })
}

fn run(args: Vec<OsString>, prepare: impl FnMut(&mut Preview) -> Result<()>) -> Result<u8> {
    if args == [PROXY_FLAG] {
        return proxy::run(None).map(|()| 0);
    }
    if args == [PROXY_FLAG, relay::FLAG] {
        return relay::run().map(|()| 0);
    }
    if let [flag, step_hosts] = &args[..]
        && flag == PROXY_FLAG
    {
        return proxy::run(Some(&step_hosts.to_string_lossy())).map(|()| 0);
    }
    if let [flag, name] = &args[..]
        && flag == oxmpi_pmi::client::SINGLETON_FLAG
    {
        return singleton::run(name.clone());
    }
    match options::parse(args, Environment::current())? {
        Request::Print(text) => Ok(stdout().write_all(text.as_bytes()).map(|()| 0)?),
        Request::Run(mut options) => {
            preview::each(&mut options, prepare)?;
            root::run(*options, None)
        }
    }
}
