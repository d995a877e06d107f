//! Neighbourhood collectives, in all three forms.

use super::blocks::{Divided, Even};
use super::collective::perform;
use crate::prelude::*;

/// Sends one block to every neighbour.
pub fn neighbor_allgather<A: Abi>(
    send: Even<A>,
    receive: impl Divided<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let neighbours = comm.neighbours()?;
        let send = send.blocks(neighbours.out_degree.min(1))?;
        let receive = receive.blocks(neighbours.in_degree)?;
        Ok(neighbours.exchange(|_| send.get(0), |block| receive.get(block)))
    })
}

/// Sends each neighbour its own block.
pub fn neighbor_alltoall<A: Abi>(
    send: impl Divided<A>,
    receive: impl Divided<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let neighbours = comm.neighbours()?;
        let send = send.blocks(neighbours.out_degree)?;
        let receive = receive.blocks(neighbours.in_degree)?;
        Ok(neighbours.exchange(|block| send.get(block), |block| receive.get(block)))
    })
}
