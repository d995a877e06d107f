//! An all-gather on active messages, for starting and ending a job.

use oxmpi_transport::Fault;
use rustc_hash::FxHashMap;

use crate::node::Node;
use crate::packet::{Handler, Packet, Rank};

/// In each step a node receives one message. Every node numbers the steps alike.
#[derive(Default)]
pub struct Mailbox {
    /// Requests for GASNet.
    pub outbox: Vec<Packet>,
    steps: u32,
    /// By step: the parcel, and how many of its bytes are missing.
    parcels: FxHashMap<u32, (Vec<u8>, usize)>,
}

impl Mailbox {
    pub fn receive(&mut self, packet: &Packet) {
        let [step, offset, len] = packet.arguments;
        let empty = || (vec![0; len as usize], len as usize);
        let (parcel, missing) = self.parcels.entry(step).or_insert_with(empty);
        parcel[offset as usize..][..packet.payload.len()].copy_from_slice(&packet.payload);
        *missing -= packet.payload.len();
    }

    fn take(&mut self, step: u32) -> Option<Vec<u8>> {
        self.parcels.get(&step).filter(|it| it.1 == 0)?;
        self.parcels.remove(&step).map(|it| it.0)
    }
}

/// Sends a parcel that is not empty, and waits for the one that comes here in the same step.
fn swap(node: &Node, to: Rank, parcel: &[u8]) -> Result<Vec<u8>, Fault> {
    let len = u32::try_from(parcel.len()).map_err(|_| "the ranks have published over 4 GiB")?;
    let mut state = node.lock();
    state.mailbox.steps += 1;
    let step = state.mailbox.steps;
    for (index, part) in parcel.chunks(node.packet).enumerate() {
        state.mailbox.outbox.push(Packet {
            node: to,
            handler: Handler::Exchange,
            arguments: [step, (index * node.packet) as u32, len],
            payload: part.to_vec(),
        });
    }
    drop(state);
    node.wait(|state| state.mailbox.take(step))
}

/// Every node's bytes, by rank. It is collective, and each step doubles what a node knows.
pub fn gather(node: &Node, mine: Vec<u8>) -> Result<Vec<Vec<u8>>, Fault> {
    let (rank, size) = (node.rank as usize, node.size as usize);
    // The bytes of this rank and of the ones after it, wrapping around.
    let mut known = vec![mine];
    while known.len() < size {
        let to = (rank + size - known.len()) % size;
        let wanted = &known[..known.len().min(size - known.len())];
        let parcel = swap(node, to as Rank, &postcard::to_stdvec(wanted)?)?;
        known.extend(postcard::from_bytes::<Vec<Vec<u8>>>(&parcel)?);
    }
    known.rotate_right(rank);
    Ok(known)
}
