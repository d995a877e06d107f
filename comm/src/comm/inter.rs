//! Joining two groups into an intercommunicator, and merging one.

use std::sync::Arc;

use oxmpi_coll::Collective;
use oxmpi_engine::job;
use oxmpi_objects::Handle;
use oxmpi_objects::errhandler::Errhandler;
use oxmpi_objects::group::{Group, Process};
use oxmpi_process::{ErrorClass, Result, ensure};

use super::bridge::{Bridge, cross};
use super::channel::lend;
use super::create::{checked_tag, tag_of};
use super::team::Team;
use super::{Comm, Context, Members};

/// Two leaders that can send each other messages. This process comes first.
struct Leaders {
    pair: Group,
    context: Context,
    tag: u32,
}

impl Leaders {
    fn new(own: Team<'_>, other: Process, context: Context, tag: u32) -> Result<Self> {
        ensure!(
            !own.group.contains(other),
            Rank,
            "the remote leader is in the local group"
        );
        let pair = Group::new([own.group.process(own.rank), other]);
        Ok(Self { pair, context, tag })
    }

    fn exchange(&self, mine: &mut [u8], theirs: &mut [u8]) -> Result<()> {
        // SAFETY: `run` blocks until both transfers are over.
        let [sends, receives] = [mine, theirs].map(|bytes| vec![(1, unsafe { lend(bytes) })]);
        let team = Team::new(&self.pair, 0, self.context.leaders(), self.tag);
        team.run(&Collective::Sparse { sends, receives })
    }
}

impl Bridge for Leaders {
    fn swap(&mut self, mut mine: Vec<u8>) -> Result<Vec<u8>> {
        let mut len = [0; 8];
        self.exchange(&mut (mine.len() as u64).to_le_bytes(), &mut len)?;
        let mut theirs = vec![0; u64::from_le_bytes(len) as usize];
        self.exchange(&mut mine, &mut theirs)?;
        Ok(theirs)
    }
}

/// Joins two groups, whose members all call this with the same `name`.
pub fn from_groups(
    local: &Arc<Group>,
    local_leader: i32,
    remote: &Arc<Group>,
    remote_leader: i32,
    name: &[u8],
    errhandler: Arc<Errhandler>,
) -> Result<Option<Handle<Comm>>> {
    let Some(rank) = local.own_rank()?.filter(|_| remote.size() > 0) else {
        return Ok(None);
    };
    let (context, tag) = (Context::PARENTLESS, tag_of(name));
    let own = Team::new(local, rank, context.subgroup(), tag);
    let leader = local.check_rank(local_leader)?;
    let (context, members) = cross(own, local, leader, ErrorClass::Other, || {
        let other = remote.process(remote.check_rank(remote_leader)?);
        Leaders::new(own, other, context, tag)
    })?;
    Comm::new(context, members, errhandler)
        .connect_jobs()?
        .register()
        .map(Some)
}

impl Comm {
    /// Joins this communicator's group to another. Only the local leader calls `peer`, for a
    /// communicator through which it reaches the remote leader.
    pub fn create_inter(
        self: &Arc<Self>,
        local_leader: i32,
        peer: impl FnOnce() -> Result<Arc<Self>>,
        remote_leader: i32,
        tag: i32,
    ) -> Result<Handle<Self>> {
        let (own, leader) = (self.team()?, self.group.check_rank(local_leader)?);
        self.bridge_to(own, leader, ErrorClass::Other, || {
            let tag = checked_tag(tag)?;
            let peer = peer()?;
            let other = peer.peers.process(peer.peers.check_rank(remote_leader)?);
            Leaders::new(own, other, peer.context(), tag)
        })
    }

    /// The members as a team, for a call that joins them to another group. It takes the next tag.
    pub fn team(&self) -> Result<Team<'_>> {
        ensure!(
            !self.is_inter,
            Comm,
            "the local communicator is an intercommunicator"
        );
        let (context, tag) = (self.context().collective(), self.next_tag(Team::LABEL));
        Ok(Team::new(&self.group, self.rank, context, tag))
    }

    /// Makes an intercommunicator with the group at the far end of the leader's `bridge`.
    pub fn bridge_to<B: Bridge>(
        &self,
        own: Team<'_>,
        leader: usize,
        class: ErrorClass,
        bridge: impl FnOnce() -> Result<B>,
    ) -> Result<Handle<Self>> {
        let (context, members) = cross(own, &self.group, leader, class, bridge)?;
        self.child(context, members).connect_jobs()?.register()
    }

    /// Whether the local group comes before the remote one, in an order that both agree on.
    pub(super) fn leads(&self) -> Result<bool> {
        let job = job::running()?;
        Ok(job.name_of(self.group.process(0)) < job.name_of(self.peers.process(0)))
    }

    /// Makes one group of an intercommunicator's two. The one that says `high` comes second.
    pub fn merge(self: &Arc<Self>, high: bool) -> Result<Handle<Self>> {
        ensure!(
            self.is_inter,
            Comm,
            "the communicator is not an intercommunicator"
        );
        let (context, own, remote) = self.exchange_colors(0, high.into())?;
        let remote = remote.expect("an intercommunicator has a remote group");
        let agreed = [&own, &remote]
            .iter()
            .all(|side| side.iter().all(|entry| entry.key == side[0].key));
        ensure!(
            agreed,
            NotSame,
            "the members of one group gave different values of high"
        );
        let (mut groups, mut rank) = ([&self.group, &self.peers], self.rank);
        if (own[0].key, !self.leads()?) > (remote[0].key, self.leads()?) {
            groups.reverse();
            rank += self.peers.size();
        }
        let processes = groups[0].processes().chain(groups[1].processes());
        let members = Members::within(Arc::new(self.group.sibling(processes)), rank);
        self.child(context, members).register()
    }
}
