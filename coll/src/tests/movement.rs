use fastrand::Rng;
use oxmpi_datatype::{Buffer, Layout};

use super::{
    Machine, Memory, Outcome, Placement, any_bytes, any_size, everywhere, root_for, within_groups,
};
use crate::{Blocks, Collective, Root};

/// Ranks differ in layout, and agree only on packed bytes: multiples of four.
fn any_layout(random: &mut Rng) -> Layout {
    let spaced = || Layout::hvector(2, 2, 5, &Layout::bytes()).unwrap();
    if random.u8(..4) == 0 {
        spaced()
    } else {
        Layout::bytes()
    }
}

/// Blocks that are all of one length, or not.
pub struct Lengths {
    pub even: bool,
    /// In words of four bytes.
    pub longest: usize,
}

impl Lengths {
    fn any(random: &mut Rng, most: usize) -> Self {
        Self {
            even: random.bool(),
            longest: any_size(random, most / 4),
        }
    }

    fn block(&self, random: &mut Rng) -> Vec<u8> {
        let words = if self.even {
            self.longest
        } else {
            random.usize(..=self.longest)
        };
        any_bytes(random, 4 * words)
    }

    fn blocks(&self, random: &mut Rng, count: usize) -> Vec<Vec<u8>> {
        (0..count).map(|_| self.block(random)).collect()
    }

    /// Memory for `contents`, holding only the blocks that `filled` picks.
    fn place(
        &self,
        random: &mut Rng,
        contents: &[Vec<u8>],
        filled: impl Fn(usize) -> bool,
    ) -> (Memory, Blocks) {
        let memory = Memory::blank(&any_layout(random), contents.iter().map(Vec::len).sum());
        let (mut at, mut blocks) = (0, Vec::new());
        for (index, content) in contents.iter().enumerate() {
            if filled(index) {
                memory.buffer.write(at, content);
            }
            blocks.push(memory.buffer.slice(at..at + content.len()));
            at += content.len();
        }
        let even = Blocks::Even {
            all: memory.buffer.clone(),
            block: 4 * self.longest,
        };
        (
            memory,
            if self.even {
                even
            } else {
                Blocks::Uneven(blocks)
            },
        )
    }
}

/// The calls of all ranks, and what each memory must hold afterwards.
#[derive(Default)]
struct Plan {
    calls: Vec<Collective>,
    outcomes: Vec<(Memory, Vec<u8>)>,
}

impl Plan {
    fn buffer(&mut self, random: &mut Rng, content: &[u8], filled: bool) -> Buffer {
        let layout = any_layout(random);
        let memory = if filled {
            Memory::holding(&layout, content)
        } else {
            Memory::blank(&layout, content.len())
        };
        let buffer = memory.buffer.clone();
        self.outcomes.push((memory, content.to_vec()));
        buffer
    }

    fn blocks(&mut self, (memory, blocks): (Memory, Blocks), outcome: &[Vec<u8>]) -> Blocks {
        self.outcomes.push((memory, outcome.concat()));
        blocks
    }

    /// A buffer for `content`, with room to spare that must stay untouched.
    fn roomy(&mut self, random: &mut Rng, content: &[u8]) -> Buffer {
        let spare = vec![Memory::MARK; 4 * any_size(random, 3000)];
        self.buffer(random, &[content, &spare].concat(), false)
    }

    #[track_caller]
    fn check_data(self, machine: Machine) -> Outcome {
        let outcome = machine.run(&self.calls);
        assert_eq!(outcome.truncated, [], "{machine:?}");
        for (memory, expected) in self.outcomes {
            memory.check(&expected, machine);
        }
        outcome
    }

    #[track_caller]
    fn check(self, machine: Machine) -> Outcome {
        let outcome = self.check_data(machine);
        assert_eq!(outcome.unfilled, [], "{machine:?}");
        outcome
    }
}

#[test]
fn barrier() {
    everywhere(|machine, _| {
        assert_eq!(
            machine
                .run(&vec![Collective::Barrier; machine.ranks()])
                .truncated,
            []
        )
    });
}

pub fn check_bcast(machine: Machine, random: &mut Rng, len: usize) -> Outcome {
    let root = random.usize(..machine.ranks());
    let (content, mut plan) = (any_bytes(random, len), Plan::default());
    for rank in 0..machine.ranks() {
        let named = root_for(machine, rank, root);
        let content = if named == Root::Beside {
            &[]
        } else {
            &content[..]
        };
        let data = plan.buffer(random, content, rank == root);
        plan.calls.push(Collective::Bcast { data, root: named });
    }
    plan.check(machine)
}

#[test]
fn bcast() {
    everywhere(|machine, random| {
        for most in [3000, 8] {
            let words = random.usize(..most);
            check_bcast(machine, random, 4 * words);
        }
    });
}

fn any_rooted(machine: Machine, random: &mut Rng, gathering: bool) {
    let lengths = Lengths::any(random, 400);
    check_rooted(machine, random, &lengths, gathering);
}

