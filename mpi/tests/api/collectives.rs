//! Every collective, against what its definition gives.

use std::ops::Range;

use oxmpi::op::{BitAnd, BitOr, BitXor, Commutative, Max, MaxLoc, Min, MinLoc, Product, Sum};
use oxmpi::{Element, ErrorClass, Selection, World, launch, launch_multiple, try_launch};

use crate::{LONG, assert_fails};

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// What rank `from` has for rank `to`.
fn item(from: usize, to: usize) -> usize {
    100 * from + to
}

fn each<T>(ranks: usize, block: impl Fn(usize) -> Vec<T>) -> Vec<T> {
    (0..ranks).flat_map(block).collect()
}

/// Checks the blocking, nonblocking and persistent forms of a call, each on fresh buffers.
macro_rules! check {
    ($comm:ident.[$blocking:ident $start:ident $prepare:ident]($data:expr => $into:expr $(, $more:expr)*) == $wanted:expr) => {{
        let (data, mut into, wanted) = ($data, $into, $wanted);
        let (started, prepared) = (into.clone(), into.clone());
        $comm.$blocking(&data, &mut into $(, $more)*)?;
        let (_, started) = $comm.$start(data.clone(), started $(, $more)*)?.wait()?;
        let (_, prepared) = $comm.$prepare(data, prepared $(, $more)*)?.start()?.wait()?.into_inner();
        assert_eq!([&into, &started, &prepared], [&wanted; 3], stringify!($blocking));
    }};
    ($comm:ident.[$blocking:ident $start:ident $prepare:ident]($data:expr $(, $more:expr)*) == $wanted:expr) => {{
        let (mut data, wanted) = ($data, $wanted);
        let (started, prepared) = (data.clone(), data.clone());
        $comm.$blocking(&mut data $(, $more)*)?;
        let started = $comm.$start(started $(, $more)*)?.wait()?;
        let prepared = $comm.$prepare(prepared $(, $more)*)?.start()?.wait()?.into_inner();
        for result in [data, started, prepared] {
            assert_eq!(result[..wanted.len()], wanted, stringify!($blocking));
        }
    }};
}
pub(crate) use check;

