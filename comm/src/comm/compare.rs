//! Collectives under `mpiexec --check`. The ranks first tell each other what they are going to send.
//!
//! That exchange carries the call's own label, so it also finds ranks that are in different calls, before
//! any data moves.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_check::{Label, Traffic, TypeHash};
use oxmpi_coll::{Blocks, Collective};
use oxmpi_datatype::Buffer;
use oxmpi_engine::job;
use oxmpi_engine::operation::{Request, Scope};
use oxmpi_engine::request::task;
use oxmpi_process::{Result, check};

use super::channel::{block_on, lend};
use super::collective::Among;
use super::mismatch::{Fault, Invocation, Participants};
use super::{Comm, Steps, Watched};
use crate::checked::Watch;

/// The length and the hash of a block.
type Claim = [u64; 2];

type Transfers = [(usize, Buffer)];

fn claim(data: &Buffer) -> Claim {
    [data.len() as u64, TypeHash::of(data, data.len()).bits()]
}

impl Comm {
    fn traffic(&self, collective: &Collective) -> Traffic {
        Traffic::of(collective, self.member(), self.peers.size())
    }

    /// The label to use if this call's arguments are compared between ranks. They are not if the
    /// communicator spans jobs, since another job may not be checking.
    pub(super) fn thorough(&self, label: Label) -> Option<Label> {
        let size = job::current().filter(|_| check::is_on())?.size;
        let mut members = self.group.processes().chain(self.peers.processes());
        (members.all(|process| (process as usize) < size)).then(|| label.thorough())
    }

    /// Performs a blocking collective.
    pub(super) fn run_checked(&self, label: Label, collective: &Collective) -> Result<()> {
        let traffic = self.traffic(collective);
        Watch::admit(&traffic.reads, &traffic.writes).inspect_err(|_| self.note_refusal())?;
        let Some(own) = self.thorough(label) else {
            return self.run_among(Among::All, label, collective);
        };
        let tag = self.next_tag(own);
        let result = block_on(self.perform_checked::<true>(tag, label, collective, &traffic));
        self.consider_area(tag, own, result)
    }

    /// Starts a nonblocking collective, or a round of a persistent one.
    pub(super) fn spawn_checked(
        self: &Arc<Self>,
        tag: u32,
        label: Label,
        collective: Collective,
    ) -> Result<Request> {
        let (comm, traffic) = (self.clone(), self.traffic(&collective));
        let description = format!("{} (on {})", check::call(), self.title());
        let watch = Watch::begin(description, traffic.reads.clone(), &traffic.writes)?;
        let request = task::spawn(Scope::Collective, async move {
            let performing = comm.perform_checked::<false>(tag, label, &collective, &traffic);
            let result = performing.await;
            comm.completion(result)
        })?;
        Watched::request(request, watch, None, Some(self.clone()))
    }

    async fn perform_checked<const BLOCKING: bool>(
        &self,
        tag: u32,
        label: Label,
        collective: &Collective,
        traffic: &Traffic,
    ) -> Result<()> {
        let thorough = self.thorough(label);
        let label = thorough.unwrap_or(label);
        let steps = Steps::<BLOCKING, _> {
            comm: self,
            tag,
            label,
        };
        if thorough.is_some() && !matches!(collective, Collective::Barrier) {
            let (gives, expects) = (&traffic.gives[..], &traffic.expects[..]);
            // Between groups, a rooted call leaves most of one group out.
            let is_sparse = self.is_inter || matches!(collective, Collective::Sparse { .. });
            let claims = match is_sparse {
                true => exchange_sparse(&steps, gives, expects).await?,
                false => exchange_dense(&steps, gives, expects).await?,
            };
            let mut pairs = expects.iter().zip(claims);
            if let Some(fault) =
                pairs.find_map(|((from, into), claim)| self.fault(*from, claim, into))
            {
                let mut invocation = Invocation::new(self.envelope(tag), label);
                invocation.stop(fault);
                self.collectives.lacks_area.store(false, Relaxed);
                return invocation.end(Participants::Comm(self));
            }
        }
        steps.run(collective).await
    }

    fn fault(&self, from: usize, [len, hash]: Claim, into: &Buffer) -> Option<Fault> {
        let (peer, arrived, room) = (self.peers.process(from), len as usize, into.len());
        if arrived != room {
            return Some(Fault::Misfit {
                peer,
                arrived,
                room,
            });
        }
        let (given, expected) = (TypeHash::from_bits(hash), TypeHash::of(into, room));
        (!given.fits(expected)).then(|| Fault::Types {
            peer,
            given: given.describe(room),
            expected: expected.describe(room),
        })
    }
}

/// The claim for each of `expects`, by an all-to-all.
async fn exchange_dense<const BLOCKING: bool>(
    steps: &Steps<BLOCKING, &Comm>,
    gives: &Transfers,
    expects: &Transfers,
) -> Result<Vec<Claim>> {
    let [mut own, mut theirs] = [(); 2].map(|()| vec![Claim::default(); steps.comm.size()]);
    gives.iter().for_each(|(to, data)| own[*to] = claim(data));
    let [send, receive] = [&mut own, &mut theirs].map(|claims| Blocks::Even {
        // SAFETY: the collective is awaited to its end before they are used again.
        all: unsafe { lend(claims) },
        block: size_of::<Claim>(),
    });
    let send = Some(send);
    steps.run(&Collective::Alltoall { send, receive }).await?;
    Ok(expects.iter().map(|(from, _)| theirs[*from]).collect())
}

/// The same, by a message for each.
async fn exchange_sparse<const BLOCKING: bool>(
    steps: &Steps<BLOCKING, &Comm>,
    gives: &Transfers,
    expects: &Transfers,
) -> Result<Vec<Claim>> {
    let mut own: Vec<_> = gives.iter().map(|(_, data)| claim(data)).collect();
    let mut theirs = vec![Claim::default(); expects.len()];
    let [sends, receives] = [(gives, &mut own), (expects, &mut theirs)].map(|(peers, claims)| {
        // SAFETY: the collective is awaited to its end before they are used again.
        let claims = claims.iter_mut().map(|claim| unsafe { lend(claim) });
        peers.iter().map(|(peer, _)| *peer).zip(claims).collect()
    });
    steps.run(&Collective::Sparse { sends, receives }).await?;
    Ok(theirs)
}