pub fn check_rooted(
    machine: Machine,
    random: &mut Rng,
    lengths: &Lengths,
    gathering: bool,
) -> Outcome {
    let root = random.usize(..machine.ranks());
    let in_place = !machine.between() && random.bool();
    let (contents, mut plan) = (lengths.blocks(random, machine.ranks()), Plan::default());
    for rank in 0..machine.ranks() {
        let own = (machine.peers(root).contains(&rank) && !(in_place && rank == root))
            .then(|| plan.buffer(random, &contents[rank], gathering));
        let all = if rank == root {
            let contents = &contents[machine.peers(root)];
            let filled = |index| !gathering || (in_place && index == root);
            plan.blocks(lengths.place(random, contents, filled), contents)
        } else {
            Blocks::absent(lengths.even)
        };
        let root = root_for(machine, rank, root);
        plan.calls.push(match gathering {
            true => Collective::Gather {
                send: own,
                receive: all,
                root,
            },
            false => Collective::Scatter {
                send: all,
                receive: own,
                root,
            },
        });
    }
    plan.check(machine)
}

#[test]
fn gather() {
    everywhere(|machine, random| any_rooted(machine, random, true));
}

#[test]
fn scatter() {
    everywhere(|machine, random| any_rooted(machine, random, false));
}

#[test]
fn allgather() {
    everywhere(|machine, random| {
        let lengths = Lengths::any(random, 30_000 / machine.ranks());
        let in_place = !machine.between() && random.bool();
        let (contents, mut plan) = (lengths.blocks(random, machine.ranks()), Plan::default());
        for rank in 0..machine.ranks() {
            let send = (!in_place).then(|| plan.buffer(random, &contents[rank], true));
            let contents = &contents[machine.peers(rank)];
            let placed = lengths.place(random, contents, |index| in_place && index == rank);
            let receive = plan.blocks(placed, contents);
            plan.calls.push(Collective::Allgather { send, receive });
        }
        plan.check(machine);
    });
}

#[test]
fn alltoall() {
    everywhere(|machine, random| {
        let ranks = machine.ranks();
        let lengths = Lengths::any(random, (12_000 / ranks / ranks).max(4));
        let in_place = !machine.between() && random.bool();
        let mut sent: Vec<_> = (0..ranks).map(|_| lengths.blocks(random, ranks)).collect();
        for (from, to) in (0..ranks).flat_map(|from| (0..from).map(move |to| (from, to))) {
            if in_place {
                sent[from][to] = any_bytes(random, sent[to][from].len());
            }
        }
        let mut plan = Plan::default();
        for rank in 0..ranks {
            let outgoing = &sent[rank][machine.peers(rank)];
            let incoming: Vec<_> = machine
                .peers(rank)
                .map(|from| sent[from][rank].clone())
                .collect();
            let source = lengths.place(random, outgoing, |_| true);
            let (send, target) = match in_place {
                true => (None, source),
                false => (
                    Some(plan.blocks(source, outgoing)),
                    lengths.place(random, &incoming, |_| false),
                ),
            };
            let receive = plan.blocks(target, &incoming);
            plan.calls.push(Collective::Alltoall { send, receive });
        }
        plan.check(machine);
    });
}

#[test]
fn sparse_transfers_match_in_order() {
    within_groups(|machine, random| {
        let mut lists = vec![(Vec::new(), Vec::new()); machine.ranks()];
        let (lengths, mut plan) = (Lengths::any(random, 100), Plan::default());
        for content in lengths.blocks(random, 3 * machine.ranks()) {
            let (from, to) = (
                random.usize(..machine.ranks()),
                random.usize(..machine.ranks()),
            );
            lists[from]
                .0
                .push((to, plan.buffer(random, &content, true)));
            lists[to]
                .1
                .push((from, plan.buffer(random, &content, false)));
        }
        plan.calls.extend(
            lists
                .into_iter()
                .map(|(sends, receives)| Collective::Sparse { sends, receives }),
        );
        plan.check(machine);
    });
}

#[test]
fn a_short_buffer_is_reported_and_not_overrun() {
    for area in [false, true] {
        let machine = Machine {
            area,
            ..Machine::plain(3, Placement::OneHost)
        };
        let (content, bytes) = (any_bytes(&mut Rng::with_seed(1), 3000), Layout::bytes());
        let memories = [
            Memory::holding(&bytes, &content),
            Memory::blank(&bytes, 3000),
            Memory::blank(&bytes, 500),
        ];
        let calls = memories
            .each_ref()
            .map(|memory| Collective::bcast(memory.buffer.clone(), 0));
        assert_eq!(machine.run(&calls).truncated, [2]);
        memories[1].check(&content, machine);
        memories[2].check(&[], machine);
    }
}