fn move_data(world: &World) -> Outcome {
    let (me, n) = (world.rank(), world.size());
    let root = n - 1;
    let at_root =
        |root_has: Vec<usize>, others_have| if me == root { root_has } else { others_have };
    let (pairs, counts) = (each(n, |rank| vec![rank; 2]), Vec::from_iter(0..n));
    let ragged = each(n, |rank| vec![rank; rank]);
    let only_mine =
        |all: &[usize]| Vec::from_iter(all.iter().map(|&it| if it == me { it } else { 99 }));
    let none = Vec::<usize>::new;

    check!(world.[broadcast ibroadcast broadcast_init](vec![me; 3], root) == vec![root; 3]);
    check!(world.[gather igather gather_init](vec![me; 2] => at_root(vec![9; 2 * n], none()), root) == at_root(pairs.clone(), none()));
    check!(world.[gatherv igatherv gatherv_init](vec![me; me] => at_root(vec![9; ragged.len()], none()), &counts, root) == at_root(ragged.clone(), none()));
    check!(world.[scatter iscatter scatter_init](at_root(pairs.clone(), none()) => vec![9; 2], root) == vec![me; 2]);
    check!(world.[scatterv iscatterv scatterv_init](at_root(ragged.clone(), none()) => vec![9; me], &counts, root) == vec![me; me]);
    check!(world.[allgather iallgather allgather_init](vec![me; 2] => vec![9; 2 * n]) == pairs.clone());
    let backwards: Vec<Range<usize>> = (0..n).rev().map(|at| 2 * at..2 * at + 1).collect();
    check!(world.[allgatherv iallgatherv allgatherv_init](vec![me] => vec![9; 2 * n], &backwards) == each(n, |at| vec![n - 1 - at, 9]));

    check!(world.[gather_in_place igather_in_place gather_in_place_init](at_root(only_mine(&pairs), vec![me; 2]), root) == at_root(pairs.clone(), vec![me; 2]));
    check!(world.[gatherv_in_place igatherv_in_place gatherv_in_place_init](at_root(only_mine(&ragged), vec![me; me]), &counts, root) == at_root(ragged.clone(), vec![me; me]));
    check!(world.[scatter_in_place iscatter_in_place scatter_in_place_init](at_root(pairs.clone(), vec![9; 2]), root) == at_root(pairs.clone(), vec![me; 2]));
    check!(world.[scatterv_in_place iscatterv_in_place scatterv_in_place_init](at_root(ragged.clone(), vec![9; me]), &counts, root) == at_root(ragged.clone(), vec![me; me]));
    check!(world.[allgather_in_place iallgather_in_place allgather_in_place_init](only_mine(&pairs)) == pairs);
    check!(world.[allgatherv_in_place iallgatherv_in_place allgatherv_in_place_init](only_mine(&ragged), &counts) == ragged);

    let (out, back) = (
        each(n, |to| vec![item(me, to)]),
        each(n, |from| vec![item(from, me)]),
    );
    check!(world.[alltoall ialltoall alltoall_init](out.clone() => vec![9; n]) == back.clone());
    check!(world.[alltoall_in_place ialltoall_in_place alltoall_in_place_init](out.clone()) == back.clone());
    let sums: Vec<_> = (0..n).map(|peer| me + peer).collect();
    let (long_out, long_back) = (
        each(n, |to| vec![item(me, to); me + to]),
        each(n, |from| vec![item(from, me); me + from]),
    );
    check!(world.[alltoallv ialltoallv alltoallv_init](each(n, |to| vec![item(me, to); to]) => vec![9; n * me], &counts, &vec![me; n]) == each(n, |from| vec![item(from, me); me]));
    check!(world.[alltoallv_in_place ialltoallv_in_place alltoallv_in_place_init](long_out, &sums) == long_back);
    let columns = (0..n)
        .map(|at| Selection::strided(at, 2, n))
        .collect::<Result<Vec<_>, _>>()?;
    let rows = (0..n)
        .map(|at| Selection::strided(2 * at, 2, 1))
        .collect::<Result<Vec<_>, _>>()?;
    check!(world.[alltoallw ialltoallw alltoallw_init](out.repeat(2) => vec![9; 2 * n], &columns, &rows) == each(n, |from| vec![item(from, me); 2]));
    check!(world.[alltoallw_in_place ialltoallw_in_place alltoallw_in_place_init](out.repeat(2), &columns) == back.repeat(2));

    let mut grid = vec![me; 2 * n];
    world.broadcast(&mut columns[0].of(&mut grid)?, root)?;
    assert_eq!(
        grid,
        each(2 * n, |at| vec![if at % n == 0 { root } else { me }])
    );
    Ok(())
}

fn reduce(world: &World) -> Outcome {
    let (me, n) = (world.rank(), world.size());
    let below = |ranks: usize| ranks * (ranks + 1) / 2;
    let mine = || vec![me + 1, 1];
    let total = vec![below(n), n];
    check!(world.[reduce ireduce reduce_init](mine() => vec![0; if me == 0 { 2 } else { 0 }], Sum, 0) == if me == 0 { total.clone() } else { vec![] });
    check!(world.[reduce_in_place ireduce_in_place reduce_in_place_init](mine(), Sum, 0) == if me == 0 { total.clone() } else { mine() });
    check!(world.[allreduce iallreduce allreduce_init](mine() => vec![0; 2], Sum) == total.clone());
    check!(world.[allreduce_in_place iallreduce_in_place allreduce_in_place_init](mine(), Sum) == total);
    check!(world.[scan iscan scan_init](mine() => vec![0; 2], Sum) == vec![below(me + 1), me + 1]);
    check!(world.[scan_in_place iscan_in_place scan_in_place_init](mine(), Sum) == vec![below(me + 1), me + 1]);
    let lower = |first: Vec<usize>| if me == 0 { first } else { vec![below(me), me] };
    check!(world.[exscan iexscan exscan_init](mine() => vec![9; 2], Sum) == lower(vec![9; 2]));
    check!(world.[exscan_in_place iexscan_in_place exscan_in_place_init](mine(), Sum) == lower(mine()));
    let (pairs, ragged, counts) = (
        each(n, |to| vec![to; 2]),
        each(n, |to| vec![to; to]),
        Vec::from_iter(0..n),
    );
    check!(world.[reduce_scatter_block ireduce_scatter_block reduce_scatter_block_init](pairs.clone() => vec![9; 2], Sum) == vec![n * me; 2]);
    check!(world.[reduce_scatter_block_in_place ireduce_scatter_block_in_place reduce_scatter_block_in_place_init](pairs, Sum) == vec![n * me; 2]);
    check!(world.[reduce_scatter ireduce_scatter reduce_scatter_init](ragged.clone() => vec![9; me], Sum, &counts) == vec![n * me; me]);
    check!(world.[reduce_scatter_in_place ireduce_scatter_in_place reduce_scatter_in_place_init](ragged, Sum, &counts) == vec![n * me; me]);
    Ok(())
}

