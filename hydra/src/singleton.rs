//! `mpiexec --singleton NAME`: a launcher for a program that started on its own and wants to spawn.
//!
//! That program is this process's parent and the only rank of the first world. Its PMI socket is stdin.

use std::ffi::OsString;
use std::io::stdin;
use std::os::fd::AsFd;

use anyhow::{Context, Result, bail};
use nix::unistd::getppid;
use oxmpi_env::Environment;

use crate::hosts::Host;
use crate::node::SingletonRank;
use crate::options::{self, Options, Request};
use crate::root;

pub fn run(name: OsString) -> Result<u8> {
    let singleton = SingletonRank {
        pid: getppid(),
        pmi: stdin().as_fd().try_clone_to_owned()?.into(),
    };
    let pmi = &singleton.pmi;
    pmi.take_error().context("stdin is not a socket")?;
    root::run(on_this_host("1".into(), name)?, Some(singleton))
}

/// The options of a job that stays here, whatever hosts the variables name.
pub fn on_this_host(ranks: OsString, program: OsString) -> Result<Options> {
    let words = ["-genvall".into(), "-n".into(), ranks, "--".into(), program];
    let Request::Run(mut options) = options::parse(words.into(), Environment::current())? else {
        bail!("there is nothing to run");
    };
    options.layout.entries = vec![(Host::own()?, 1)];
    (options.layout.rank_map, options.layout.skip_own_host) = (None, false);
    Ok(*options)
}
