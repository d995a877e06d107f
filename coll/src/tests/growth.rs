//! Rounds and bytes against theory, for 1 to 70 ranks and for 4,096. The data is checked too.
//!
//! Sizes are chosen for the thresholds of the unit tests, to reach one algorithm after another.

use std::ops::RangeInclusive;

use fastrand::Rng;
use oxmpi_datatype::{Layout, Operation, Primitive};

use super::movement::{Lengths, check_bcast, check_rooted};
use super::reduction::{Algebra, Problem};
use super::{Machine, Memory, Outcome, Placement, any_bytes};
use crate::area::LENGTH;
use crate::tuning::{
    RELAY_MAX, ROOTED_TREE_RANKS, SCATTER_CELL, UNEVEN_RELAY_MAX, WHOLE_VECTOR_MAX, WINDOW,
};
use crate::{Blocks, Collective, Shares};

const MANY: usize = 4096;
const UNBOUNDED: usize = usize::MAX / 2;

/// A machine, and the numbers that the theoretical bounds depend on.
#[derive(Clone, Copy)]
struct Shape {
    machine: Machine,
    ranks: usize,
    hosts: usize,
    /// Ranks on the fullest host.
    node_size: usize,
    in_order: bool,
}

/// The most that a collective may cost. [`Outcome`] describes the fields.
struct Theory {
    network_rounds: usize,
    /// Rounds within hosts, on top of the network's.
    intra_node_rounds: usize,
    network_messages: usize,
    network_bytes: RangeInclusive<usize>,
    /// Bytes within hosts, on top of the network's.
    intra_node_bytes: usize,
    host_bytes: usize,
}

impl Theory {
    /// The cost with an optional pass before it, which costs as `first` does, but sends `messages`
    /// messages for each of its.
    fn after(self, first: &Theory, messages: usize) -> Self {
        let most_bytes = self.network_bytes.end() + first.network_bytes.end();
        Self {
            network_rounds: self.network_rounds + first.network_rounds,
            intra_node_rounds: self.intra_node_rounds + first.intra_node_rounds,
            network_messages: self.network_messages + messages * first.network_messages,
            network_bytes: *self.network_bytes.start()..=most_bytes,
            intra_node_bytes: self.intra_node_bytes + first.intra_node_bytes,
            host_bytes: self.host_bytes + first.host_bytes,
        }
    }
}

fn log(number: usize) -> usize {
    number.next_power_of_two().ilog2() as usize
}

fn exactly(number: usize) -> RangeInclusive<usize> {
    number..=number
}

impl Shape {
    fn new(ranks: usize, placement: Placement) -> Self {
        let machine = Machine::plain(ranks, placement);
        let hosts = machine.hosts(0);
        Self {
            machine,
            ranks,
            hosts: hosts.count(),
            node_size: hosts.most_ranks(),
            in_order: hosts.in_rank_order(),
        }
    }

    fn random(self) -> Rng {
        Rng::with_seed(self.machine.seed)
    }

    /// Past every threshold for whole vectors, and with an equal slice for each host.
    fn long(self) -> usize {
        2048usize.next_multiple_of((8 * self.hosts).min(MANY))
    }

    /// A sum of words, which is quick, or of bytes if the hosts need those for equal slices.
    fn sum(self, len: usize) -> Problem {
        match len % (8 * self.hosts) {
            0 => self.sum_of(Primitive::U64, len / 8),
            _ => self.sum_of(Primitive::U8, len),
        }
    }

    fn sum_of(self, primitive: Primitive, count: usize) -> Problem {
        let algebra = Algebra::predefined(Operation::Sum, primitive);
        Problem::new(self.machine, &mut self.random(), algebra, count)
    }

    /// A reduction that does not commute, of 8-byte elements.
    fn ordered(self, len: usize) -> Problem {
        Problem::new(
            self.machine,
            &mut self.random(),
            Algebra::affine(false),
            len / 8,
        )
    }

    #[track_caller]
    fn check(self, outcome: &Outcome, theory: &Theory) {
        let holds = outcome.network_rounds <= theory.network_rounds
            && outcome.rounds <= theory.network_rounds + theory.intra_node_rounds
            && outcome.network_messages <= theory.network_messages
            && theory.network_bytes.contains(&outcome.network_bytes)
            && outcome.bytes - outcome.network_bytes <= theory.intra_node_bytes
            && outcome.host_bytes <= theory.host_bytes;
        assert!(holds, "{outcome:?} on {:?}", self.machine);
    }
}

