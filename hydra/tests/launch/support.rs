//! Running shell scripts that use mpiexec.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use oxmpi_test_support::prefix;
use tempfile::TempDir;

/// Only a hang takes this many seconds.
const TIME_LIMIT: u64 = 200;

/// Options for a job on this host, and for one whose ranks are all behind proxies.
pub const HERE_AND_AWAY: [&str; 2] = ["-hosts localhost", "-launcher fork -hosts a,b"];

/// A folder to work in, and a clean environment. `mpiexec` is in `PATH`, and `$RANK` is a command
/// that runs [`crate::pmi::rank`].
pub struct Sandbox {
    folder: TempDir,
    pub env: Vec<(&'static str, PathBuf)>,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        symlink(env!("CARGO_BIN_EXE_mpiexec"), root.join("mpiexec")).unwrap();
        symlink(env::current_exe().unwrap(), root.join("tests")).unwrap();
        let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
        let path = format!("{}:{}:/usr/sbin", root.display(), env::var("PATH").unwrap());
        let rank = format!("{}/tests --exact pmi::rank --nocapture", root.display());
        let env = vec![
            ("PATH", path.into()),
            ("RANK", rank.into()),
            ("HOME", root),
            ("PROGRAMS", manifest.join("tests/programs")),
            ("SCRIPTS", manifest.join("../tests/scripts")),
        ];
        Self { folder, env }
    }

    /// With `$PREFIX` naming an installation.
    pub fn with_prefix() -> Option<Self> {
        let prefix = prefix()?;
        let mut sandbox = Self::new();
        sandbox.env.push(("PREFIX", prefix));
        Some(sandbox)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
        fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn command(&self, script: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("timeout");
        command.args([
            "-k",
            "5",
            &TIME_LIMIT.to_string(),
            "bash",
            "-o",
            "pipefail",
            "-c",
        ]);
        command.arg(script).env_clear().envs(self.env.clone());
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    /// The stdout of a script that must succeed at every step.
    #[track_caller]
    pub fn output(&self, script: &str) -> String {
        let output = self.command(format!("set -e; {script}")).output().unwrap();
        let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        assert!(
            output.status.success(),
            "{script}: {}\n{out}\n{err}",
            output.status
        );
        out.into()
    }

    /// Like [`Self::output`], with the lines sorted and joined by `|`.
    #[track_caller]
    pub fn sorted(&self, script: &str) -> String {
        let output = self.output(script);
        let mut lines: Vec<_> = output.lines().collect();
        lines.sort_unstable();
        lines.join("|")
    }

    /// The exit status and stderr of a script.
    pub fn failure(&self, script: &str) -> String {
        let output = self.command(script).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        format!(
            "{} {}",
            output.status.code().unwrap_or(-1),
            errors.trim_end()
        )
    }

    /// Starts one command in the background.
    pub fn start(&self, command: &str) -> Running {
        let mut script = self.command(format!("echo $$; exec {command}"));
        let mut child = script.stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut running = Running {
            child,
            output,
            pid: Pid::from_raw(0),
        };
        running.pid = running.read_pid();
        running
    }
}

pub struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
    pub pid: Pid,
}

impl Running {
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub fn read_pid(&mut self) -> Pid {
        Pid::from_raw(self.read_line().parse().unwrap())
    }

    pub fn status(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // `timeout` passes it on, and follows up with SIGKILL.
            let _ = kill(Pid::from_raw(self.child.id() as i32), Signal::SIGTERM);
            let _ = self.child.wait();
        }
    }
}

/// The state letter of a process, or `X` if it has ended.
pub fn state(pid: Pid) -> char {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let state = stat
        .rsplit_once(") ")
        .and_then(|(_, rest)| rest.chars().next());
    state.filter(|&state| state != 'Z').unwrap_or('X')
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed().as_secs() < TIME_LIMIT / 4,
            "it never happened"
        );
        thread::sleep(Duration::from_millis(10));
    }
}
