//! Starts three copies of itself as a job, with no `mpiexec` installed. They meet through PMI.

use anyhow::{Result, ensure};
use oxmpi_hydra::embedded;
use oxmpi_pmi::client;

fn main() -> Result<()> {
    embedded::take_over();
    if !client::has_launcher() {
        let status = embedded::command(3, [])?.status()?;
        ensure!(status.success(), "the job ended with {status}");
        return Ok(());
    }
    let mut pmi = client::connect()?;
    pmi.barrier()?;
    println!("rank {} of {} has met the others", pmi.rank(), pmi.size());
    Ok(pmi.finalize()?)
}
