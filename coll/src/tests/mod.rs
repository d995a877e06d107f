//! Every collective against a serial model, on random sizes and types.
#![allow(unsafe_code)]

mod growth;
mod machine;
mod movement;
mod reduction;
mod simulation;

use fastrand::Rng;
use oxmpi_datatype::{Buffer, Layout};

use crate::Root;
use machine::{Machine, Placement};
use simulation::Outcome;

/// Calls `test` for many single groups and placements, with and without a shared area and oversubscription.
fn within_groups(test: impl Fn(Machine, &mut Rng)) {
    for ranks in (1..=70).chain([200]) {
        on_machines([ranks, 0], (48 / ranks).max(1), &test);
    }
}

/// The same, and for pairs of groups too.
fn everywhere(test: impl Fn(Machine, &mut Rng)) {
    within_groups(&test);
    for groups in [[1, 1], [1, 4], [3, 2], [4, 4], [5, 19], [20, 1], [18, 17]] {
        on_machines(groups, 4, &test);
    }
}

fn on_machines(groups: [usize; 2], trials: usize, test: &impl Fn(Machine, &mut Rng)) {
    let ranks = groups[0] + groups[1];
    let random = &mut Rng::with_seed(ranks as u64);
    for _ in 0..trials {
        let mut several = || 2 + any_size(random, ranks / 2);
        let spread = [
            Placement::Blocks(1),
            Placement::Blocks(several()),
            Placement::RoundRobin(several()),
            Placement::Growing,
            Placement::Scattered(several()),
        ];
        let spread = spread.map(|placement| (placement, random.bool(), random.bool()));
        // The plain machine has the most algorithms.
        let one_host = [0, 0, 1, 2, 3].map(|kind| (Placement::OneHost, kind > 1, kind % 2 == 1));
        for (placement, area, oversubscribed) in one_host.into_iter().chain(spread) {
            // Large groups are slow to simulate, and differ little from their neighbours.
            if ranks > 24 && groups[1] == 0 && random.u8(..3) > 0 {
                continue;
            }
            let seed = random.u64(..1 << 32);
            let machine = Machine {
                groups,
                placement,
                area,
                oversubscribed,
                grouped: random.bool(),
                reproducible: random.u8(..8) == 0,
                seed,
                ..Machine::plain(ranks, placement)
            };
            test(machine, &mut Rng::with_seed(seed));
        }
    }
}

/// A number up to `most`, as likely to be small as large.
fn any_size(random: &mut Rng, most: usize) -> usize {
    let shift = random.u32(..=most.max(1).ilog2());
    random.usize(..=most >> shift)
}

fn any_bytes(random: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes
}

/// How `rank` names the root.
fn root_for(machine: Machine, rank: usize, root: usize) -> Root {
    match machine.peers(rank) {
        peers if peers.contains(&root) => Root::Rank(root - peers.start),
        _ if rank == root => Root::Here,
        _ => Root::Beside,
    }
}

/// Elements in memory, with marked gaps and margins.
struct Memory {
    bytes: Vec<u8>,
    base: *mut u8,
    buffer: Buffer,
}

impl Memory {
    const MARGIN: usize = 32;
    const MARK: u8 = 0xee;

    fn blank(layout: &Layout, len: usize) -> Self {
        let count = len / layout.size();
        let mut bytes = vec![Self::MARK; 2 * Self::MARGIN + count * layout.extent() as usize];
        let base = bytes.as_mut_ptr().wrapping_add(Self::MARGIN);
        // SAFETY: `bytes` holds `count` elements, and lives as long as the buffer is used.
        let buffer = unsafe { Buffer::new(base, count, layout) };
        Self {
            buffer,
            bytes,
            base,
        }
    }

    fn holding(layout: &Layout, packed: &[u8]) -> Self {
        let memory = Self::blank(layout, packed.len());
        memory.buffer.write(0, packed);
        memory
    }

    fn packed(&self) -> Vec<u8> {
        let mut packed = vec![0; self.buffer.len()];
        self.buffer.read(0, &mut packed);
        packed
    }

    /// Checks that the data starts with `expected`, and that no gap was written.
    #[track_caller]
    fn check(&self, expected: &[u8], machine: Machine) {
        assert!(
            self.packed().starts_with(expected),
            "wrong data: {machine:?}"
        );
        self.buffer.write(0, &vec![Self::MARK; self.buffer.len()]);
        assert!(
            self.bytes == vec![Self::MARK; self.bytes.len()],
            "wrote a gap: {machine:?}"
        );
    }
}
