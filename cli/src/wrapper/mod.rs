//! The compiler wrappers.

mod arguments;
mod flags;

use std::env;
use std::ffi::OsString;
use std::io::{Write, stdout};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::installation::Installation;
use arguments::{Arguments, Query};
use flags::Wrapper;

/// Set for the compiler, so that a wrapper named as its own compiler stops instead of looping.
const RUNNING: &str = "OXMPI_IN_WRAPPER";

/// Runs the wrapper that this executable is named after.
pub fn run() -> Result<()> {
    let path = env::current_exe().context("cannot find the compiler wrapper's own path")?;
    let mut wrapper = Wrapper::new(&path, Installation::find()?);
    let language = wrapper.language;
    let arguments = Arguments::parse(env::args_os().skip(1), language.flag);
    wrapper.standard_abi |= arguments.standard_abi;

    let (compiles, links) = match arguments.query {
        Some(Query::CompileFlags) => return print(&wrapper.compile_flags()),
        Some(Query::LinkFlags) => return print(&wrapper.link_flags()?),
        Some(Query::CompileCommand) => (true, false),
        Some(Query::LinkCommand) => (true, true),
        Some(Query::Command) => (true, !arguments.stops_early),
        // With a library and no input, `cc -v` would try to link.
        None => (
            arguments.has_input,
            arguments.has_input && !arguments.stops_early,
        ),
    };
    let mut command = language.compiler(arguments.compiler)?;
    command.extend(arguments.forwarded);
    if compiles {
        command.extend(wrapper.compile_flags());
    }
    if links {
        command.extend(wrapper.link_flags()?);
    }
    if arguments.query.is_some() {
        return print(&command);
    }

    let variables = language.variables.join(" or ");
    ensure!(
        env::var_os(RUNNING).is_none(),
        "{0} was given itself as the compiler; name a real one in {variables}",
        wrapper.name
    );
    if arguments.verbose && !arguments.has_input {
        let version = env!("CARGO_PKG_VERSION");
        writeln!(stdout(), "{} for oxmpi version {version}", wrapper.name)?;
    }
    let error = Command::new(&command[0])
        .args(&command[1..])
        .env(RUNNING, "1")
        .exec();
    Err(error).with_context(|| {
        let compiler = command[0].display();
        format!("cannot run the compiler `{compiler}` (choose another with {variables})")
    })
}

fn print(words: &[OsString]) -> Result<()> {
    let line = shell_words::join(words.iter().map(|word| word.to_string_lossy()));
    Ok(writeln!(stdout(), "{line}")?)
}
