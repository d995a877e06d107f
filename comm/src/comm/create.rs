//! Making communicators from the members of one communicator or group.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytemuck::{Pod, Zeroable};
use oxmpi_check::{Kind, Label};
use oxmpi_coll::Collective;
use oxmpi_engine::operation::{Request, Scope};
use oxmpi_engine::request::task;
use oxmpi_objects::Handle;
use oxmpi_objects::errhandler::Errhandler;
use oxmpi_objects::group::Group;
use oxmpi_objects::info::Info;
use oxmpi_process::{Result, ensure, error};

use super::channel::{block_on, lend};
use super::collective::{Among, allgather};
use super::team::{Team, gather_from};
use super::{Comm, Context, Members};

/// What each rank brings to a split.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SplitEntry {
    pub context: Context,
    pub color: i32,
    pub key: i32,
}

const NO_COLOR: i32 = -1;

const DUPLICATE: Label = Label::bare(Kind::Duplicate);

/// The members of `group` that chose `color`, by key and then by rank.
fn chosen(group: &Group, entries: &[SplitEntry], color: i32) -> Arc<Group> {
    let mut ranks: Vec<_> = (0..entries.len())
        .filter(|&rank| entries[rank].color == color)
        .collect();
    ranks.sort_by_key(|&rank| entries[rank].key);
    Arc::new(group.sibling(ranks.into_iter().map(|rank| group.process(rank))))
}

/// A tag for the user's string. Calls that share one are kept apart by their order.
pub fn tag_of(name: impl Hash) -> u32 {
    rustc_hash::FxBuildHasher.hash_one(name) as u32 >> 1
}

pub fn checked_tag(tag: i32) -> Result<u32> {
    u32::try_from(tag).map_err(|_| error!(Tag, "the tag is {tag}, and tags cannot be negative"))
}

fn among_members(
    group: &Arc<Group>,
    (context, tag): (Context, u32),
    errhandler: Arc<Errhandler>,
) -> Result<Option<Handle<Comm>>> {
    let Some(rank) = group.own_rank()? else {
        return Ok(None);
    };
    let mut fresh = [Context::fresh(group.process(rank))];
    Team::new(group, rank, context.subgroup(), tag).broadcast(&mut fresh, 0)?;
    let members = Members::within(group.clone(), rank);
    let comm = Comm::new(fresh[0], members, errhandler);
    comm.register().map(Some)
}

/// Makes a communicator of `group`, whose members all call this with the same `name`.
pub fn from_group(
    group: &Arc<Group>,
    name: &[u8],
    errhandler: Arc<Errhandler>,
) -> Result<Option<Handle<Comm>>> {
    among_members(group, (Context::PARENTLESS, tag_of(name)), errhandler)
}

impl Comm {
    pub(super) fn child(&self, context: Context, members: Members) -> Arc<Self> {
        Self::new(context, members, self.errhandler.lock().clone())
    }

    /// Gives the new context, and the colours and keys of the local group and of any remote one.
    pub(super) fn exchange_colors(
        &self,
        color: i32,
        key: i32,
    ) -> Result<(Context, Vec<SplitEntry>, Option<Vec<SplitEntry>>)> {
        let context = Context::fresh(self.own_process());
        let mine = SplitEntry {
            context,
            color,
            key,
        };
        let peers = allgather(self, Kind::Split, mine)?;
        if !self.is_inter {
            return Ok((peers[0].context, peers, None));
        }
        let own = self.gather_in_own_group(mine)?;
        Ok((own[0].context.min(peers[0].context), own, Some(peers)))
    }

    /// A value from each member of an intercommunicator's local group, during a split.
    pub(super) fn gather_in_own_group<T: Pod>(&self, mine: T) -> Result<Vec<T>> {
        let run = |gather: &_| self.run_among(Among::OwnGroup, Label::bare(Kind::Split), gather);
        gather_from(&self.group, mine, run)
    }

    /// Divides the members by colour. The parts share a context, since they share no process.
    pub fn split(self: &Arc<Self>, color: Option<i32>, key: i32) -> Result<Option<Handle<Self>>> {
        if let Some(color) = color {
            ensure!(
                color >= 0,
                Arg,
                "the color is {color}, and colors cannot be negative"
            );
        }
        let (context, own, remote) = self.exchange_colors(color.unwrap_or(NO_COLOR), key)?;
        let Some(color) = color else {
            return Ok(None);
        };
        let local = chosen(&self.group, &own, color);
        let remote = remote.map(|entries| chosen(&self.peers, &entries, color));
        if remote.as_ref().is_some_and(|remote| remote.size() == 0) {
            return Ok(None);
        }
        let rank = local
            .rank_of(self.own_process())
            .expect("a rank chose its own color");
        let members = Members {
            rank,
            local,
            remote,
        };
        self.child(context, members).register().map(Some)
    }

