//! Builds and runs the self-checking C programs, on both ABIs.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::process::Run;
use crate::workspace::Workspace;

/// A variable of the environment, and its value.
pub type Variable = (String, OsString);

const TIME_LIMIT: &str = "120s";

/// The warnings made errors are those that mean a case or a header is wrong for one ABI.
const FLAGS: [&str; 6] = [
    "-O1",
    "-g",
    "-pthread",
    "-Werror=implicit-function-declaration",
    "-Werror=incompatible-pointer-types",
    "-Werror=int-conversion",
];

/// Runs `files`, or every case if there are none, against the installation in `prefix`.
pub fn run(workspace: &Workspace, prefix: &Path, mut files: Vec<PathBuf>) -> Result<()> {
    if files.is_empty() {
        files = workspace.sources(&workspace.root.join("tests/cases"), "c")?;
    }
    run_with(prefix, &files, &["mpicc", "mpicc_abi"], &[])
}

/// Runs each of `files` as built by each of `wrappers`, with `variables` set.
pub fn run_with(
    prefix: &Path,
    files: &[PathBuf],
    wrappers: &[&str],
    variables: &[Variable],
) -> Result<()> {
    let (mut passed, mut failed) = (0, 0);
    for file in files {
        for wrapper in wrappers {
            let start = Instant::now();
            let outcome = run_one(prefix, wrapper, file, variables);
            let name = file.file_stem().unwrap_or_default().display();
            let label = format!("{name} ({wrapper}, {:.1?})", start.elapsed());
            if let Err(error) = outcome {
                println!("FAIL {label}: {error:#}");
                failed += 1;
            } else {
                println!("PASS {label}");
                passed += 1;
            }
        }
    }
    println!("cases: {passed} passed, {failed} failed");
    ensure!(passed > 0 && failed == 0, "not every case passed");
    Ok(())
}

fn run_one(prefix: &Path, wrapper: &str, file: &Path, variables: &[Variable]) -> Result<()> {
    let source = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let ranks = ranks(&String::from_utf8_lossy(&source))
        .context("the first line must be like `/* ranks: 2. What it shows. */`")?;
    let folder = TempDir::new()?;
    let program = folder.path().join("case");
    Command::new(prefix.join("bin").join(wrapper))
        .args(FLAGS)
        .arg(file)
        .args(["-lm", "-o"])
        .arg(&program)
        .run()?;
    let output = Command::new("timeout")
        .args(["--foreground", "--verbose", "--kill-after=5s", TIME_LIMIT])
        .arg(prefix.join("bin/mpiexec"))
        .args(["-n", &ranks.to_string()])
        .arg(program)
        .envs(variables.iter().cloned())
        .current_dir(&folder)
        .stdin(Stdio::null())
        .output()
        .context("cannot run timeout")?;
    let printed = String::from_utf8_lossy(&output.stdout);
    ensure!(
        output.status.success() && printed.lines().any(|line| line == "ok"),
        "wanted the line `ok` and status 0, got {}\n{printed}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

fn ranks(source: &str) -> Option<u32> {
    let (_, rest) = source.lines().next()?.split_once("ranks:")?;
    rest.split_once('.')?.0.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::ranks;

    #[test]
    fn the_rank_count_comes_from_the_first_line() {
        assert_eq!(ranks("/* ranks: 12. Shows 3.5 things. */\n"), Some(12));
        assert_eq!(ranks("\u{feff}/* ranks:2. Text. */\r\n"), Some(2));
        assert_eq!(ranks("/* ranks: two. Text. */\n"), None);
        assert_eq!(ranks("#include <mpi.h>\n/* ranks: 2. */\n"), None);
    }
}
