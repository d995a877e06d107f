//! Packs an installation into one file, for machines that have no Rust.

mod platform;
mod wheel;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::install::{self, Profile};
use crate::portable::Processor;
use crate::process::Run;
use crate::workspace::Workspace;

pub use wheel::wheel;

#[derive(clap::Args)]
pub struct Dist {
    /// Make a Python wheel, not a tarball
    #[arg(long)]
    wheel: bool,
    /// Where the file goes [default: target/dist]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Build for glibc 2.28 on this processor [default: for this machine]
    #[arg(long, value_name = "PROCESSOR")]
    portable: Option<Processor>,
    #[command(flatten)]
    profile: Profile,
}

impl Dist {
    /// Prints the file's path.
    pub fn run(self, workspace: &Workspace) -> Result<()> {
        let output = self.output.unwrap_or(workspace.target.join("dist"));
        install::create_folder(&output)?;
        let prefix = install::fresh(
            workspace,
            Profile {
                portable: self.portable,
                ..self.profile
            },
        )?;
        let pack = if self.wheel { wheel } else { tarball };
        let processor = self.portable.unwrap_or(Processor::OWN);
        println!(
            "{}",
            pack(workspace, prefix.path(), processor, &output)?.display()
        );
        Ok(())
    }
}

/// Packs `prefix` into a file in `output`. It unpacks as one folder, named as the file is.
pub fn tarball(
    workspace: &Workspace,
    prefix: &Path,
    processor: Processor,
    output: &Path,
) -> Result<PathBuf> {
    let name = format!("oxmpi-{}-{}-linux", version(workspace)?, processor.name());
    let path = output.join(format!("{name}.tar.gz"));
    let archive = Command::new("tar")
        .args(["--create", "--gzip", "--sort=name", "--mode=u+rw,go=rX"])
        .args(["--owner=0", "--group=0", "--numeric-owner"])
        // `S` leaves the targets of links alone.
        .arg(format!(r"--transform=s/^\./{name}/S"))
        .arg("--directory")
        .args([prefix, Path::new(".")])
        .read_bytes()?;
    install::write(&path, &archive, install::READABLE)?;
    Ok(path)
}

/// What `oxmpi --version` prints.
fn version(workspace: &Workspace) -> Result<String> {
    Ok(workspace.package("oxmpi-commands")?.version.to_string())
}