fn few() -> impl Iterator<Item = Shape> {
    (1..=70).flat_map(|ranks| {
        let mixed = [
            Placement::Blocks(4),
            Placement::RoundRobin(5),
            Placement::Growing,
        ];
        [Placement::OneHost, Placement::Blocks(1), mixed[ranks % 3]]
            .map(|placement| Shape::new(ranks, placement))
    })
}

fn many() -> impl Iterator<Item = Shape> {
    let placements = [
        Placement::OneHost,
        Placement::Blocks(1),
        Placement::Blocks(128),
        Placement::RoundRobin(100),
    ];
    // One host adds little to the next, and an unoptimised build is slow.
    let skipped = usize::from(cfg!(debug_assertions));
    (placements.into_iter().skip(skipped)).map(|placement| Shape::new(MANY, placement))
}

/// Makes two tests of each function: for few ranks, and a heavy one for many.
macro_rules! growth_tests {
    ($($name:ident),*) => {
        mod of_few {
            $(#[test] fn $name() { super::few().for_each(super::$name) })*
        }
        mod of_many {
            $(#[test] #[ignore = "heavy"] fn $name() { super::many().for_each(super::$name) })*
        }
    };
}

growth_tests!(
    barrier,
    bcast,
    gather_and_scatter,
    allgather,
    alltoall,
    reduce,
    allreduce,
    reduce_scatter,
    scan
);

fn barrier(shape: Shape) {
    let Shape {
        ranks,
        hosts,
        node_size,
        ..
    } = shape;
    for area in [false, true] {
        let outcome = Machine {
            area,
            ..shape.machine
        }
        .run(&vec![Collective::Barrier; ranks]);
        let theory = Theory {
            network_rounds: log(hosts),
            intra_node_rounds: log(node_size) + 1,
            network_messages: log(hosts),
            network_bytes: exactly(0),
            intra_node_bytes: 0,
            host_bytes: 0,
        };
        shape.check(&outcome, &theory);
        assert!(outcome.network_rounds >= hosts.ilog2() as usize);
    }
}

/// A tree of radix 4 that carries `len` bytes once along each edge.
fn tree(shape: Shape, len: usize) -> Theory {
    let Shape {
        ranks,
        hosts,
        node_size,
        ..
    } = shape;
    let depth = log(hosts).div_ceil(2);
    Theory {
        network_rounds: depth,
        intra_node_rounds: log(node_size).div_ceil(2),
        network_messages: 3 * depth,
        network_bytes: exactly((hosts - 1) * len),
        intra_node_bytes: (ranks - hosts) * len,
        host_bytes: 3 * depth * len,
    }
}

/// Two passes over slices, in which no host moves more than `len` bytes each.
fn slices(shape: Shape, len: usize) -> Theory {
    let Shape {
        ranks,
        hosts,
        node_size,
        ..
    } = shape;
    // Within a host, shorter pieces go one after another.
    let pieces = len.div_ceil(1024 * if node_size < 8 { 1 } else { node_size });
    Theory {
        network_rounds: 2 * log(hosts),
        intra_node_rounds: 4 * log(node_size) * pieces,
        network_messages: 4 * log(hosts),
        network_bytes: (hosts - 1) * len..=(hosts - 1 + log(hosts)) * len,
        intra_node_bytes: 3 * (ranks - hosts) * len,
        host_bytes: 2 * len,
    }
}

fn bcast(shape: Shape) {
    let run = |len| check_bcast(shape.machine, &mut shape.random(), len);
    shape.check(&run(8), &tree(shape, 8));
    let long = shape.long();
    // The length goes down a tree first, in two messages.
    let announced = slices(shape, long).after(&tree(shape, LENGTH), 2);
    shape.check(&run(long), &announced);
}

fn gather_and_scatter(shape: Shape) {
    let Shape {
        ranks,
        hosts,
        node_size,
        ..
    } = shape;
    for gathering in [false, true] {
        let run = |even, len: usize| {
            let lengths = Lengths {
                even,
                longest: len / 4,
            };
            check_rooted(shape.machine, &mut shape.random(), &lengths, gathering)
        };
        // A block goes up each level of a tree once, unless parcels are long enough to go straight.
        let relayed = |len: usize| {
            let depth = log(hosts).div_ceil(2);
            let straight = len * ranks > RELAY_MAX * hosts;
            Theory {
                network_messages: if straight { hosts - 1 } else { 3 * depth },
                network_bytes: 0..=ranks * len * if straight { 1 } else { depth },
                intra_node_bytes: ranks * len * log(node_size).div_ceil(2),
                host_bytes: ranks * len,
                ..tree(shape, len)
            }
        };
        shape.check(
            &run(true, 4),
            &relayed(if gathering { 4 } else { SCATTER_CELL }),
        );
        if ranks >= ROOTED_TREE_RANKS {
            shape.check(&run(false, 4), &relayed(LENGTH + UNEVEN_RELAY_MAX));
        }
        let long = 2 * RELAY_MAX;
        let straight = Theory {
            network_rounds: 1,
            intra_node_rounds: 0,
            network_messages: ranks - 1,
            network_bytes: (ranks - node_size) * long..=(ranks - 1) * long,
            intra_node_bytes: (node_size - 1) * long,
            host_bytes: ranks * long,
        };
        let theory = match gathering {
            true => straight,
            false => straight.after(&relayed(SCATTER_CELL), 1),
        };
        shape.check(&run(true, long), &theory);
    }
}

/// Runs a collective whose blocks are all windows on one pattern, so that many ranks fit in memory.
/// The block from rank `f` to rank `t` is number `2 f + t`, or `2 f` in an allgather.
fn check_all_to_all(shape: Shape, block: usize, gathering: bool) -> Outcome {
    let (ranks, bytes) = (shape.ranks, Layout::bytes());
    let pattern = any_bytes(&mut shape.random(), 3 * ranks * block);
    let [even, odd]: [Vec<u8>; 2] = [0, 1].map(|first| {
        pattern
            .chunks(block)
            .skip(first)
            .step_by(2)
            .flatten()
            .copied()
            .collect()
    });
    let source = Memory::holding(&bytes, &pattern);
    let targets: Vec<_> = (0..ranks)
        .map(|_| Memory::blank(&bytes, ranks * block))
        .collect();
    let call = |(rank, target): (usize, &Memory)| {
        let all = source
            .buffer
            .slice(2 * rank * block..(2 * rank + ranks) * block);
        match gathering {
            true => Collective::allgather(all.slice(0..block), target.buffer.clone()),
            false => Collective::Alltoall {
                send: Some(Blocks::Even { all, block }),
                receive: Blocks::Even {
                    all: target.buffer.clone(),
                    block,
                },
            },
        }
    };
    let outcome = (shape.machine).run(&targets.iter().enumerate().map(call).collect::<Vec<_>>());
    for (rank, target) in targets.iter().enumerate() {
        let to = if gathering { 0 } else { rank };
        let expected = &[&even, &odd][to % 2][to / 2 * block..];
        target.check(&expected[..ranks * block], shape.machine);
    }
    outcome
}

fn allgather(shape: Shape) {
    let Shape {
        ranks,
        hosts,
        node_size,
        ..
    } = shape;
    let total = ranks;
    let theory = Theory {
        network_rounds: log(hosts),
        intra_node_rounds: 3 * log(node_size),
        network_messages: 2 * log(hosts),
        network_bytes: exactly((hosts - 1) * total),
        intra_node_bytes: (ranks - hosts) * 2 * total,
        // A full host among emptier ones passes on more than it takes in.
        host_bytes: if node_size * hosts == ranks {
            total
        } else {
            2 * total
        },
    };
    shape.check(&check_all_to_all(shape, 1, true), &theory);
}

fn alltoall(shape: Shape) {
    let Shape {
        ranks,
        hosts,
        node_size,
        ..
    } = shape;
    // Bruck's algorithm, or at least no more than a message for each two hosts.
    let mut short = Theory {
        network_rounds: log(hosts).max(hosts.div_ceil(WINDOW.network)),
        intra_node_rounds: 2 * log(node_size),
        network_messages: hosts - 1,
        network_bytes: 0..=(node_size * hosts).pow(2) * log(hosts).div_ceil(2).max(1),
        intra_node_bytes: ranks
            * ranks
            * if hosts == 1 {
                log(ranks).div_ceil(2)
            } else {
                2 * log(node_size).div_ceil(2)
            },
        host_bytes: node_size * node_size * hosts * log(hosts).div_ceil(2).max(1),
    };
    if node_size <= 5 && hosts >= 8 {
        (short.network_rounds, short.network_messages) = (log(hosts), log(hosts));
    }
    shape.check(&check_all_to_all(shape, 1, false), &short);

    // For many ranks, see `every_peer`.
    if ranks < MANY {
        let block = 260;
        let direct = Theory {
            network_rounds: ranks.div_ceil(WINDOW.network),
            intra_node_rounds: ranks.div_ceil(WINDOW.memory),
            network_messages: ranks - 1,
            network_bytes: ranks * (ranks - node_size) * block..=ranks * (ranks - 1) * block,
            intra_node_bytes: ranks * (node_size - 1) * block,
            host_bytes: node_size * ranks * block,
        };
        shape.check(&check_all_to_all(shape, block, false), &direct);
    }
}

/// The bounds when the order of the ranks forces the algorithm onto one level.
fn flat(shape: Shape, theory: impl Fn(Shape) -> Theory) -> Theory {
    if shape.in_order {
        return theory(shape);
    }
    let apart = theory(Shape {
        hosts: shape.ranks,
        node_size: 1,
        ..shape
    });
    Theory {
        network_bytes: 0..=*apart.network_bytes.end(),
        intra_node_bytes: *apart.network_bytes.end(),
        host_bytes: apart.host_bytes.saturating_mul(shape.node_size),
        ..apart
    }
}

fn reduce(shape: Shape) {
    let (root, long) = (shape.ranks / 2, shape.long());
    shape.check(&shape.sum(8).reduce(root), &tree(shape, 8));
    shape.check(&shape.sum(long).reduce(root), &slices(shape, long));
    shape.check(
        &shape.ordered(8).reduce(0),
        &flat(shape, |shape| tree(shape, 8)),
    );
}

/// Recursive doubling, with a round before and after unless the players are a power of two.
fn doubling(shape: Shape, len: usize) -> Theory {
    let Shape {
        ranks,
        hosts,
        node_size,
        ..
    } = shape;
    let (levels, extra) = (hosts.ilog2() as usize, hosts - (1 << hosts.ilog2()));
    Theory {
        network_rounds: levels + if extra > 0 { 2 } else { 0 },
        intra_node_rounds: log(node_size) + 1,
        network_messages: log(hosts),
        network_bytes: exactly(((levels << levels) + 2 * extra) * len),
        intra_node_bytes: len
            * if hosts == 1 {
                ranks * log(ranks)
            } else {
                2 * (ranks - hosts)
            },
        host_bytes: log(hosts) * len,
    }
}

fn allreduce(shape: Shape) {
    let long = shape.long();
    shape.check(&shape.sum(8).allreduce(), &doubling(shape, 8));
    shape.check(
        &shape.ordered(8).allreduce(),
        &flat(shape, |shape| doubling(shape, 8)),
    );
    let least = |shape: Shape, len| Theory {
        network_bytes: exactly(2 * (shape.hosts - 1) * len),
        ..slices(shape, len)
    };
    shape.check(&shape.sum(long).allreduce(), &least(shape, long));

    if shape.ranks == MANY && !shape.in_order {
        // What follows would be the same as with a host for each rank.
        return;
    }
    // Halving moves as little in all. A host that plays for two moves a vector more.
    let halving = |shape: Shape| Theory {
        network_rounds: 2 * log(shape.hosts),
        intra_node_rounds: UNBOUNDED,
        host_bytes: 3 * 2048,
        ..least(shape, 2048)
    };
    shape.check(&shape.ordered(2048).allreduce(), &flat(shape, halving));
}

fn reduce_scatter(shape: Shape) {
    let Shape {
        ranks,
        hosts,
        node_size,
        ..
    } = shape;
    let theory = Theory {
        network_rounds: log(hosts),
        intra_node_rounds: 3 * log(node_size),
        network_messages: 2 * log(hosts),
        network_bytes: exactly((hosts - 1) * ranks),
        intra_node_bytes: (ranks - hosts) * 2 * ranks,
        host_bytes: if node_size * hosts == ranks {
            ranks
        } else {
            2 * ranks
        },
    };
    shape.check(
        &shape
            .sum_of(Primitive::U8, ranks)
            .reduce_scatter(&[Shares::Even(1)]),
        &theory,
    );

    // In order: up a tree, and the shares down another. Many ranks have one element between them.
    let count = ranks.min(64);
    let shares = Shares::uneven((0..ranks).map(|rank| usize::from(rank < count)));
    let trees = |shape: Shape| {
        let up = tree(shape, 8 * count);
        Theory {
            network_rounds: 2 * up.network_rounds,
            intra_node_rounds: up.intra_node_rounds + 1,
            network_bytes: *up.network_bytes.start()..=2 * up.network_bytes.end(),
            intra_node_bytes: 2 * up.intra_node_bytes,
            ..up
        }
    };
    let mut theory = flat(shape, trees);
    // Longer vectors go up a binomial tree.
    theory.network_rounds += theory.network_rounds / 2;
    theory.host_bytes *= 2;
    // Within a host they are halved and put together again, before the shares are handed out.
    if 8 * count > WHOLE_VECTOR_MAX.memory {
        theory.intra_node_rounds = theory.intra_node_rounds.max(2 * log(node_size) + 1);
    }
    shape.check(&shape.ordered(8 * count).reduce_scatter(&[shares]), &theory);

    // Long shares go straight to their owners, a host at a time.
    if ranks <= 24 {
        let share = 8 * 140;
        let pairwise = Theory {
            network_rounds: UNBOUNDED,
            intra_node_rounds: UNBOUNDED,
            network_messages: UNBOUNDED,
            network_bytes: exactly((hosts - 1) * ranks * share),
            intra_node_bytes: 2 * (ranks - hosts) * ranks * share,
            host_bytes: 2 * ranks * share,
        };
        shape.check(
            &shape
                .sum_of(Primitive::U64, ranks * share / 8)
                .reduce_scatter(&[Shares::Even(share / 8)]),
            &pairwise,
        );
    }
}

fn scan(shape: Shape) {
    for exclusive in [false, true] {
        let doubling = |Shape {
                            ranks,
                            hosts,
                            node_size,
                            ..
                        }| Theory {
            network_rounds: log(hosts) + 1,
            intra_node_rounds: 2 * log(node_size) + 2,
            network_messages: log(hosts) + 1,
            network_bytes: (hosts - 1) * 8..=hosts * (log(hosts) + 1) * 8,
            intra_node_bytes: ranks * (log(node_size) + 3) * 8,
            host_bytes: (log(hosts) + 1) * 8,
        };
        shape.check(&shape.ordered(8).scan(exclusive), &flat(shape, doubling));
    }
    // A chain moves each byte into each host once.
    if shape.ranks <= 12 && shape.node_size == 1 {
        let len = 2048 * shape.ranks;
        let outcome = shape.sum(len).scan(false);
        assert_eq!(outcome.network_bytes, (shape.ranks - 1) * len);
        assert_eq!(outcome.network_rounds, shape.ranks - 1);
    }
}

/// The algorithms that take a step for every peer. Their thresholds would need gigabytes here, so
/// they are called by name. Only an optimised build gets through the messages of 4,096 ranks.
#[test]
#[ignore = "heavy"]
fn every_peer() {
    let ranks = if cfg!(debug_assertions) { 200 } else { MANY };
    let mut shape = Shape::new(ranks, Placement::Blocks(1));
    shape.machine.stepwise = true;
    let pairs = ranks * (ranks - 1);
    let steps = |network_rounds| Theory {
        network_rounds,
        intra_node_rounds: 0,
        network_messages: ranks - 1,
        network_bytes: exactly(pairs),
        intra_node_bytes: 0,
        host_bytes: ranks - 1,
    };
    let windows = steps(ranks.div_ceil(WINDOW.memory));
    shape.check(&check_all_to_all(shape, 1, false), &windows);
    let shares = shape.sum_of(Primitive::U8, ranks);
    shape.check(
        &shares.reduce_scatter(&[Shares::Even(1)]),
        &steps(ranks - 1),
    );
    let chain = Theory {
        network_messages: 1,
        network_bytes: exactly(ranks - 1),
        host_bytes: 1,
        ..steps(ranks - 1)
    };
    shape.check(&shape.sum_of(Primitive::U8, 1).scan(false), &chain);
}
