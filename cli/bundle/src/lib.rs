#![doc = include_str!("../README.md")]

mod unpack;

use std::convert::Infallible;
use std::env;
use std::io::{Write, stderr};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};

/// The one program that holds the archive. The others stay small.
const CARRIER: &str = "oxmpi";

oxmpi_env::settings! {
    /// Where the programs from `cargo install` unpack the libraries and headers.
    UNPACK_DIR: Option<String> = "";
}

const PROXY: &str = "OXMPI_PROXY";

/// Execs the installation's `oxmpi`, which `archive` holds.
pub fn carry(archive: &[u8]) -> ExitCode {
    fail(start(CARRIER, |prefix| {
        unpack::unpack(archive, prefix).with_context(|| {
            let (prefix, setting) = (prefix.display(), UNPACK_DIR.name);
            format!(
                "cannot unpack the libraries and headers into {prefix} \
                 (name a folder that you can write to in {setting})"
            )
        })
    }))
}

/// Execs the installation's program called `name`.
pub fn forward(name: &str) -> ExitCode {
    fail(start(name, have_carrier_unpack))
}

fn fail(Err(error): Result<Infallible>) -> ExitCode {
    let _ = writeln!(stderr(), "oxmpi: {error:#}");
    ExitCode::FAILURE
}

fn start(name: &str, unpack: impl FnOnce(&Path) -> Result<()>) -> Result<Infallible> {
    let setting = UNPACK_DIR.name;
    let chosen = env::var_os(setting).filter(|folder| !folder.is_empty());
    let folder = match &chosen {
        Some(folder) => path::absolute(folder)?,
        // Not XDG_DATA_HOME, which a login from another host often lacks.
        None => env::home_dir()
            .with_context(|| format!("there is no home folder; name another in {setting}"))?
            .join(".local/share/oxmpi"),
    };
    let prefix = folder.join(env!("INSTALLATION_HASH"));
    if !prefix.exists() {
        unpack(&prefix)?;
    }

    let program = prefix.join("bin").join(name);
    let mut command = Command::new(&program);
    command.args(env::args_os().skip(1));
    // Other hosts may have homes of their own, with nothing unpacked yet. They are not told of a
    // chosen folder, so that must be shared.
    if chosen.is_none() && env::var_os(PROXY).is_none() {
        command.env(PROXY, sibling("mpiexec")?);
    }
    Err(command.exec()).with_context(|| {
        let (program, prefix) = (program.display(), prefix.display());
        format!("cannot run {program} (if {prefix} is damaged, remove it and try again)")
    })
}

/// Has the program that holds the archive unpack it, which that does whatever its arguments.
fn have_carrier_unpack(prefix: &Path) -> Result<()> {
    let carrier = sibling(CARRIER)?;
    let shown = carrier.display();
    let status = Command::new(&carrier)
        .arg("--version")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .status()
        .with_context(|| format!("cannot run {shown}, which holds the libraries and headers"))?;
    if let Some(code @ 1..) = status.code() {
        // That program has printed the reason.
        std::process::exit(code);
    }
    ensure!(status.success(), "{shown} failed ({status})");
    ensure!(
        prefix.exists(),
        "{shown} is from another build; install oxmpi-cli again"
    );
    Ok(())
}

fn sibling(name: &str) -> Result<PathBuf> {
    let own = env::current_exe().context("cannot find this program's own path")?;
    Ok(own.with_file_name(name))
}
