//! Compiles one program against the current sources and runs it.

use std::ffi::OsString;
use std::fs;
use std::num::NonZeroU32;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::install::{Profile, install};
use crate::process::Run;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct Program {
    /// How many ranks to start
    #[arg(short = 'n', default_value = "2")]
    ranks: NonZeroU32,
    #[command(flatten)]
    profile: Profile,
    /// The source file, then the program's own arguments
    #[arg(required = true, trailing_var_arg = true, value_names = ["SOURCE", "ARGUMENTS"])]
    command: Vec<OsString>,
}

impl Program {
    /// Execs `mpiexec`, so that signals and the exit status are the job's own.
    pub fn run(self, workspace: &Workspace) -> Result<()> {
        let source = Path::new(&self.command[0]);
        ensure!(source.is_file(), "there is no file {}", source.display());
        let wrapper = match source.extension().and_then(|text| text.to_str()) {
            Some("c") => "bin/mpicc",
            Some("cc" | "cpp" | "cxx" | "C") => "bin/mpicxx",
            _ => bail!("{} is not a C or C++ source file", source.display()),
        };
        let prefix = workspace.target.join(match self.profile.debug {
            true => "run-debug",
            false => "run",
        });
        install(workspace, &prefix, self.profile)?;

        let folder = prefix.join("programs");
        fs::create_dir_all(&folder)?;
        let program = folder.join(source.file_stem().unwrap_or_default());
        Command::new(prefix.join(wrapper))
            .args(["-O2", "-g", "-pthread"])
            .arg(source)
            .args(["-lm", "-o"])
            .arg(&program)
            .run()?;
        let error = Command::new(prefix.join("bin/mpiexec"))
            .args(["-n", &self.ranks.to_string()])
            .arg(program)
            .args(&self.command[1..])
            .exec();
        Err(error).context("cannot run mpiexec")
    }
}
