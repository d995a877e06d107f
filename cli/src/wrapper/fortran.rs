//! Fortran's modules. Each compiler has its own format, so they are compiled on first use.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, io};

use anyhow::{Context, Result, ensure};

use super::RUNNING;
use super::flags::{Flags, joined};

/// The sources in `include`. The other two use the first.
const SOURCES: [&str; 3] = ["mpi_f08_types.F90", "mpi.F90", "mpi_f08.F90"];

/// Adds the flags for `compiler`, whose modules are built if need be. Programs that include `mpif.h`
/// need no modules, so a failure is only a warning.
pub fn add_flags(flags: &mut Flags, prefix: &Path, compiler: &[OsString]) {
    flags.libraries.insert(0, "-lmpifort".into());
    // A compiler that cannot start is reported when it is run.
    let Ok(compiler) = Compiler::identify(compiler) else {
        return;
    };
    match compiler.modules(&prefix.join("include")) {
        Ok(folder) => {
            flags.compile.push(joined("-I", &folder));
            if compiler.gnu_version.is_none() {
                let archive = [joined("-L", &folder), "-loxmpi_modules".into()];
                flags.libraries.splice(0..0, archive);
            }
        }
        Err(error) => {
            eprintln!("oxmpi: warning: `use mpi` and `use mpi_f08` will not work: {error:#}")
        }
    }
    // Programs that include `mpif.h` pass buffers of different types to one procedure.
    if compiler.gnu_version >= Some(10) {
        flags.compile.push("-fallow-argument-mismatch".into());
    }
}

struct Compiler {
    words: Vec<OsString>,
    /// The compiler's version text.
    identity: String,
    /// Its major version, if it is gfortran.
    gnu_version: Option<u32>,
}

impl Compiler {
    fn identify(words: &[OsString]) -> io::Result<Self> {
        let mut compiler = Self {
            words: words.to_vec(),
            identity: String::new(),
            gnu_version: None,
        };
        // It will run in another folder.
        if words[0].as_encoded_bytes().contains(&b'/') {
            compiler.words[0] = path::absolute(&words[0])?.into();
        }
        let output = compiler
            .command()
            .arg("--version")
            .env("LC_ALL", "C")
            .output()?;
        compiler.identity =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
        compiler.gnu_version = gnu_version(&compiler.identity);
        Ok(compiler)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .env(RUNNING, "1")
            .stdin(Stdio::null());
        command
    }

    /// The folder of its modules.
    fn modules(&self, include: &Path) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        (&self.words, &self.identity, env::consts::ARCH).hash(&mut hasher);
        for source in SOURCES.map(|name| include.join(name)) {
            let text =
                fs::read(&source).with_context(|| format!("cannot read {}", source.display()))?;
            text.hash(&mut hasher);
        }
        let name = format!("fortran-{:016x}", hasher.finish());

        let open = |cache: Result<PathBuf>| {
            let folder = cache?.join(&name);
            let lock = (!is_complete(&folder)).then(|| File::create(folder.with_extension("lock")));
            anyhow::Ok((folder, lock.transpose()?))
        };
        let (folder, lock) = open(home_cache())
            .or_else(|_| open(temporary_cache()))
            .context(
                "there is nowhere to keep the modules; set XDG_CACHE_HOME to a writable folder",
            )?;
        if let Some(lock) = lock {
            // The lock only saves work when many wrappers start at once, and some file systems
            // have none. The rename is what makes the folder appear whole.
            let _ = lock.lock();
            if !is_complete(&folder) {
                self.install(include, &folder)?;
            }
        }
        Ok(folder)
    }

    fn install(&self, include: &Path, folder: &Path) -> Result<()> {
        let cache = folder.parent().context("a cache is a folder")?;
        let fresh = tempfile::TempDir::with_prefix_in("building-", cache)?;
        self.build(include, fresh.path())?;
        if !is_complete(folder) && folder.exists() {
            // The folder is incomplete, perhaps because a cleaner of old files has removed some.
            fs::remove_dir_all(folder)?;
        }
        match fs::rename(&fresh, folder) {
            Err(_) if is_complete(folder) => Ok(()),
            renamed => renamed.with_context(|| format!("cannot create {}", folder.display())),
        }
    }

    fn build(&self, include: &Path, folder: &Path) -> Result<()> {
        // libmpifort defines all that gfortran's object files would.
        let stage = match self.gnu_version {
            Some(_) => &["-fsyntax-only"][..],
            None => &["-c", "-fPIC"],
        };
        let start = |source| {
            let mut command = self.command();
            command
                .args(stage)
                .arg(include.join(source))
                .current_dir(folder);
            command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()
        };
        let [types, users @ ..] = SOURCES;
        finish(start(types), types)?;
        let started = users.map(|source| (start(source), source));
        let outcomes = started.map(|(child, source)| finish(child, source));
        outcomes.into_iter().collect::<Result<()>>()?;
        if self.gnu_version.is_none() {
            let mut archiver = Command::new("ar");
            archiver
                .args(["rcs", "liboxmpi_modules.a", "mpi_f08_types.o"])
                .current_dir(folder);
            let child = archiver.stderr(Stdio::piped()).spawn();
            finish(child, "the modules' archive")?;
        }
        ensure!(
            is_complete(folder),
            "the compiler wrote no .mod files in its working folder"
        );
        Ok(())
    }
}

fn finish(child: io::Result<Child>, product: &str) -> Result<()> {
    let output = child
        .and_then(Child::wait_with_output)
        .with_context(|| format!("cannot build {product}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    let errors = Vec::from_iter(errors.lines().take(10)).join("\n");
    ensure!(output.status.success(), "cannot build {product}:\n{errors}");
    Ok(())
}

fn is_complete(folder: &Path) -> bool {
    let modules = [
        "mpi",
        "mpi_f08",
        "mpi_f08_types",
        "mpi_f08_compile_constants",
    ];
    modules
        .iter()
        .all(|name| folder.join(name).with_extension("mod").exists())
}

/// Reads a first line such as `GNU Fortran (Debian 12.2.0-14) 12.2.0`.
fn gnu_version(identity: &str) -> Option<u32> {
    let line = identity.lines().next()?;
    let (_, version) = line.strip_prefix("GNU Fortran")?.split_once(") ")?;
    version.split('.').next()?.parse().ok()
}

fn home_cache() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let base = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = base.context("there is no home folder")?.join("oxmpi");
    fs::create_dir_all(&cache)?;
    Ok(cache)
}

/// Other users can create files in the parent folder, so this checks that only the user can write here.
fn temporary_cache() -> Result<PathBuf> {
    let user = fs::metadata("/proc/self")?.uid();
    let cache = path::absolute(env::temp_dir().join(format!("oxmpi-modules-{user}")))?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&cache)?;
    let found = fs::symlink_metadata(&cache)?;
    ensure!(
        found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0,
        "{} is not yours alone",
        cache.display()
    );
    Ok(cache)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gfortran_is_known_by_its_first_line() {
        for (line, version) in [
            (
                "GNU Fortran (Debian 12.2.0-14+deb12u1) 12.2.0\nCopyright",
                Some(12),
            ),
            (
                "GNU Fortran (GCC) 8.5.0 20210514 (Red Hat 8.5.0-20)",
                Some(8),
            ),
            ("flang version 21.1.0 (https://example.org) 1.0", None),
            ("", None),
        ] {
            assert_eq!(gnu_version(line), version, "{line}");
        }
    }
}
