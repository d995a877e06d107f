//! The collectives with which a file's ranks agree on things.

use bytemuck::Pod;
use oxmpi_runtime::coll::{Blocks, Collective, Operator, Reduction};
use oxmpi_runtime::comm::{Steps, lend};
use oxmpi_runtime::layout::{Buffer, Kernel, Layout, Operation, Primitive};
use oxmpi_runtime::request::service;
use oxmpi_runtime::{ErrorClass, Result, ensure};

/// The rank that acts for the group, and keeps the shared pointer.
pub const LEADER: usize = 0;

/// The error classes that are passed on to the other ranks when one fails. Any other class becomes
/// the first of these.
#[rustfmt::skip]
const CLASSES: &[ErrorClass] = {
    use ErrorClass::*;
    &[Io, Access, Amode, Arg, BadFile, Conversion, FileExists, FileInUse, NoMem, NoSpace, NoSuchFile,
        Quota, ReadOnly, Type, UnsupportedDatarep, UnsupportedOperation, ValueTooLarge]
};

/// The ranks of a file, for the length of one call. Every future here is polled to its end.
pub struct Team<const BLOCKING: bool>(pub Steps<BLOCKING>);

impl<const BLOCKING: bool> Team<BLOCKING> {
    pub fn rank(&self) -> usize {
        self.0.comm().rank()
    }

    pub fn size(&self) -> usize {
        self.0.comm().size()
    }

    pub fn is_leader(&self) -> bool {
        self.rank() == LEADER
    }

    /// Does `action` on the leader alone. The others get the default.
    pub fn on_leader<T: Default>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.is_leader() {
            action()
        } else {
            Ok(T::default())
        }
    }

    pub async fn barrier(&self) -> Result<()> {
        self.0.run(&Collective::Barrier).await
    }

    /// The leader's value. No rank gets it before the leader has called.
    pub async fn leaders<T: Pod>(&self, value: T) -> Result<T> {
        let mut value = [value];
        // SAFETY: the collective is awaited to its end.
        let data = unsafe { lend(&mut value) };
        self.0.run(&Collective::bcast(data, LEADER)).await?;
        Ok(value[0])
    }

    /// Every rank's value.
    pub async fn gather<T: Pod>(&self, mine: T) -> Result<Vec<T>> {
        let (mut mine, mut all) = ([mine], vec![T::zeroed(); self.size()]);
        // SAFETY: the collective is awaited to its end.
        let gather = unsafe { Collective::allgather(lend(&mut mine), lend(&mut all)) };
        self.0.run(&gather).await?;
        Ok(all)
    }

    /// Gives each rank its element of `outgoing`, and gets one from each.
    pub async fn swap<T: Pod>(&self, outgoing: &mut [T], incoming: &mut [T]) -> Result<()> {
        let blocks = |values| Blocks::Even {
            // SAFETY: the collective is awaited to its end.
            all: unsafe { lend(values) },
            block: size_of::<T>(),
        };
        let (send, receive) = (Some(blocks(outgoing)), blocks(incoming));
        self.0.run(&Collective::Alltoall { send, receive }).await
    }

    /// Sends and receives, with the ranks listed.
    pub async fn exchange(
        &self,
        sends: Vec<(usize, Buffer)>,
        receives: Vec<(usize, Buffer)>,
    ) -> Result<()> {
        self.0.run(&Collective::Sparse { sends, receives }).await
    }

    /// The greatest of each word. No rank gets them before every rank has called.
    pub async fn greatest<const N: usize>(&self, mut words: [u64; N]) -> Result<[u64; N]> {
        let kernel = Kernel::find(Operation::Max, Primitive::U64).expect("integers are ordered");
        let (layout, operator) = (Layout::primitive(Primitive::U64), Operator::Kernel(kernel));
        let reduction = {
            let start = words.as_mut_ptr().cast::<u8>();
            // SAFETY: the array holds that many words, and the collective is awaited to its end.
            unsafe { Reduction::new(start, start, N, layout, operator) }
        };
        self.0.run(&Collective::allreduce(reduction)).await?;
        Ok(words)
    }

    /// Fails on every rank if `outcome` is a failure on any. It is also a barrier.
    pub async fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        self.agree_on("", 0, outcome).await
    }

    /// As [`Self::agree`], and fails too unless all ranks give the same `value`.
    pub async fn agree_on<T>(&self, what: &str, value: u64, outcome: Result<T>) -> Result<T> {
        let failed = u64::from(outcome.is_err()) * (self.size() - self.rank()) as u64;
        let [failed, most, not_least] = self.greatest([failed, value, !value]).await?;
        if failed == 0 {
            ensure!(
                most == !not_least,
                NotSame,
                "{what} must be the same on every rank, and is not"
            );
            return outcome;
        }
        let first = self.size() - failed as usize;
        let own = outcome.as_ref().err();
        // SAFETY: it is awaited to its end.
        let error = unsafe { service::error_of(&self.0, first, own, "file", CLASSES) }.await?;
        outcome.and(Err(error))
    }
}
