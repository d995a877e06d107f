//! Buffers of one collective that share memory.
//!
//! MPI forbids that (MPI 5.0, section 2.3), but programs often name their own block of a buffer where
//! they should give `MPI_IN_PLACE`. Those that then get the right data run, except under `--check`.

use oxmpi_check::Footprint;
use oxmpi_coll::{Blocks, Collective};
use oxmpi_datatype::Buffer;
use oxmpi_process::{Error, Result, check, error};

use crate::comm::Comm;

/// Refuses, under `--check`, to send and receive at one address.
#[inline(always)]
pub fn check_addresses(send: *const u8, receive: *mut u8) -> Result<()> {
    match send == receive && check::is_on() {
        true => Err(aliased(receive)),
        false => Ok(()),
    }
}

/// The same for the block that a rank sends to itself.
#[inline(always)]
pub fn check_own_block(send: &Buffer, receive: &Buffer) -> Result<()> {
    shared_start(send, receive).map_or(Ok(()), |start| check_addresses(start, start))
}

/// A short block travels with the rest of its place, which must then be no other block's.
#[inline(always)]
pub fn check_allgather(send: &Buffer, receive: &Blocks, rank: usize) -> Result<()> {
    let place = receive.get(rank);
    if let Blocks::Uneven(places) = receive
        && send.len() < place.len()
        && let Some(address) = Footprint::of(places).repeat()
    {
        return Err(error!(
            Count,
            "this rank sends {} bytes where recvcounts says {}, and with those counts the blocks overlap at {address:#x}; give the counts that are sent",
            send.len(),
            place.len()
        ));
    }
    check_own_block(send, &place)
}

/// Where the block that a rank sends to itself is, if it is to be received there too.
#[inline(always)]
pub fn own_block_in_both(send: &Blocks, receive: &Blocks, rank: usize) -> Option<*mut u8> {
    shared_start(&send.get(rank), &receive.get(rank))
}

/// An all-to-all whose `own` block may stay where it is. One that arrives must not overwrite one that
/// has not left. It takes the blocks by value, so that usual calls keep them in registers.
#[cold]
#[inline(never)]
pub fn alltoall(comm: &Comm, send: Blocks, receive: Blocks, own: *mut u8) -> Result<Collective> {
    let [sent, received] = [&send, &receive].map(|blocks| {
        let others = (0..comm.size()).filter(|&rank| rank != comm.rank());
        Footprint::of(&others.map(|rank| blocks.get(rank)).collect::<Vec<_>>())
    });
    if check::is_on() || sent.shared_with(&received).is_some() {
        return Err(aliased(own));
    }
    let send = Some(send);
    Ok(Collective::Alltoall { send, receive })
}

/// The address at which both begin, if they are runs of some bytes that do.
#[inline(always)]
fn shared_start(send: &Buffer, receive: &Buffer) -> Option<*mut u8> {
    let (from, to) = send.contiguous().zip(receive.contiguous())?;
    (from == to && !send.is_empty() && !receive.is_empty()).then_some(to)
}

#[cold]
fn aliased(address: *mut u8) -> Error {
    error!(
        Buffer,
        "the data to send and to receive are both at {address:p}; use MPI_IN_PLACE"
    )
}