fn return_results(world: &World) -> Outcome {
    let (me, n) = (world.rank(), world.size());
    let (ranks, ragged) = (Vec::from_iter(0..n), each(n, |rank| vec![vec![rank; rank]]));
    assert_eq!(world.reduce_one(1, Sum, 0)?, (me == 0).then_some(n));
    assert_eq!(
        (world.scan_one(1, Sum)?, world.exscan_one(1, Sum)?),
        (me + 1, (me > 0).then_some(me))
    );
    assert_eq!(
        [
            world.any(me == 0)?,
            world.any(false)?,
            world.all(me == 0)?,
            world.all(true)?
        ],
        [true, false, n == 1, true]
    );
    assert_eq!(world.gather_one(me, 0)?, (me == 0).then(|| ranks.clone()));
    assert_eq!(world.allgather_one(me)?, ranks);
    assert_eq!(
        world.gather_vec(&ragged[me], 0)?,
        (me == 0).then(|| ragged.clone())
    );
    assert_eq!(world.allgather_vec(&ragged[me])?, ragged);
    assert_eq!(world.scatter_vec(&ragged, n - 1)?, ragged[me]);
    assert_eq!(world.alltoall_vec(&ragged)?, vec![vec![me; me]; n]);
    let mut data = ragged[me].clone();
    world.broadcast_vec(&mut data, n / 2)?;
    assert_eq!(data, ragged[n / 2]);
    Ok(())
}

fn every_collective(world: &World) -> Outcome {
    move_data(world)
        .and_then(|()| reduce(world))
        .and_then(|()| return_results(world))
}

#[test]
fn every_collective_on_1_2_and_5_ranks() {
    for ranks in [1, 2, 5] {
        launch(ranks, every_collective);
    }
}

#[test]
fn predefined_operations_know_sign_and_width() {
    launch(3, |world| {
        let me = world.rank();
        assert_eq!(world.allreduce_one([-1_i8, 0, 1][me], Max)?, 1);
        assert_eq!(
            world.allreduce_one([usize::MAX, 0, 1][me], Max)?,
            usize::MAX
        );
        assert_eq!(world.allreduce_one([i128::MIN, 0, 1][me], Min)?, i128::MIN);
        assert_eq!(world.allreduce_one([u128::MAX, 7, 9][me], u128::min)?, 7);
        assert_eq!(world.allreduce_one(1_u128 << 126, Sum)?, 3 << 126);
        assert_eq!(
            world.allreduce_one([0.5_f32, me as f32 + 1.0], Product)?,
            [0.125, 6.0]
        );
        let bits = 8_u8 | 1 << me;
        let bits = [
            world.allreduce_one(bits, BitAnd)?,
            world.allreduce_one(bits, BitOr)?,
            world.allreduce_one(bits | 1, BitXor)?,
        ];
        assert_eq!(bits, [8, 15, 15]);
        assert_eq!(
            world.allreduce_one(([f64::NAN, 2.0, 2.0][me], me), MaxLoc)?,
            (2.0, 1)
        );
        assert_eq!(world.allreduce_one(([3, 4, -1][me], me), MinLoc)?, (-1, 2));
        Ok(())
    });
}

