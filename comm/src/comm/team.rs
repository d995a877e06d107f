//! Blocking collectives of the library's own, among any group and under any tag.

use bytemuck::Pod;
use oxmpi_ch3::Envelope;
use oxmpi_check::{Kind, Label};
use oxmpi_coll::{Blocks, Collective, Operator, Reduction, Root};
use oxmpi_datatype::{Kernel, Layout, Operation, Primitive};
use oxmpi_objects::group::Group;
use oxmpi_process::Result;

use super::channel::{Channel, block_on, lend, spread_of};
use super::mismatch::{Invocation, Participants};

/// A group, a context and a tag, under which the library runs collectives of its own.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    pub(super) group: &'a Group,
    pub(super) rank: usize,
    pub(super) context: u64,
    pub(super) tag: u32,
    pub(super) label: Label,
}

impl<'a> Team<'a> {
    /// The label of a call that has no kind of its own.
    pub(super) const LABEL: Label = Label::bare(Kind::Other);

    /// A team with [`Self::LABEL`], in which this process has `rank`.
    pub(super) fn new(group: &'a Group, rank: usize, context: u64, tag: u32) -> Self {
        Self {
            group,
            rank,
            context,
            tag,
            label: Self::LABEL,
        }
    }

    /// How many members there are.
    pub fn size(self) -> usize {
        self.group.size()
    }

    /// Performs a collective, and waits for it.
    pub fn run(self, collective: &Collective) -> Result<()> {
        self.run_in(Participants::Group(self.group), collective)
    }

    pub(super) fn run_in(
        self,
        participants: Participants<'_>,
        collective: &Collective,
    ) -> Result<()> {
        let envelope = Envelope {
            context: self.context,
            source: self.group.process(self.rank),
            tag: self.tag,
        };
        let mut invocation = Invocation::new(envelope, self.label);
        let channel = Channel::<true> {
            peers: self.group,
            rank: self.rank,
            invocation: &invocation,
            area: None,
        };
        block_on(channel.run(spread_of(self.group, self.rank).as_ref(), collective));
        invocation.end(participants)
    }

    /// Gives every member the root's `values`.
    pub fn broadcast<T: Pod>(self, values: &mut [T], root: usize) -> Result<()> {
        // SAFETY: `run` blocks until the collective is over.
        self.run(&Collective::bcast(unsafe { lend(values) }, root))
    }

    /// A value from each member.
    pub fn allgather<T: Pod>(self, mine: T) -> Result<Vec<T>> {
        gather_from(self.group, mine, |gather| self.run(gather))
    }

    /// Replaces `words` with the result of a predefined operation on every member's.
    pub fn combine(self, operation: Operation, words: &mut [u64]) -> Result<()> {
        let kernel =
            Kernel::find(operation, Primitive::U64).expect("it is an operation on integers");
        let layout = Layout::primitive(Primitive::U64);
        let start = words.as_mut_ptr().cast::<u8>();
        // SAFETY: the slice holds that many words, and outlives the blocking call.
        let reduction =
            unsafe { Reduction::new(start, start, words.len(), layout, Operator::Kernel(kernel)) };
        self.run(&Collective::allreduce(reduction))
    }

    /// The root's `bytes`, whose length the others do not know.
    pub fn broadcast_bytes(self, mut bytes: Vec<u8>, root: usize) -> Result<Vec<u8>> {
        let mut len = [bytes.len()];
        self.broadcast(&mut len, root)?;
        bytes.resize(len[0], 0);
        self.broadcast(&mut bytes, root)?;
        Ok(bytes)
    }

    /// At the root, each member's `bytes`. Elsewhere, nothing.
    pub fn gather_bytes(self, mut bytes: Vec<u8>, root: usize) -> Result<Vec<Vec<u8>>> {
        let count = if self.rank == root { self.size() } else { 0 };
        let gather = |send, receive| {
            self.run(&Collective::Gather {
                send: Some(send),
                receive,
                root: Root::Rank(root),
            })
        };
        let (mut len, mut lens) = ([bytes.len()], vec![0; count]);
        // SAFETY: `run` blocks until the collective is over.
        let (send, all) = unsafe { (lend(&mut len), lend::<usize>(&mut lens)) };
        let block = size_of::<usize>() * count.min(1);
        gather(send, Blocks::Even { all, block })?;
        let mut all: Vec<_> = lens.into_iter().map(|len| vec![0; len]).collect();
        // SAFETY: likewise.
        let blocks = all.iter_mut().map(|it| unsafe { lend(it) }).collect();
        // SAFETY: likewise.
        gather(unsafe { lend(&mut bytes) }, Blocks::Uneven(blocks))?;
        Ok(all)
    }
}

/// A value from each member of `group`, by an allgather that `run` performs.
pub(super) fn gather_from<T: Pod>(
    group: &Group,
    mine: T,
    run: impl FnOnce(&Collective) -> Result<()>,
) -> Result<Vec<T>> {
    let (mut mine, mut all) = ([mine], vec![T::zeroed(); group.size()]);
    // SAFETY: `run` blocks until the collective is over.
    run(&unsafe { Collective::allgather(lend(&mut mine), lend(&mut all)) })?;
    Ok(all)
}
