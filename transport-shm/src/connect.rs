//! Maps one shared segment into every rank of a host.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use oxmpi_bootstrap::Bootstrap;
use oxmpi_sys::handoff::{self, Offer};
use oxmpi_sys::{fence, mapping};
use oxmpi_transport::Fault;

use crate::{Segment, ShmLink};

const TOKEN_KEY: &str = "shm";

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

/// [`ShmLink::connect`] in two halves, for a caller that holds the barrier between them itself.
pub struct Invitation {
    me: usize,
    ranks: usize,
    source: Source,
}

/// Where a rank gets the memory.
enum Source {
    Own(OwnedFd, Option<Offer>),
    Rank(usize),
}

const PASSING: &str = "pass shared memory to the other ranks";

impl Invitation {
    /// The first of the `members` makes the memory, and says where the others can ask for it.
    pub fn new(launcher: &mut dyn Bootstrap, members: &[usize]) -> Result<Self, Fault> {
        let me = members.iter().position(|&rank| rank == launcher.rank());
        let (me, ranks) = (me.ok_or("this rank is not a member")?, members.len());
        let source = if me == 0 {
            let offer = (ranks > 1)
                .then(Offer::new)
                .transpose()
                .map_err(failed(PASSING))?;
            if let Some(offer) = &offer {
                launcher.put(TOKEN_KEY, offer.token())?;
            }
            Source::Own(create(ranks)?, offer)
        } else {
            Source::Rank(members[0])
        };
        Ok(Self { me, ranks, source })
    }

    /// Every member calls this after the barrier.
    pub fn accept(self, launcher: &mut dyn Bootstrap) -> Result<ShmLink, Fault> {
        let memory = match self.source {
            Source::Own(memory, None) => memory,
            Source::Own(memory, Some(offer)) => {
                (offer.serve(memory.as_fd(), self.ranks - 1)).map_err(failed(PASSING))?;
                memory
            }
            Source::Rank(first) => {
                let token = launcher.get(first, TOKEN_KEY)?;
                let step = format!("get shared memory from rank {first}");
                handoff::claim(&token).map_err(failed(&step))?
            }
        };
        Ok(ShmLink::new(map(memory, self.ranks)?, self.me))
    }
}

impl ShmLink {
    /// Joins the `members`: the ranks of this host, this one included, in an order that they share.
    /// The link numbers them from 0. Every rank of the job must call this, as it holds one barrier.
    pub fn connect(launcher: &mut dyn Bootstrap, members: &[usize]) -> Result<Self, Fault> {
        let invitation = Invitation::new(launcher, members)?;
        launcher.barrier()?;
        invitation.accept(launcher)
    }

    /// Makes the links of `ranks` ranks that are all in this process.
    pub fn in_process(ranks: usize) -> Result<Vec<Self>, Fault> {
        let segment = map(create(ranks)?, ranks)?;
        Ok((0..ranks)
            .map(|me| Self::new(segment.clone(), me))
            .collect())
    }
}
