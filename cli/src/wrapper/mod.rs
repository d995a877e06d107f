//! The compiler wrappers.

mod arguments;
mod flags;
mod fortran;
mod reference;
mod table;

use std::env;
use std::ffi::OsString;
use std::io::{Write, stdout};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use arguments::Arguments;
use flags::{Flags, Language, search_flags};
pub(crate) use reference::reference;
use table::Query;

/// Set for the compiler, so that a wrapper named as its own compiler stops instead of looping.
const RUNNING: &str = "OXMPI_IN_WRAPPER";

/// Asks for DT_RUNPATH, which unlike DT_RPATH lets LD_LIBRARY_PATH choose another MPI.
const RUN_PATH: &str = "-Wl,--enable-new-dtags";

/// Runs the wrapper that this executable is named after.
pub fn run() -> Result<()> {
    let (path, prefix) = (crate::own_path()?, crate::prefix()?);
    // Links are resolved in that path, so a user's link may have any name.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let language = Language::of(&name);
    let arguments = Arguments::parse(env::args_os().skip(1), language.flags())?;
    let standard_abi = arguments.standard_abi || name.ends_with("_abi");
    let mut command = language.compiler(arguments.compiler)?;
    let needs_flags = match arguments.query {
        Some(query) => !matches!(query, Query::Version | Query::Help),
        None => arguments.has_input && env::var_os(RUNNING).is_none(),
    };
    let mut flags = Flags::new(&prefix, standard_abi);
    if needs_flags && language.is_fortran() {
        ensure!(!standard_abi, "Fortran has only MPICH's ABI");
        fortran::add_flags(&mut flags, &prefix, &command);
    }

    let version = format!("{name} for oxmpi version {}", env!("CARGO_PKG_VERSION"));
    let links_mpi = !arguments.omits_library;
    let tool = tool_flags(&name, &arguments.tool);
    let link_flags = || {
        let mut all = Vec::new();
        if links_mpi {
            all = search_flags(&prefix)?;
            all.push(RUN_PATH.into());
            all.extend([tool.clone(), flags.libraries.clone()].concat());
        }
        anyhow::Ok(all)
    };
    let (compiles, links) = match arguments.query {
        Some(Query::CompileFlags) => return print(&flags.compile),
        Some(Query::LinkFlags) => return print(&link_flags()?),
        Some(Query::IncludeFolders) => return print(&values("-I", &flags.compile)),
        Some(Query::LibraryFolders) => return print(&values("-L", &link_flags()?)),
        Some(Query::Libraries) => return print(&values("-l", &link_flags()?)),
        Some(Query::Version) => return Ok(writeln!(stdout(), "{version}")?),
        Some(Query::Help) => return Ok(writeln!(stdout(), "{}", reference(&name).help())?),
        Some(Query::CompileCommand) => (true, false),
        Some(Query::LinkCommand) => (true, true),
        Some(Query::Command) => (true, !arguments.stops_early),
        // With a library and no input, `cc -v` would try to link.
        None => (
            arguments.has_input,
            arguments.has_input && !arguments.stops_early,
        ),
    };
    // Our folders come first, since the user's may hold another MPI, as conda's do.
    if compiles {
        command.extend(flags.compile);
    }
    if links && links_mpi {
        command.extend(search_flags(&prefix)?);
    }
    command.extend(arguments.forwarded);
    if links && links_mpi {
        command.push(RUN_PATH.into());
        command.extend(tool);
        // If only other libraries asked for MPI's, their own run paths would choose it.
        command.extend(always_needed(flags.libraries));
    }
    if arguments.query.is_some() {
        return print(&command);
    }

    let variables = language.variables.join(" or ");
    ensure!(
        env::var_os(RUNNING).is_none(),
        "{name} was given itself as the compiler; name a real one in {variables}"
    );
    if arguments.verbose && !arguments.has_input {
        writeln!(stdout(), "{version}")?;
    }
    if arguments.echoes {
        eprintln!("{}", line(&command));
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

/// The flags that link a PMPI tool, which `-profile=` names, or else `MPICC_PROFILE` or its equivalent for the language.
fn tool_flags(name: &str, from_flag: &Option<String>) -> Vec<OsString> {
    let variable = name.trim_end_matches("_abi").to_uppercase() + "_PROFILE";
    let tool = from_flag.clone().or_else(|| env::var(variable).ok());
    let Some(tool) = tool.filter(|tool| !tool.is_empty()) else {
        return Vec::new();
    };
    // Only another library may call what the tool defines, and the linker would then drop it.
    always_needed(vec![format!("-l{tool}").into()])
}

/// Has the program load `libraries`, even if it calls nothing in them.
fn always_needed(mut libraries: Vec<OsString>) -> Vec<OsString> {
    libraries.insert(0, "-Wl,--push-state,--no-as-needed".into());
    libraries.push("-Wl,--pop-state".into());
    libraries
}

/// What follows `start` in each flag that has it.
fn values(start: &str, flags: &[OsString]) -> Vec<OsString> {
    let value = |flag: &OsString| Some(flag.to_string_lossy().strip_prefix(start)?.into());
    flags.iter().filter_map(value).collect()
}

fn line(words: &[OsString]) -> String {
    Vec::from_iter(words.iter().map(|word| quoted(&word.to_string_lossy()))).join(" ")
}

/// For a shell, and for CMake, which finds a path with spaces only in double quotes after its flag.
fn quoted(word: &str) -> String {
    let flag = ["-I", "-L", "-Wl,"]
        .into_iter()
        .find(|flag| word.starts_with(flag));
    match flag.filter(|_| word.contains(' ') && !word.contains(['"', '$', '`', '\\', '!'])) {
        Some(flag) => format!("{flag}\"{}\"", &word[flag.len()..]),
        None => shell_words::quote(word).into(),
    }
}

fn print(words: &[OsString]) -> Result<()> {
    Ok(writeln!(stdout(), "{}", line(words))?)
}
