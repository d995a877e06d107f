//! How two groups learn of each other, by way of their leaders.
//!
//! Processes have different numbers in different jobs, so the leaders exchange names. If more than one
//! job is involved, they then exchange business cards, and each process is introduced to the other group.

use std::sync::Arc;

use oxmpi_engine::job;
use oxmpi_objects::group::Group;
use oxmpi_process::{Error, ErrorClass, Result, ensure, error};
use oxmpi_transport::{Card, Name};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::team::Team;
use super::{Context, Members};

/// A way from one leader to the other.
pub trait Bridge {
    /// Gives `mine` to the other leader, and returns what that one gives.
    fn swap(&mut self, mine: Vec<u8>) -> Result<Vec<u8>>;
}

/// A value, or the text of the failure that every process is to report.
type Reply<T> = Result<T, String>;

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data can be encoded")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|_| error!(Other, "the other group's leader sent something unexpected; both groups must make matching calls"))
}

/// One group's end of the exchange.
struct Side<'a, B> {
    own: Team<'a>,
    leader: usize,
    /// Only the leader has one, or the reason why it could not get one.
    bridge: Option<Result<B>>,
    /// For the failures that the leader passes on.
    class: ErrorClass,
}

impl<B: Bridge> Side<'_, B> {
    /// Swaps the leaders' values, and gives both to every member: this side's and then the other's.
    fn swap<T: Serialize + DeserializeOwned, U: Serialize + DeserializeOwned>(
        &mut self,
        mine: impl FnOnce() -> (T, Result<U>),
    ) -> Result<(T, T, U)> {
        let learnt = self.bridge.as_mut().map(|bridge| {
            let bridge = bridge.as_mut().map_err(|cause| cause.clone())?;
            let (shared, given) = mine();
            let sent: Reply<_> = given
                .as_ref()
                .map(|given| (&shared, given))
                .map_err(Error::to_string);
            let reply = bridge.swap(encode(&sent));
            given?;
            let (theirs, taken) = decode::<Reply<(T, U)>>(&reply?)?.map_err(|cause| {
                Error::new(self.class, format_args!("in the other group, {cause}"))
            })?;
            Ok((shared, theirs, taken))
        });
        let told = (learnt.as_ref())
            .map(|learnt: &Result<_>| encode(&learnt.as_ref().map_err(Error::to_string)));
        let told = self
            .own
            .broadcast_bytes(told.unwrap_or_default(), self.leader)?;
        learnt.unwrap_or_else(|| {
            let leader = self.leader;
            decode::<Reply<_>>(&told)?
                .map_err(|cause| Error::new(self.class, format_args!("on rank {leader}, {cause}")))
        })
    }

    /// Swaps `given`, and settles on a context that one of the leaders `offers`.
    fn negotiate<U: Serialize + DeserializeOwned>(
        &mut self,
        offers: impl FnOnce() -> Context,
        given: impl FnOnce() -> Result<U>,
    ) -> Result<(Context, U)> {
        let (mine, theirs, taken) = self.swap(|| (offers().0, given()))?;
        Ok((Context(mine.max(theirs)), taken))
    }

    /// Makes the processes with these `names` known here, and ours known there.
    fn introduce(&mut self, names: Vec<Name>) -> Result<(Context, Group)> {
        Context::expect_other_jobs();
        let card: Reply<_> =
            (job::own_card().map(|card| card.encode())).map_err(|it| it.to_string());
        let cards = self.own.gather_bytes(encode(&card), self.leader)?;
        let unpack = |(rank, card): (usize, &Vec<u8>)| {
            decode::<Reply<Vec<u8>>>(card)?.map_err(|cause| error!(Other, "rank {rank}: {cause}"))
        };
        let me = self.own.group.process(self.own.rank);
        let (context, cards): (_, Vec<_>) = self.negotiate(
            || Context::fresh(me),
            || cards.iter().enumerate().map(unpack).collect(),
        )?;
        ensure!(
            cards.len() == names.len(),
            Other,
            "the other group did not send an address for each of its ranks"
        );
        let decode_card = |(name, card): (Name, &Vec<u8>)| {
            let card = Card::decode(card).map_err(|cause| error!(Other, "{cause}"))?;
            Ok((name, card))
        };
        let processes: Result<_> = names.into_iter().zip(&cards).map(decode_card).collect();
        let remote = processes.and_then(job::introduce);
        // Nobody may send until everybody on both sides knows the senders.
        self.own.run(&oxmpi_coll::Collective::Barrier)?;
        self.swap(|| ((), remote.as_ref().map(drop).map_err(Error::clone)))?;
        Ok((context, remote?))
    }
}

/// Joins the group of the team `own` to another. Only its `leader` calls `bridge`, and if that fails, the
/// other members get an error of `class`.
pub fn cross<B: Bridge>(
    own: Team<'_>,
    local: &Arc<Group>,
    leader: usize,
    class: ErrorClass,
    bridge: impl FnOnce() -> Result<B>,
) -> Result<(Context, Members)> {
    let job = job::running()?;
    let bridge = (own.rank == leader).then(bridge);
    let mut side = Side {
        own,
        leader,
        bridge,
        class,
    };
    let names = || {
        let names = local.processes().map(|process| job.name_of(process));
        Ok(names.map(|name| (name.job, name.rank)).collect::<Vec<_>>())
    };
    let me = local.process(own.rank);
    let (context, names) = side.negotiate(|| Context::fresh(me), names)?;
    let names: Vec<_> = names
        .into_iter()
        .map(|(job, rank)| Name { job, rank })
        .collect();
    let is_ours = |name: &Name| name.job == job.name_of(me).job && (name.rank as usize) < job.size;
    let (context, remote) = if local.is_within(job.size) && names.iter().all(is_ours) {
        (context, Group::new(names.iter().map(|name| name.rank)))
    } else {
        side.introduce(names)?
    };
    if let Some(shared) = remote
        .processes()
        .find_map(|process| local.rank_of(process))
    {
        return Err(error!(
            Comm,
            "rank {shared} of the local group is in the remote one too"
        ));
    }
    let members = Members {
        rank: own.rank,
        local: local.clone(),
        remote: Some(Arc::new(local.sibling(remote.processes()))),
    };
    Ok((context, members))
}
