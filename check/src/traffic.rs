//! What one rank's part of a collective does with the program's memory.

use oxmpi_coll::{Blocks, Collective, Reduction, Root, Shares};
use oxmpi_datatype::Buffer;

use crate::Member;

/// The significant buffers of a collective call.
#[derive(Default)]
pub struct Traffic {
    /// Those that it only reads.
    pub reads: Vec<Buffer>,
    /// Those that it writes.
    pub writes: Vec<Buffer>,
    /// The data that it sends, by peer, whose type signatures the peers must expect. The entries
    /// for one peer are in order.
    pub gives: Vec<(usize, Buffer)>,
    /// The data that it receives, in the same form.
    pub expects: Vec<(usize, Buffer)>,
}

fn to_each(peers: usize, block: impl Fn(usize) -> Buffer) -> Vec<(usize, Buffer)> {
    (0..peers).map(|peer| (peer, block(peer))).collect()
}

fn whole(blocks: &Blocks) -> Vec<Buffer> {
    match blocks {
        Blocks::Even { all, .. } => vec![all.clone()],
        Blocks::Uneven(blocks) => blocks.clone(),
    }
}

impl Traffic {
    /// The traffic of a member that has this many peers.
    pub fn of(collective: &Collective, member: Member, peers: usize) -> Self {
        match collective {
            Collective::Barrier => Self::default(),
            Collective::Bcast { data, root } => match *root {
                root if member.is_root(root) => Self {
                    reads: vec![data.clone()],
                    gives: to_each(peers, |_| data.clone()),
                    ..Self::default()
                },
                root => Self::gathering(Some(data), None, root, peers).reversed(),
            },
            Collective::Gather {
                send,
                receive,
                root,
            } => {
                let all = member.is_root(*root).then_some(receive);
                Self::gathering(send.as_ref(), all, *root, peers)
            }
            Collective::Scatter {
                send,
                receive,
                root,
            } => {
                let all = member.is_root(*root).then_some(send);
                Self::gathering(receive.as_ref(), all, *root, peers).reversed()
            }
            Collective::Allgather { send, receive } => Self {
                reads: send.iter().cloned().collect(),
                writes: whole(receive),
                gives: to_each(peers, |_| {
                    send.clone().unwrap_or_else(|| receive.get(member.rank))
                }),
                expects: to_each(peers, |peer| receive.get(peer)),
            },
            Collective::Alltoall { send, receive } => Self {
                reads: send.iter().flat_map(whole).collect(),
                writes: whole(receive),
                gives: to_each(peers, |peer| send.as_ref().unwrap_or(receive).get(peer)),
                expects: to_each(peers, |peer| receive.get(peer)),
            },
            Collective::Reduce { reduction, root } => {
                let gets = member.is_root(*root).then_some(reduction.count());
                let mut traffic = Self::reducing(reduction, gets, peers);
                traffic.gives.retain(|&(peer, _)| *root == Root::Rank(peer));
                traffic.expects.retain(|_| gets.is_some());
                traffic.reads.retain(|_| *root != Root::Here);
                traffic
            }
            Collective::Allreduce { reduction } => {
                Self::reducing(reduction, Some(reduction.count()), peers)
            }
            Collective::ReduceScatter { reduction, shares } => {
                let share = match shares {
                    Shares::Even(count) => *count,
                    Shares::Uneven(starts) => starts[member.rank + 1] - starts[member.rank],
                };
                Self::reducing(reduction, Some(share), peers)
            }
            Collective::Scan {
                reduction,
                exclusive,
            } => {
                let gets = (!exclusive || member.rank > 0).then_some(reduction.count());
                Self::reducing(reduction, gets, peers)
            }
            Collective::Sparse { sends, receives } => Self {
                reads: sends.iter().map(|(_, data)| data.clone()).collect(),
                writes: receives.iter().map(|(_, into)| into.clone()).collect(),
                gives: sends.clone(),
                expects: receives.clone(),
            },
        }
    }

    /// A gather, in which only the root has `all`.
    fn gathering(own: Option<&Buffer>, all: Option<&Blocks>, root: Root, peers: usize) -> Self {
        let mut traffic = Self::default();
        if let (Root::Rank(root), Some(own)) = (root, own) {
            traffic.reads = vec![own.clone()];
            traffic.gives = vec![(root, own.clone())];
        }
        if let Some(all) = all {
            traffic.writes = whole(all);
            traffic.expects = to_each(peers, |peer| all.get(peer));
            let is_in_place = |peer| own.is_none() && root == Root::Rank(peer);
            traffic.expects.retain(|&(peer, _)| !is_in_place(peer));
        }
        traffic
    }

    fn reversed(self) -> Self {
        Self {
            reads: self.writes,
            writes: self.reads,
            gives: self.expects,
            expects: self.gives,
        }
    }

    /// A reduction from which this rank receives `gets` elements, if any.
    fn reducing(reduction: &Reduction, gets: Option<usize>, peers: usize) -> Self {
        let [input, output] = reduction.buffers();
        let vectors = to_each(peers, |_| input.clone());
        let (reads, writes) = match gets {
            Some(_) if reduction.is_in_place() => (vec![], vec![input]),
            Some(count) => {
                let result = output.slice(0..count * reduction.layout().size());
                (vec![input], vec![result])
            }
            None => (vec![input], vec![]),
        };
        Self {
            reads,
            writes,
            gives: vectors.clone(),
            expects: vectors,
        }
    }
}
