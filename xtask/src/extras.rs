//! The `install` task, and what an installation gets only on request: the mocks, and the shim for a real GASNet.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::install::{self, Profile};
use crate::process::Run;
use crate::sdk::{Sdk, Vendor};
use crate::workspace::Workspace;

/// Each mock's package, its file as built, and as installed. Cargo puts what it builds on every test's
/// library path, where a vendor's file name would make jobs choose the mock.
const MOCKS: [(&str, &str, &str); 3] = [
    (
        "oxmpi-transport-gasnet-mock",
        "libgasnet_mock.so",
        "libgasnet_mock.so",
    ),
    (
        "oxmpi-transport-mx-mock",
        "libmx_mock.so",
        "libmyriexpress.so",
    ),
    ("oxmpi-transport-mxm-mock", "libmxm_mock.so", "libmxm.so"),
];

/// The mocks' folder. It is not `lib` itself, where the dynamic linker could take a mock for the real thing.
const MOCK_FOLDER: &str = "lib/oxmpi-mocks";

pub const SHIM: &str = "liboxmpi_gasnet.so";

#[derive(clap::Args)]
pub struct Install {
    /// Where bin, include and lib go
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    #[command(flatten)]
    profile: Profile,
    /// Add the mocks of GASNet, MX and MXM
    #[arg(long)]
    with_mocks: bool,
    /// Add the shim and the launcher for the udp conduit of the GASNet in DIR
    #[arg(long, value_name = "DIR")]
    with_gasnet: Option<PathBuf>,
}

impl Install {
    /// Installs oxmpi with the extras that are named, and with no mock that an earlier installation had.
    pub fn run(self, workspace: &Workspace) -> Result<()> {
        let (prefix, profile) = (&*self.prefix, self.profile);
        let gasnet = self.with_gasnet.map(|root| Vendor::Gasnet.sdk(&root));
        let gasnet = gasnet.transpose()?;
        install::install(workspace, prefix, profile)?;
        if self.with_mocks {
            add_mocks(workspace, prefix, profile)?;
        } else if prefix.join(MOCK_FOLDER).exists() {
            fs::remove_dir_all(prefix.join(MOCK_FOLDER)).context("cannot remove the old mocks")?;
        }
        gasnet.map_or(Ok(()), |sdk| add_gasnet(workspace, prefix, &sdk))?;
        eprintln!("Installed oxmpi in {}", prefix.display());
        Ok(())
    }
}

pub fn add_mocks(workspace: &Workspace, prefix: &Path, profile: Profile) -> Result<()> {
    let folder = prefix.join(MOCK_FOLDER);
    fs::create_dir_all(&folder)?;
    let artifacts = install::build(workspace, &MOCKS.map(|(package, ..)| package), profile)?;
    for (_, name, installed) in MOCKS {
        let artifact = install::artifact(&artifacts, name)?;
        install::copy_program(artifact, &folder.join(installed))?;
    }
    let mut shim = compiler(workspace);
    shim.args([
        "-shared",
        "shim/shim.c",
        "-Imock/include",
        "-lgasnet_mock",
        "-Wl,-rpath,$ORIGIN",
    ]);
    link(
        shim.arg("-L").arg(std::path::absolute(&folder)?),
        &folder.join(SHIM),
    )
}

/// The shim holds all of GASNet and exports it, so that an application can share it.
pub fn add_gasnet(workspace: &Workspace, prefix: &Path, sdk: &Sdk) -> Result<()> {
    let build = |flags: &[&str], place: &str| {
        let mut command = compiler(workspace);
        let conduit = sdk.include.join("udp-conduit");
        command
            .args(["-DGASNET_SEQ", "-D_GNU_SOURCE", "shim/old_glibc.c"])
            .args(flags);
        command.arg("-I").arg(&sdk.include).arg("-I").arg(conduit);
        command
            .arg("-Wl,--whole-archive")
            .arg(&sdk.library)
            .arg("-Wl,--no-whole-archive");
        command.arg(sdk.library.with_file_name("libamudp.a"));
        link(
            command.args(["-lm", "-lstdc++", "-lrt"]),
            &prefix.join(place),
        )
    };
    let soname = format!("-Wl,-soname,{SHIM}");
    build(
        &["-shared", "-Wl,-Bsymbolic", &soname, "shim/shim.c"],
        &format!("lib/{SHIM}"),
    )?;
    build(&["shim/launcher.c"], "bin/oxmpi-gasnetrun")
}

fn compiler(workspace: &Workspace) -> Command {
    let mut command = Command::new("cc");
    command.current_dir(workspace.root.join("transport-gasnet"));
    command.args(["-O2", "-fPIC"]);
    command
}

fn link(compiler: &mut Command, place: &Path) -> Result<()> {
    let folder = TempDir::new()?;
    let output = folder.path().join("output");
    compiler.arg("-o").arg(&output).run()?;
    install::copy_program(&output, place)
}
