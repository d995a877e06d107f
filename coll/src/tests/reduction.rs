#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use oxmpi_datatype::{Kernel, Layout, Operation, Primitive};

use super::{
    Machine, Memory, Outcome, Placement, any_bytes, any_size, everywhere, root_for, within_groups,
};
use crate::tuning::SCRATCH_KEPT_MAX;
use crate::{Collective, Operator, Reduction, Root, Shares};

pub struct Algebra {
    layout: Layout,
    operator: Operator,
}

impl Algebra {
    pub fn predefined(operation: Operation, primitive: Primitive) -> Self {
        let operator = Operator::Kernel(Kernel::find(operation, primitive).unwrap());
        Self {
            layout: Layout::primitive(primitive),
            operator,
        }
    }

    /// Composition of maps `x -> a x + b`, or their sum, with `a` below the element's base.
    pub fn affine(commutative: bool) -> Self {
        Self::spaced_affine(commutative, 16)
    }

    /// The same, with elements `extent` bytes apart.
    fn spaced_affine(commutative: bool, extent: usize) -> Self {
        let fields = Layout::hindexed([(4, -8), (4, 0)], &Layout::bytes()).unwrap();
        let function = Arc::new(move |input: *const u8, inout: *mut u8, count: usize| {
            for index in 0..count {
                let [left, right] = [input.cast_mut(), inout]
                    .map(|base| base.cast::<u32>().wrapping_byte_add(extent * index));
                assert!(left.is_aligned() && right.is_aligned());
                // SAFETY: both hold `count` elements of the layout below.
                unsafe {
                    let (a, b, c, d) = (*left.sub(2), *left, *right.sub(2), *right);
                    (*right.sub(2), *right) = match commutative {
                        true => (a.wrapping_add(c), b.wrapping_add(d)),
                        // Odd factors never lose what came before.
                        false => (
                            (a | 1).wrapping_mul(c | 1),
                            (a | 1).wrapping_mul(d).wrapping_add(b),
                        ),
                    };
                }
            }
        });
        Self {
            layout: Layout::resized(-8, extent as isize, &fields).unwrap(),
            operator: Operator::User {
                function,
                commutative,
            },
        }
    }

    fn any(random: &mut Rng) -> Self {
        match random.u8(..6) {
            0 => Self::affine(true),
            1 => Self::affine(false),
            2 => Self::predefined(Operation::MaxLoc, Primitive::LongInt),
            _ => Self::predefined(Operation::Sum, Primitive::U64),
        }
    }

    /// `left op right`, on packed elements.
    fn combine(&self, left: &[u8], right: &[u8]) -> Vec<u8> {
        let [left, right] = [left, right].map(|packed| Memory::holding(&self.layout, packed));
        let count = left.buffer.len() / self.layout.size();
        match &self.operator {
            // SAFETY: both hold `count` elements.
            Operator::Kernel(kernel) => unsafe {
                kernel.apply(left.base, right.base, right.base, count)
            },
            Operator::User { function, .. } => function(left.base, right.base, count),
        }
        right.packed()
    }
}

/// Random inputs for all ranks.
pub struct Problem {
    machine: Machine,
    algebra: Algebra,
    count: usize,
    in_place: bool,
    /// Each rank's input, and its reduction with those of lower ranks in its group.
    inputs: Vec<Vec<u8>>,
    prefixes: Vec<Vec<u8>>,
}

impl Problem {
    pub fn new(machine: Machine, random: &mut Rng, algebra: Algebra, count: usize) -> Self {
        let len = count * algebra.layout.size();
        let inputs: Vec<_> = (0..machine.ranks())
            .map(|_| any_bytes(random, len))
            .collect();
        let mut prefixes = inputs.clone();
        for rank in (0..machine.ranks()).filter(|&rank| rank > machine.group(rank).start) {
            prefixes[rank] = algebra.combine(&prefixes[rank - 1], &inputs[rank]);
        }
        let in_place = !machine.between() && random.bool();
        Self {
            machine,
            algebra,
            count,
            in_place,
            inputs,
            prefixes,
        }
    }

