//! Joining two groups into an intercommunicator, and merging one.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use oxmpi_coll::Collective;

use super::channel::lend;
use super::create::{Meeting, tag_of};
use super::{Comm, Context, Members};
use crate::errhandler::Errhandler;
use crate::group::{Group, Process};
use crate::{Handle, Result, ensure, error};

/// What a leader tells the other leader, and then its own group. A size of 0 means that it failed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Summary {
    context: Context,
    size: u64,
}

/// Where the two leaders meet.
struct Bridge {
    other: Process,
    context: Context,
    tag: u32,
}

impl Bridge {
    fn swap<T: Pod>(&self, me: Process, mine: &mut [T], theirs: &mut [T]) -> Result<()> {
        let (group, context) = (&Group::new([me, self.other]), self.context.leaders());
        // SAFETY: `run` blocks until both transfers are over.
        let [sends, receives] = [mine, theirs].map(|values| vec![(1, unsafe { lend(values) })]);
        Meeting {
            group,
            rank: 0,
            context,
            tag: self.tag,
        }
        .run(&Collective::Sparse { sends, receives })
    }

    /// The leader's part: the context to use, and the remote group's members.
    fn negotiate(&self, own: Meeting<'_>) -> Result<(Context, Vec<Process>)> {
        ensure!(
            !own.group.contains(self.other),
            Rank,
            "the remote leader is in the local group"
        );
        let me = own.group.process(own.rank);
        let context = Context::fresh(me);
        let (mut mine, mut theirs) = (
            [Summary {
                context,
                size: own.group.size() as u64,
            }],
            [Summary::zeroed()],
        );
        self.swap(me, &mut mine, &mut theirs)?;
        let mut remote = vec![0; theirs[0].size as usize];
        self.swap(
            me,
            &mut own.group.processes().collect::<Vec<_>>(),
            &mut remote,
        )?;
        Ok((context.min(theirs[0].context), remote))
    }
}

/// Tells every member of a group what its leader learns. Only the leader calls `bridge`.
fn join(
    own: Meeting<'_>,
    local: &Arc<Group>,
    leader: i32,
    bridge: impl FnOnce() -> Result<Bridge>,
) -> Result<(Context, Members)> {
    let leader = local.check_rank(leader)?;
    let learnt = if own.rank == leader {
        bridge().and_then(|bridge| bridge.negotiate(own))
    } else {
        Ok((Context::UNKNOWN, Vec::new()))
    };
    let mut summary = [match &learnt {
        Ok((context, remote)) => Summary {
            context: *context,
            size: remote.len() as u64,
        },
        Err(_) => Summary::zeroed(),
    }];
    own.broadcast(&mut summary, leader)?;
    let ((_, mut remote), [Summary { context, size }]) = (learnt?, summary);
    ensure!(
        size > 0,
        Other,
        "the local leader, rank {leader}, could not reach the remote one"
    );
    remote.resize(size as usize, 0);
    own.broadcast(&mut remote, leader)?;
    if let Some(shared) = remote.iter().find(|&&process| local.contains(process)) {
        return Err(error!(
            Comm,
            "rank {shared} of MPI_COMM_WORLD is in both groups"
        ));
    }
    let remote = Some(Arc::new(Group::new(remote)));
    Ok((
        context,
        Members {
            rank: own.rank,
            local: local.clone(),
            remote,
        },
    ))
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
    let own = Meeting {
        group: local,
        rank,
        context: context.subgroup(),
        tag,
    };
    let (context, members) = join(own, local, local_leader, || {
        let other = remote.process(remote.check_rank(remote_leader)?);
        Ok(Bridge {
            other,
            context,
            tag,
        })
    })?;
    Comm::new(context, members, errhandler).register().map(Some)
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
        ensure!(
            !self.is_inter,
            Comm,
            "the local communicator is an intercommunicator"
        );
        let own = Meeting {
            group: &self.group,
            rank: self.rank,
            context: self.context().collective(),
            tag: self.next_tag(),
        };
        let (context, members) = join(own, &self.group, local_leader, || {
            ensure!(
                tag >= 0,
                Tag,
                "the tag is {tag}, and tags cannot be negative"
            );
            let peer = peer()?;
            Ok(Bridge {
                other: peer.peers.process(peer.peers.check_rank(remote_leader)?),
                context: peer.context(),
                tag: tag as u32,
            })
        })?;
        self.child(context, members).register()
    }

    /// Makes one group of an intercommunicator's two. The one that says `high` comes second.
    pub fn merge(self: &Arc<Self>, high: bool) -> Result<Handle<Self>> {
        ensure!(
            self.is_inter,
            Comm,
            "the communicator is not an intercommunicator"
        );
        let (context, own, remote) = self.vote(0, high.into())?;
        let remote = remote.expect("an intercommunicator has a remote group");
        let agreed = [&own, &remote]
            .iter()
            .all(|side| side.iter().all(|ballot| ballot.key == side[0].key));
        ensure!(
            agreed,
            NotSame,
            "the members of one group gave different values of high"
        );
        let (mut groups, mut rank) = ([&self.group, &self.peers], self.rank);
        if (own[0].key, self.group.process(0)) > (remote[0].key, self.peers.process(0)) {
            groups.reverse();
            rank += self.peers.size();
        }
        let local = Arc::new(Group::new(
            groups[0].processes().chain(groups[1].processes()),
        ));
        self.child(
            context,
            Members {
                rank,
                local,
                remote: None,
            },
        )
        .register()
    }
}