/// A run of ranks, with padding. Two join only if they are adjacent and in order.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Run {
    first: u8,
    end: u64,
}

#[test]
fn closures_get_their_operands_in_rank_order() {
    launch(5, |world| {
        let me = world.rank();
        let join = |a: Run, b: Run| {
            assert_eq!(a.end, u64::from(b.first));
            Run { end: b.end, ..a }
        };
        for len in [1, LONG / 200] {
            let mine = vec![
                Run {
                    first: me as u8,
                    end: me as u64 + 1
                };
                len
            ];
            let upto = |end| vec![Run { first: 0, end }; len];
            check!(world.[allreduce_in_place iallreduce_in_place allreduce_in_place_init](mine.clone(), join) == upto(5));
            check!(world.[scan_in_place iscan_in_place scan_in_place_init](mine, join) == upto(me as u64 + 1));
        }
        let modulus = Box::new(7);
        let product = Commutative(|a: usize, b: usize| a * b % *modulus);
        assert_eq!(world.allreduce_one(me + 1, product)?, 120 % 7);
        Ok(())
    });
}

#[test]
fn a_panic_in_a_closure_ends_the_job_with_its_message() {
    let failure = try_launch(3, |world| {
        let sum = world.allreduce_one(1, |_: i32, _: i32| -> i32 { panic!("no sum today") })?;
        unreachable!("the sum is {sum}");
    });
    let message = failure.unwrap_err().to_string();
    assert!(
        message.contains("a reduction's closure panicked: no sum today"),
        "{message}"
    );
    assert!(!message.contains("the sum is"), "{message}");
}

#[test]
fn lengths_that_disagree_are_refused_before_anything_moves() {
    launch(2, |world| {
        let count = ErrorClass::Count;
        assert_fails(
            world.allreduce(&[1; 2], &mut [0; 1], Sum),
            count,
            "must have 2",
        );
        assert_fails(
            world.allgather(&[1; 2], &mut [0; 3]),
            count,
            "2 equal blocks",
        );
        assert_fails(world.allgather(&[1; 2], &mut [0; 2]), count, "own block");
        assert_fails(
            world.allgatherv(&[1], &mut [0; 2], &[1]),
            count,
            "has 1 entries",
        );
        assert_fails(
            world.allgatherv(&[1], &mut [0; 2], &[0..1, 2..3]),
            count,
            "part 1 is 2..3",
        );
        assert_fails(
            world.allgatherv_in_place(&mut [0; 2], &[1, usize::MAX]),
            count,
            "part 1",
        );
        assert_fails(
            world.reduce_scatter(&[1; 2], &mut [0], Sum, &[1, 2]),
            count,
            "must have 3",
        );
        assert_fails(
            world.reduce_scatter_block(&[1; 4], &mut [0], Sum),
            count,
            "must have 2",
        );
        assert_fails(world.alltoall_vec(&[[1]]), count, "has 1 entries");
        let wide = vec![Selection::strided(0, 2, 2)?; 2];
        assert_fails(
            world.alltoallw_in_place(&mut [0; 2], &wide),
            ErrorClass::Buffer,
            "needs 3",
        );
        assert_fails(world.broadcast(&mut 0, 2), ErrorClass::Root, "root is 2");
        assert_fails(
            world.neighbor_allgather(&0, &mut 0),
            ErrorClass::Topology,
            "no topology",
        );
        assert_eq!(world.allreduce_one(1, Sum)?, 2);
        Ok(())
    });
}

#[test]
fn two_threads_cannot_be_in_one_communicators_collectives() {
    launch_multiple(2, |world| {
        if world.rank() == 1 {
            world.recv_one::<i32>(0, 0)?;
            return Ok(world.barrier()?);
        }
        // The thread that is refused lets the other's barrier end.
        let enter = || match world.barrier() {
            Ok(()) => false,
            refusal => {
                assert_fails(refusal, ErrorClass::Comm, "another collective call");
                world.send(&0, 1, 0).is_ok()
            }
        };
        let refused = std::thread::scope(|threads| {
            let other = threads.spawn(enter);
            (enter(), other.join().unwrap())
        });
        assert_ne!(refused.0, refused.1);
        Ok(())
    });
}
