//! Hints, as builders collect them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use oxmpi_runtime::Result;
use oxmpi_runtime::info::Info;

/// Keys and values. They are checked by the call that uses them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hints(Vec<(String, OsString)>);

impl Hints {
    pub fn set(&mut self, key: &str, value: &OsStr) {
        self.0.push((key.into(), value.into()));
    }

    pub fn info(&self) -> Result<Info> {
        let info = Info::default();
        (self.0.iter()).try_for_each(|(key, value)| info.set(key, value.as_bytes()))?;
        Ok(info)
    }
}
