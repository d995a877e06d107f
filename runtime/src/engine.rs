//! What a running job keeps under the lock.

use std::collections::VecDeque;
use std::sync::Arc;

use oxmpi_ch3::{EarlyMessages, Id};
use oxmpi_transport_shm::ShmLink;

use crate::comm::Comm;
use crate::job;
use crate::request::Operations;

pub type Device = oxmpi_ch3::Device<ShmLink>;

pub struct Engine {
    pub device: Device,
    /// The requests that are more than one transfer.
    pub operations: Operations,
    /// Tasks that were woken by something other than a transfer.
    pub woken: Vec<u32>,
    /// Communicators freed while transfers were pending, which may yet need their error handlers.
    pub retired: VecDeque<Arc<Comm>>,
}

impl Engine {
    pub fn new(device: Device) -> Self {
        Self {
            device,
            operations: Operations::default(),
            woken: Vec::new(),
            retired: VecDeque::new(),
        }
    }

    /// One step of the device. Says whether anything moved.
    #[inline(always)]
    pub fn step(&mut self, awaited: Option<Id>, early: EarlyMessages) -> bool {
        (self.device.progress(awaited, early)).unwrap_or_else(|fault| job::fail(&fault))
    }

    /// A task that can go on.
    #[inline(always)]
    pub fn next_task(&mut self) -> Option<u32> {
        self.device.next_report().or_else(|| self.woken.pop())
    }
}
