//! Gets every rank of a host onto one segment.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use oxmpi_bootstrap::Bootstrap;
use oxmpi_sys::handoff::{self, Offer};
use oxmpi_sys::{fence, mapping};
use oxmpi_transport::Fault;

use crate::{Segment, ShmLink};

const TICKET_KEY: &str = "shm";

fn failed(step: &str) -> impl Fn(io::Error) -> Fault {
    move |cause| format!("cannot {step}: {cause}").into()
}

fn create(ranks: usize) -> Result<OwnedFd, Fault> {
    mapping::create("oxmpi", Segment::len_for(ranks)).map_err(failed("create shared memory"))
}

fn map(memory: OwnedFd, ranks: usize) -> Result<Arc<Segment>, Fault> {
    fence::enroll();
    let segment = Segment::map(memory, ranks).map_err(failed("map the job's shared memory"))?;
    Ok(Arc::new(segment))
}

impl ShmLink {
    /// Joins the `members`: the ranks of this host, this one included, in an order that they share.
    /// The link numbers them from 0. Every rank of the job must call this, as it holds one barrier.
    pub fn connect(launcher: &mut dyn Bootstrap, members: &[usize]) -> Result<Self, Fault> {
        let me = members.iter().position(|&rank| rank == launcher.rank());
        let (me, ranks) = (me.ok_or("this rank is not a member")?, members.len());
        let memory = if ranks == 1 {
            launcher.barrier()?;
            create(ranks)?
        } else if me == 0 {
            let memory = create(ranks)?;
            let failed = failed("pass shared memory to the other ranks");
            let offer = Offer::new().map_err(&failed)?;
            launcher.put(TICKET_KEY, offer.ticket())?;
            launcher.barrier()?;
            offer.serve(memory.as_fd(), ranks - 1).map_err(&failed)?;
            memory
        } else {
            launcher.barrier()?;
            let ticket = launcher.get(members[0], TICKET_KEY)?;
            let step = format!("get shared memory from rank {}", members[0]);
            handoff::claim(&ticket).map_err(failed(&step))?
        };
        Ok(Self::new(map(memory, ranks)?, me))
    }

    /// Makes the links of `ranks` ranks that are all in this process.
    pub fn in_process(ranks: usize) -> Result<Vec<Self>, Fault> {
        let segment = map(create(ranks)?, ranks)?;
        Ok((0..ranks)
            .map(|me| Self::new(segment.clone(), me))
            .collect())
    }
}
