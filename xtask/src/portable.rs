//! Builds for either processor that run on an old C library, as clusters have.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::process::Run;
use crate::workspace::Workspace;

/// The minor version of the glibc that the files are linked against.
pub const GLIBC: u32 = 28;

/// From conda-forge: that glibc for both processors, and the source of Rust's own library.
const PACKAGES: [&str; 5] = [
    "sysroot_linux-64=2.28",
    "sysroot_linux-aarch64=2.28",
    "kernel-headers_linux-64=4.18",
    "kernel-headers_linux-aarch64=4.18",
    concat!("rust-src=", env!("CARGO_PKG_RUST_VERSION"), ".0"),
];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Processor {
    #[value(name = "x86_64")]
    X86_64,
    Aarch64,
}

/// The folder of the [`PACKAGES`], which are installed if they are absent.
fn packages(workspace: &Workspace) -> Result<PathBuf> {
    let folder = workspace.target.join("tools/cross");
    if !folder.join("lib/rustlib").exists() {
        Command::new("micromamba")
            .args([
                "create",
                "--quiet",
                "--yes",
                "--no-deps",
                "--channel=conda-forge",
                "--prefix",
            ])
            .arg(&folder)
            .args(PACKAGES)
            .run()
            .context("a portable build needs micromamba")?;
    }
    Ok(folder)
}

impl Processor {
    pub const OWN: Self = if cfg!(target_arch = "aarch64") {
        Self::Aarch64
    } else {
        Self::X86_64
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn is_own(self) -> bool {
        self == Self::OWN
    }

    pub fn compiler(self) -> String {
        match self.is_own() {
            true => "cc".into(),
            false => format!("{}-linux-gnu-gcc", self.name()),
        }
    }

    /// Where Debian's cross compiler keeps the libraries that a program needs.
    fn libraries(self) -> String {
        format!("/usr/{}-linux-gnu", self.name())
    }

    /// A command that runs a program of this processor's.
    pub fn command(self, program: &Path) -> Command {
        if self.is_own() {
            return Command::new(program);
        }
        let mut qemu = Command::new(format!("qemu-{}", self.name()));
        qemu.args(["-L", &self.libraries()]).arg(program);
        qemu
    }

    /// Has a command of cargo build for this processor and [`GLIBC`].
    pub fn configure(self, workspace: &Workspace, cargo: &mut Command) -> Result<()> {
        let (packages, triple) = (
            packages(workspace)?,
            format!("{}-unknown-linux-gnu", self.name()),
        );
        let sysroot = packages.join(format!("{}-conda-linux-gnu/sysroot", self.name()));
        let sysroot = sysroot.display();
        // The compiler would otherwise find its own, newer C library first. Its libgcc_s needs that one, but
        // is never shipped.
        let flags = [
            format!("-Clinker={}", self.compiler()),
            format!("-Clink-arg=--sysroot={sysroot}"),
            format!("-Clink-arg=-B{sysroot}/usr/lib64"),
            format!("-Lnative={sysroot}/usr/lib64"),
            "-Clink-arg=-Wl,--allow-shlib-undefined".into(),
        ];
        cargo
            .args(["--target", &triple])
            .env(
                "CARGO_TARGET_DIR",
                workspace.target.join("portable").join(self.name()),
            )
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .env(format!("CC_{}", triple.replace('-', "_")), self.compiler());
        let mut rustc = Command::new("rustc");
        let library = rustc
            .args(["--print=target-libdir", "--target", &triple])
            .read()?;
        if !Path::new(library.trim()).exists() {
            // Without `rustup target add`, Rust's own library is built from its source.
            cargo
                .arg("-Zbuild-std=std,panic_unwind")
                .env("RUSTC_BOOTSTRAP", "1")
                .env(
                    "__CARGO_TESTS_ONLY_SRC_ROOT",
                    packages.join("lib/rustlib/src/rust/library"),
                );
        }
        Ok(())
    }

    /// An installation whose wrappers and launcher run those of `prefix` and its programs under qemu.
    pub fn emulation(self, workspace: &Workspace, prefix: &Path) -> Result<TempDir> {
        let folder = TempDir::new()?;
        Command::new(workspace.root.join("tests/scripts/emulate.sh"))
            .arg(self.name())
            .args([prefix, folder.path()])
            .run()?;
        Ok(folder)
    }
}

/// What `readelf` says of the libraries and versions that the files of an installation need.
pub fn needs_of(prefix: &Path) -> Result<String> {
    let mut readelf = Command::new("readelf");
    readelf.args(["--wide", "--dynamic", "--version-info"]);
    for entry in WalkDir::new(prefix) {
        let entry = entry?;
        if entry.file_type().is_file() && std::fs::read(entry.path())?.starts_with(b"\x7fELF") {
            readelf.arg(entry.path());
        }
    }
    readelf.env("LC_ALL", "C").read()
}

/// The newest minor version of glibc that such a listing names. `None` if it names a private one.
pub fn newest_glibc(listing: &str) -> Option<u32> {
    /// Rust itself needs this one.
    const OLDEST: u32 = 17;
    let mut versions = listing.lines().filter_map(|line| {
        let (_, version) = line.split_once("Name: GLIBC_")?;
        version.split_whitespace().next()
    });
    let minor = |version: &str| version.strip_prefix("2.")?.split('.').next()?.parse().ok();
    versions.try_fold(OLDEST, |newest, version| Some(newest.max(minor(version)?)))
}

/// Fails if a file of the installation needs a newer glibc than [`GLIBC`].
pub fn check(prefix: &Path) -> Result<()> {
    let newest =
        newest_glibc(&needs_of(prefix)?).context("a file needs a private part of glibc")?;
    ensure!(
        newest <= GLIBC,
        "a file needs glibc 2.{newest}, and may need only 2.{GLIBC}"
    );
    Ok(())
}
