//! The hints that the library acts on.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_objects::info::Info;
use oxmpi_process::{Result, error};

use super::Comm;

oxmpi_env::settings! {
    /// Whether a reduction gives the same bits however its ranks are spread over hosts.
    REPRODUCIBLE: bool = "0";
}

/// The info key that stands for `OXMPI_REPRODUCIBLE` on one communicator.
pub const REPRODUCIBLE_KEY: &str = "oxmpi_reproducible";

static IS_REPRODUCIBLE: AtomicBool = AtomicBool::new(false);

/// Reads the settings that new communicators start with.
pub fn read_settings() -> Result<()> {
    let value = REPRODUCIBLE
        .get()
        .map_err(|cause| error!(Other, "{cause}"))?;
    IS_REPRODUCIBLE.store(value, Relaxed);
    Ok(())
}

pub(super) fn is_reproducible_by_default() -> bool {
    IS_REPRODUCIBLE.load(Relaxed)
}

impl Comm {
    /// Adds hints. Every rank must give the same.
    pub fn set_hints(&self, hints: &Info) -> Result<()> {
        if let Some(value) = hints.get(REPRODUCIBLE_KEY) {
            let value = REPRODUCIBLE.parse(OsStr::from_bytes(&value)).map_err(|_| {
                let value = value.escape_ascii();
                error!(
                    InfoValue,
                    "{REPRODUCIBLE_KEY} is \"{value}\"; give true or false"
                )
            })?;
            self.collectives.is_reproducible.store(value, Relaxed);
        }
        self.hints.update(hints)
    }

    /// Whether the order of its reductions does not depend on the hosts.
    #[inline(always)]
    pub fn is_reproducible(&self) -> bool {
        self.collectives.is_reproducible.load(Relaxed)
    }
}
