//! Working memory, kept between calls so that its pages stay mapped and warm.

use std::ops::{Deref, DerefMut};

use oxmpi_runtime::{Result, error};
use oxmpi_sys::mutex::Mutex;

/// How many areas the process keeps.
const KEPT: usize = 2;
/// The longest that it keeps.
const LONGEST_KEPT: usize = 16 << 20;

static SPARES: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// Bytes with any contents. They do not move when the value does.
#[derive(Default)]
pub struct Scratch {
    area: Vec<u8>,
    len: usize,
}

impl Scratch {
    pub fn new(len: usize) -> Result<Self> {
        let mut area = SPARES.lock().pop().unwrap_or_default();
        if area.len() < len {
            area = bytemuck::try_zeroed_vec(len).map_err(|()| {
                error!(
                    NoMem,
                    "there is no memory for a working buffer of {len} bytes"
                )
            })?;
        }
        Ok(Self { area, len })
    }
}

impl Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.area[..self.len]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.area[..self.len]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if (1..=LONGEST_KEPT).contains(&self.area.len()) {
            let mut spares = SPARES.lock();
            if spares.len() < KEPT {
                spares.push(std::mem::take(&mut self.area));
            }
        }
    }
}