/// Programs often give the size of their buffer, and not of the data.
#[test]
fn receivers_may_give_more_room_than_is_sent() {
    everywhere(|machine, random| {
        let (ranks, root) = (machine.ranks(), random.usize(..machine.ranks()));
        let len = 4 + 4 * any_size(random, 3000);
        let (content, mut plan) = (any_bytes(random, len), Plan::default());
        for rank in 0..ranks {
            let root = root_for(machine, rank, root);
            let data = match root {
                Root::Beside => Buffer::empty(),
                _ if root == Root::Here || root == Root::Rank(rank) && !machine.between() => {
                    plan.buffer(random, &content, true)
                }
                _ => plan.roomy(random, &content),
            };
            plan.calls.push(Collective::Bcast { data, root });
        }
        plan.check_data(machine);
    });
    within_groups(|machine, random| {
        let (ranks, root) = (machine.ranks(), random.usize(..machine.ranks()));
        let lengths = Lengths {
            even: true,
            longest: 1 + any_size(random, 100),
        };
        let (contents, mut plan) = (lengths.blocks(random, ranks), Plan::default());
        for rank in 0..ranks {
            let send = match rank == root {
                true => plan.blocks(lengths.place(random, &contents, |_| true), &contents),
                false => Blocks::absent(true),
            };
            let (receive, root) = (Some(plan.roomy(random, &contents[rank])), Root::Rank(root));
            plan.calls.push(Collective::Scatter {
                send,
                receive,
                root,
            });
        }
        plan.check_data(machine);

        let wider = Lengths {
            even: true,
            longest: lengths.longest + 1 + any_size(random, 100),
        };
        let mut padded = contents.clone();
        (padded.iter_mut()).for_each(|block| block.resize(4 * wider.longest, Memory::MARK));
        let (mut gather, mut allgather) = (Plan::default(), Plan::default());
        for (rank, content) in contents.iter().enumerate() {
            let send = Some(gather.buffer(random, content, true));
            let receive = match rank == root {
                true => gather.blocks(wider.place(random, &padded, |_| false), &padded),
                false => Blocks::absent(true),
            };
            let root = Root::Rank(root);
            gather.calls.push(Collective::Gather {
                send,
                receive,
                root,
            });
            let send = Some(allgather.buffer(random, content, true));
            let receive = allgather.blocks(wider.place(random, &padded, |_| false), &padded);
            allgather
                .calls
                .push(Collective::Allgather { send, receive });
        }
        gather.check_data(machine);
        allgather.check_data(machine);
    });
}

/// Programs often give a scatterv the size of their buffer, and not of their block.
#[test]
fn uneven_blocks_go_by_the_senders_lengths() {
    let (machine, bytes) = (
        Machine::plain(20, Placement::RoundRobin(3)),
        Layout::bytes(),
    );
    let content = any_bytes(&mut Rng::with_seed(1), 40);
    let sent = Memory::holding(&bytes, &content);
    let blocks = (0..20).map(|rank| sent.buffer.slice(0..rank)).collect();
    let blocks = Blocks::Uneven(blocks);
    let room = |rank| if rank == 4 || rank == 19 { 2 } else { 40 };
    let memories: Vec<_> = (0..20)
        .map(|rank| Memory::blank(&bytes, room(rank)))
        .collect();
    let call = |memory: &Memory| Collective::Scatter {
        send: blocks.clone(),
        receive: Some(memory.buffer.clone()),
        root: Root::Rank(1),
    };
    let outcome = machine.run(&memories.iter().map(call).collect::<Vec<_>>());
    let mut truncated = outcome.truncated;
    truncated.sort_unstable();
    assert_eq!(truncated, [4, 19]);
    assert_eq!(outcome.unfilled.len(), 18);
    for (rank, memory) in memories.iter().enumerate() {
        memory.check(&content[..rank.min(room(rank))], machine);
    }
}

#[test]
fn empty_uneven_blocks_do_not_cross_the_network() {
    let (ranks, bytes) = (12, Layout::bytes());
    let machine = Machine::plain(ranks, Placement::RoundRobin(4));
    let only = |peer: usize, memory: &Memory| {
        let block = |rank| memory.buffer.slice(0..usize::from(rank == peer % ranks));
        Blocks::Uneven((0..ranks).map(block).collect())
    };
    let memories: Vec<_> = (0..ranks as u8)
        .map(|rank| [Memory::holding(&bytes, &[rank]), Memory::blank(&bytes, 1)])
        .collect();
    let call = |(rank, [source, target]): (usize, &[Memory; 2])| Collective::Alltoall {
        send: Some(only(rank + 1, source)),
        receive: only(rank + ranks - 1, target),
    };
    let outcome = machine.run(&memories.iter().enumerate().map(call).collect::<Vec<_>>());
    assert_eq!(outcome.network_messages, 1);
    for (rank, [_, target]) in memories.iter().enumerate() {
        target.check(&[((rank + ranks - 1) % ranks) as u8], machine);
    }
}