    fn check_subgroup(&self, group: &Group) -> Result<()> {
        for (rank, process) in group.processes().enumerate() {
            ensure!(
                self.group.contains(process),
                Group,
                "rank {rank} of the group is not in the communicator"
            );
        }
        Ok(())
    }

    /// Makes a communicator of `group`. Every member of this one calls it, perhaps with other groups.
    pub fn create(self: &Arc<Self>, group: &Arc<Group>) -> Result<Option<Handle<Self>>> {
        self.check_subgroup(group)?;
        let rank = group.own_rank()?;
        if self.is_inter {
            return self.split(rank.map(|_| 0), rank.unwrap_or(0) as i32);
        }
        let context = self.new_context(DUPLICATE)?;
        let members = rank.map(|rank| Members::within(group.clone(), rank));
        members
            .map(|members| self.child(context, members).register())
            .transpose()
    }

    /// Makes a communicator of `group`, whose members alone call this.
    pub fn create_group(
        self: &Arc<Self>,
        group: &Arc<Group>,
        tag: i32,
    ) -> Result<Option<Handle<Self>>> {
        ensure!(
            !self.is_inter,
            Comm,
            "the communicator is an intercommunicator"
        );
        let tag = checked_tag(tag)?;
        self.check_subgroup(group)?;
        let errhandler = self.errhandler.lock().clone();
        among_members(group, (self.context(), tag), errhandler)
    }

    /// One fresh context for all members: that of the first process in rank 0's place.
    async fn agree_on_context<const BLOCKING: bool>(
        &self,
        tag: u32,
        label: Label,
    ) -> Result<Context> {
        let mut context = [Context::fresh(self.own_process())];
        // SAFETY: each use is awaited to its end before `context` is read.
        let data = unsafe { lend(&mut context) };
        if self.is_inter && self.rank == 0 {
            let leader = vec![(0, data.clone())];
            let (sends, receives) = if self.leads()? {
                (leader, Vec::new())
            } else {
                (Vec::new(), leader)
            };
            let swap = Collective::Sparse { sends, receives };
            self.perform::<BLOCKING>(Among::All, tag, label, &swap)
                .await?;
        }
        self.perform::<BLOCKING>(Among::OwnGroup, tag, label, &Collective::bcast(data, 0))
            .await?;
        Ok(context[0])
    }

    fn new_context(&self, label: Label) -> Result<Context> {
        block_on(self.agree_on_context::<true>(self.next_tag(label), label))
    }

    /// Makes the communicator that a window or a file keeps for itself, in a call of this kind. It has
    /// the members of this intracommunicator and no handle, and no attribute callback runs.
    pub fn private_copy(&self, call: Kind) -> Result<Arc<Self>> {
        let context = self.new_context(Label::bare(call))?;
        self.child(context, self.members()).register()?.remove()
    }

    /// The local part of making a duplicate.
    fn duplicate(&self, context: Context, hints: Option<&Info>) -> Result<Handle<Self>> {
        let copy = self.child(context, self.members());
        if let Some(topology) = self.topology.get() {
            copy.topology.get_or_init(|| topology.clone());
        }
        if let Some(hints) = hints {
            copy.set_hints(hints)?;
        }
        let handle = copy.clone().register()?;
        if let Some(original) = self.handle()
            && let Err(refusal) = self.attributes.copy_into(original, &copy.attributes)
        {
            // The copy callback's failure is the one to report.
            let _ = copy.attributes.discard(handle);
            handle.remove()?;
            return Err(refusal);
        }
        Ok(handle)
    }

    /// Makes a communicator with the same members, topology and attributes.
    pub fn dup(self: &Arc<Self>, hints: Option<&Info>) -> Result<Handle<Self>> {
        let context = self.new_context(DUPLICATE)?;
        self.duplicate(context, hints)
    }

    /// Starts a [`Self::dup`]. The duplicate is usable once the request is done.
    pub fn idup(self: &Arc<Self>, hints: Option<&Info>) -> Result<(Handle<Self>, Request)> {
        let (parent, tag) = (self.clone(), self.next_tag(DUPLICATE));
        let handle = self.duplicate(Context::UNKNOWN, hints);
        // The other ranks need our part even if a copy callback failed here.
        let copy = handle.clone().and_then(Handle::get).ok();
        let request = task::spawn(Scope::Collective, async move {
            let agreed = parent.agree_on_context::<false>(tag, DUPLICATE).await;
            if let (Some(copy), Ok(context)) = (copy, &agreed) {
                copy.context.store(context.0, Ordering::Relaxed);
            }
            parent.completion(agreed.map(drop))
        })?;
        if handle.is_err() {
            request.free()?;
        }
        Ok((handle?, request))
    }
}
