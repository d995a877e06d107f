//! The buffers of an operation, from the call that starts it to the call that completes it.

use std::hash::Hasher;
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use oxmpi_check::{Footprint, Regions};
use oxmpi_datatype::Buffer;
use oxmpi_process::{Result, ensure, error};
use oxmpi_sys::mutex::Mutex;
use slab::Slab;

/// The operations that are pending.
#[derive(Default)]
struct Pending {
    descriptions: Slab<String>,
    reads: Regions,
    writes: Regions,
}

static PENDING: LazyLock<Mutex<Pending>> = LazyLock::new(Default::default);

/// Keeps other operations off an operation's buffers, until it is dropped.
pub struct Watch {
    key: usize,
    reads: Footprint,
    writes: Footprint,
    sent: Vec<Buffer>,
    checksum: u64,
}

fn checksum(buffers: &[Buffer]) -> u64 {
    const STAGE: usize = 8192;
    let mut hasher = rustc_hash::FxHasher::default();
    let mut stage = [MaybeUninit::uninit(); STAGE];
    for buffer in buffers {
        for at in (0..buffer.len()).step_by(STAGE) {
            hasher.write(buffer.read_uninit(at, &mut stage[..STAGE.min(buffer.len() - at)]));
        }
    }
    hasher.finish()
}

impl Pending {
    /// The footprints of an operation that overlaps neither itself nor a pending one.
    fn admit(&self, reads: &[Buffer], writes: &[Buffer]) -> Result<(Footprint, Footprint)> {
        let (reads, writes) = (Footprint::of(reads), Footprint::of(writes));
        if let Some(address) = writes.repeat() {
            return Err(error!(
                Buffer,
                "the call would receive into {address:#x} more than once"
            ));
        }
        if let Some(address) = reads.shared_with(&writes) {
            return Err(error!(
                Buffer,
                "the data to send and to receive overlap at {address:#x}"
            ));
        }
        let pairs = [
            ("receive", &writes, "receive", &self.writes),
            ("receive", &writes, "send", &self.reads),
            ("send", &reads, "receive", &self.writes),
        ];
        for (own, footprint, other, regions) in pairs {
            if let Some(hit) = regions.find(footprint) {
                let (address, owner) = (hit.address, &self.descriptions[hit.owner]);
                return Err(error!(
                    Buffer,
                    "the {own} buffer overlaps, at {address:#x}, the {other} buffer of {owner}, which has not been completed"
                ));
            }
        }
        Ok((reads, writes))
    }
}

impl Watch {
    /// Checks the buffers of a call that will be over when it returns.
    pub fn admit(reads: &[Buffer], writes: &[Buffer]) -> Result<()> {
        PENDING.lock().admit(reads, writes).map(drop)
    }

    /// Checks the buffers of a call that gives a request, and begins to watch them.
    pub fn begin(description: String, sent: Vec<Buffer>, received: &[Buffer]) -> Result<Self> {
        let checksum = checksum(&sent);
        let mut pending = PENDING.lock();
        let (reads, writes) = pending.admit(&sent, received)?;
        let key = pending.descriptions.insert(description);
        pending.reads.insert(&reads, key);
        pending.writes.insert(&writes, key);
        Ok(Self {
            key,
            reads,
            writes,
            sent,
            checksum,
        })
    }

    /// What started the operation.
    pub fn description(&self) -> String {
        PENDING.lock().descriptions[self.key].clone()
    }

    /// Ends the watch of an operation that is complete.
    pub fn end(self) -> Result<()> {
        let this = &self;
        ensure!(
            checksum(&self.sent) == self.checksum,
            Buffer,
            "the send buffer of {} was changed before the request was completed",
            this.description()
        );
        Ok(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut pending = PENDING.lock();
        pending.reads.remove(&self.reads, self.key);
        pending.writes.remove(&self.writes, self.key);
        pending.descriptions.remove(self.key);
    }
}