    fn any(machine: Machine, random: &mut Rng) -> Self {
        let count = any_size(random, (8000 / machine.ranks()).max(60));
        let algebra = Algebra::any(random);
        Self::new(machine, random, algebra, count)
    }

    /// Some elements of the reduction over the ranks that send to `rank`.
    fn total(&self, rank: usize, elements: Range<usize>) -> &[u8] {
        let size = self.algebra.layout.size();
        &self.prefixes[self.machine.peers(rank).end - 1][elements.start * size..elements.end * size]
    }

    /// Runs `call` on each rank. One that expects nothing has no output buffer.
    #[track_caller]
    fn check<'a>(
        &self,
        call: impl Fn(usize, Reduction) -> Collective,
        expected: impl Fn(usize) -> Option<&'a [u8]>,
    ) -> Outcome {
        let Algebra { layout, operator } = &self.algebra;
        let (mut calls, mut outcomes) = (Vec::new(), Vec::new());
        for (rank, content) in self.inputs.iter().enumerate() {
            let input = Memory::holding(layout, content);
            let (from, mut to, mut left) = (input.base, std::ptr::null_mut(), &content[..]);
            match expected(rank) {
                Some(expected) if self.in_place => (to, left) = (from, expected),
                Some(expected) => {
                    let output = Memory::blank(layout, expected.len());
                    to = output.base;
                    outcomes.push((output, expected));
                }
                None => {}
            }
            outcomes.push((input, left));
            // SAFETY: `outcomes` keeps both buffers.
            calls.push(call(rank, unsafe {
                Reduction::new(from, to, self.count, layout.clone(), operator.clone())
            }));
        }
        let outcome = self.machine.run(&calls);
        assert_eq!(outcome.truncated, []);
        assert_eq!(outcome.unfilled, []);
        for (memory, expected) in outcomes {
            memory.check(expected, self.machine);
        }
        outcome
    }

    pub fn reduce(&self, root: usize) -> Outcome {
        let named = |rank| -> Root { root_for(self.machine, rank, root) };
        self.check(
            |rank, reduction| Collective::Reduce {
                reduction,
                root: named(rank),
            },
            |rank| (rank == root).then(|| self.total(rank, 0..self.count)),
        )
    }

    pub fn allreduce(&self) -> Outcome {
        self.check(
            |_, reduction| Collective::allreduce(reduction),
            |rank| Some(self.total(rank, 0..self.count)),
        )
    }

    /// Takes the shares of each group.
    pub fn reduce_scatter(&self, shares: &[Shares]) -> Outcome {
        let shares_of = |rank| &shares[usize::from(rank >= self.machine.groups[0])];
        let share = |rank| {
            shares_of(rank)
                .split()
                .part(rank - self.machine.group(rank).start)
        };
        self.check(
            |rank, reduction| Collective::ReduceScatter {
                reduction,
                shares: shares_of(rank).clone(),
            },
            |rank| Some(self.total(rank, share(rank))),
        )
    }

    pub fn scan(&self, exclusive: bool) -> Outcome {
        self.check(
            |_, reduction| Collective::Scan {
                reduction,
                exclusive,
            },
            |rank| Some(&self.prefixes[rank.checked_sub(usize::from(exclusive))?]),
        )
    }
}

#[test]
fn reduce() {
    everywhere(|machine, random| {
        Problem::any(machine, random).reduce(random.usize(..machine.ranks()));
    });
}

/// The operands that a rank collects then span too much to share an allocation.
#[test]
fn reduce_elements_that_are_far_apart() {
    let mut random = Rng::with_seed(1);
    for oversubscribed in [false, true] {
        let machine = Machine {
            oversubscribed,
            ..Machine::plain(7, Placement::OneHost)
        };
        let algebra = Algebra::spaced_affine(false, SCRATCH_KEPT_MAX / 2);
        Problem::new(machine, &mut random, algebra, 3).reduce(2);
    }
}

#[test]
fn allreduce() {
    everywhere(|machine, random| {
        Problem::any(machine, random).allreduce();
    });
}

