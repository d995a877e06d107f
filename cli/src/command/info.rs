//! `oxmpi info`.

use std::process::ExitCode;

use anyhow::Result;
use oxmpi_env::settings;

use crate::installation::Installation;

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(Arguments {}: Arguments) -> Result<ExitCode> {
    let prefix = Installation::find()?.prefix;
    let version = env!("CARGO_PKG_VERSION");
    println!("oxmpi {version} in {}", prefix.display());
    for setting in settings::ALL {
        println!("{}={}", setting.name, setting.current()?);
    }
    Ok(ExitCode::SUCCESS)
}
