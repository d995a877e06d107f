//! `oxmpi completions` and `oxmpi manual`, which write what the definitions of the arguments say.

use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, ValueEnum, ValueHint};

use super::Command;
use crate::reference::Reference;
use crate::wrapper;

/// Each program but `oxmpi`: its name, and then the others that it has.
const PROGRAMS: &[&[&str]] = &[
    &["mpiexec", "mpirun"],
    &["mpicc", "mpicc_abi"],
    &["mpicxx", "mpic++", "mpicxx_abi"],
    &["mpifort", "mpif90"],
    &["mpif77"],
];

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will read them
    shell: Shell,
    /// Write a file for each program here, and print nothing
    #[arg(value_hint = ValueHint::DirPath)]
    folder: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Manual {
    /// Where to write them, such as ~/.local/share/man/man1
    #[arg(value_hint = ValueHint::DirPath)]
    folder: PathBuf,
}

fn reference(names: &[&str]) -> Reference {
    match names[0] {
        "mpiexec" => Reference::mpiexec(),
        name => wrapper::reference(name),
    }
}

impl Shell {
    fn script(self, program: &str) -> Vec<u8> {
        let Some(names) = PROGRAMS.iter().find(|names| names.contains(&program)) else {
            let shell = match self {
                Self::Bash => clap_complete::Shell::Bash,
                Self::Zsh => clap_complete::Shell::Zsh,
                Self::Fish => clap_complete::Shell::Fish,
            };
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), program, &mut script);
            return script;
        };
        match self {
            Self::Bash => reference(names).bash(program),
            Self::Zsh => reference(names).zsh(program),
            Self::Fish => reference(names).fish(program),
        }
        .into()
    }

    fn file_name(self, program: &str) -> String {
        match self {
            Self::Bash => program.into(),
            Self::Zsh => format!("_{program}"),
            Self::Fish => format!("{program}.fish"),
        }
    }
}

pub fn completions(Completions { shell, folder }: Completions) -> Result<ExitCode> {
    for program in ["oxmpi"].into_iter().chain(PROGRAMS.concat()) {
        let script = shell.script(program);
        match &folder {
            Some(folder) => write(folder, &shell.file_name(program), &script)?,
            None => stdout().write_all(&script)?,
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn manual(Manual { folder }: Manual) -> Result<ExitCode> {
    for names in PROGRAMS {
        let page = reference(names).manual();
        for name in *names {
            write(&folder, &format!("{name}.1"), page.as_bytes())?;
        }
    }
    clap_mangen::generate_to(Command::command(), &folder)
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn write(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(folder.join(name), bytes))
        .with_context(|| format!("cannot write {name} in {}", folder.display()))
}
