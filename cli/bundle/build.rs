//! Makes an installation, packs it into `installation.tar`, and names it by its content.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};

fn main() -> Result<()> {
    // A missing file makes this run every time. The inner cargo knows what has changed.
    println!("cargo::rerun-if-changed=always");
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo sets OUT_DIR")?);
    let prefix = out.join("installation");
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    fs::create_dir(&prefix)?;
    // Clippy makes no program that could need it.
    if !cfg!(clippy) {
        install(&prefix, &out.join("target"))?;
    }
    let archive = pack(&prefix)?;
    let hash = blake3::hash(&archive).to_hex();
    println!("cargo::rustc-env=INSTALLATION_HASH={}", &hash[..16]);
    fs::write(out.join("installation.tar"), archive)?;
    Ok(())
}

fn install(prefix: &Path, target: &Path) -> Result<()> {
    ensure!(
        env::var("TARGET")? == env::var("HOST")?,
        "oxmpi is built on the kind of machine that runs it; leave out --target"
    );
    let status = Command::new(env::var_os("CARGO").context("cargo sets CARGO")?)
        .args(["run", "--package=xtask", "--", "install", "--prefix"])
        .arg(prefix)
        .args((env::var("PROFILE")? == "debug").then_some("--debug"))
        .current_dir("../..")
        // The outer cargo has locked its own folders.
        .env("CARGO_TARGET_DIR", target)
        .env("CARGO_BUILD_BUILD_DIR", target)
        .status()
        .context("cannot run cargo")?;
    ensure!(status.success(), "cargo xtask install failed ({status})");
    Ok(())
}

fn pack(prefix: &Path) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    archive.mode(tar::HeaderMode::Deterministic);
    archive.follow_symlinks(false);
    archive.append_dir_all("", prefix)?;
    archive.into_inner()
}