#[test]
fn reduce_scatter() {
    everywhere(|machine, random| {
        let even = random.bool();
        let unit = machine.groups[0] * machine.groups[1].max(1);
        let count = unit * any_size(random, (12_000 / unit / machine.ranks()).max(1));
        let shares = machine.groups.map(|ranks| {
            let mut starts: Vec<_> = (1..ranks)
                .map(|_| random.usize(..=count))
                .chain([0, count])
                .collect();
            starts.sort_unstable();
            if even {
                Shares::Even(count / ranks.max(1))
            } else {
                Shares::Uneven(starts)
            }
        });
        let algebra = Algebra::any(random);
        Problem::new(machine, random, algebra, count).reduce_scatter(&shares);
    });
}

#[test]
fn scan() {
    within_groups(|machine, random| {
        Problem::any(machine, random).scan(random.bool());
    });
}

/// Only blocking calls have a shared area, and only while one is free. Oversubscription comes and goes too.
/// A reproducible reduction does not depend on the hosts either.
#[test]
fn rounding_depends_only_on_the_arguments_and_the_hosts() {
    within_groups(|machine, random| {
        let Algebra { layout, operator } = Algebra::predefined(Operation::Sum, Primitive::F64);
        let (ranks, call) = (machine.ranks(), random.u8(..5));
        let (share, root) = (
            any_size(random, 3000 / ranks / ranks.min(8)),
            random.usize(..ranks),
        );
        let count = if call == 0 {
            share * ranks
        } else {
            share * ranks.min(8)
        };
        let mut number = || random.f64().powi(9).to_ne_bytes();
        let mut vector = || Vec::from_iter((0..count).flat_map(|_| number()));
        let inputs: Vec<_> = (0..ranks).map(|_| vector()).collect();
        let describe = |memory: &Memory| {
            let (base, operator) = (memory.base, operator.clone());
            // SAFETY: each memory holds `count` elements.
            let reduction = unsafe { Reduction::new(base, base, count, layout.clone(), operator) };
            let (shares, root, exclusive) = (Shares::Even(share), Root::Rank(root), call == 4);
            match call {
                0 => Collective::ReduceScatter { reduction, shares },
                1 => Collective::Allreduce { reduction },
                2 => Collective::Reduce { reduction, root },
                _ => Collective::Scan {
                    reduction,
                    exclusive,
                },
            }
        };
        let results = |machine: Machine| {
            let holding = |input: &Vec<u8>| Memory::holding(&layout, input);
            let memories: Vec<_> = inputs.iter().map(holding).collect();
            machine.run(&memories.iter().map(describe).collect::<Vec<_>>());
            let len = 8 * if call == 0 { share } else { count };
            Vec::from_iter(
                memories
                    .iter()
                    .map(|memory| memory.packed()[..len].to_vec()),
            )
        };
        let other = Machine {
            order: 1,
            area: !machine.area,
            oversubscribed: random.bool(),
            grouped: random.bool(),
            placement: match machine.reproducible {
                true => Placement::OneHost,
                false => machine.placement,
            },
            ..machine
        };
        let first = results(machine);
        assert!(first == results(other), "call {call} on {machine:?}");
        assert!(call != 1 || first.iter().all(|result| *result == first[0]));
    });
}

#[test]
fn a_longer_vector_in_the_area_is_reported() {
    let Algebra { layout, operator } = Algebra::predefined(Operation::Sum, Primitive::U64);
    let memories = [16, 8, 16].map(|len| Memory::blank(&layout, len));
    let calls = memories.each_ref().map(|memory| {
        let (base, count) = (memory.base, memory.buffer.len() / 8);
        // SAFETY: the memory holds `count` elements.
        let reduction =
            unsafe { Reduction::new(base, base, count, layout.clone(), operator.clone()) };
        Collective::allreduce(reduction)
    });
    let machine = Machine {
        area: true,
        ..Machine::plain(3, Placement::OneHost)
    };
    assert_eq!(machine.run(&calls).truncated, [1, 1]);
    memories[1].check(&[], machine);
}
