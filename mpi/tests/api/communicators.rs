//! Groups, new communicators and topologies.

use oxmpi::op::Sum;
use oxmpi::{Comparison, ErrorClass, Likeness, Neighbor, Root, Selection, launch};

use crate::collectives::check;
use crate::{assert_fails, ring};

#[test]
fn groups_and_splits_choose_and_order_ranks() {
    launch(4, |world| {
        let me = world.rank();
        let copy = world.duplicate()?;
        copy.set_name("copy");
        assert_eq!(
            (copy.name(), copy.compare(world)),
            ("copy".into(), Comparison::Congruent)
        );
        let halves = world.split(me % 2, -(me as i32))?;
        assert_eq!(halves.allgather_one(me)?, [me % 2 + 2, me % 2]);
        let some = world.split_some((me > 0).then_some(0), 0)?;
        assert_eq!(some.map(|comm| comm.rank()), me.checked_sub(1));
        assert_eq!(world.split_shared()?.size(), 4);

        let all = world.group();
        let (ends, middle) = (all.include([3, 0])?, all.exclude([0, 3])?);
        assert_eq!(
            (ends.translate(0, &all)?, ends.translate(0, &middle)?),
            (Some(3), None)
        );
        assert_eq!(ends.union(&middle).compare(&all), Likeness::Similar);
        assert_eq!(all.difference(&ends).compare(&middle), Likeness::Identical);
        assert_eq!(ends.intersection(&middle).size(), 0);
        assert_eq!(world.create(&ends)?.map(|comm| comm.rank()), ends.rank()?);
        if middle.rank()?.is_some() {
            assert_eq!(
                world.create_group(&middle, 1)?.unwrap().allgather_one(me)?,
                [1, 2]
            );
        }
        assert_fails(all.include([1, 1]), ErrorClass::Rank, "named twice");
        assert_fails(all.include(0..), ErrorClass::Rank, "no rank 4");

        // A request outlives its communicator.
        let (next, last) = ring(world);
        let (receive, sum) = (
            copy.irecv(vec![0], last, 0)?,
            copy.iallreduce_in_place(vec![1], Sum)?,
        );
        copy.send(&me, next, 0)?;
        drop(copy);
        assert_eq!((receive.wait()?.0, sum.wait()?), (vec![last], vec![4]));
        Ok(())
    });
}

#[test]
fn an_intercommunicator_joins_groups_of_different_sizes() {
    launch(5, |world| {
        let (me, is_low) = (world.rank(), world.rank() < 2);
        let own = world.split(is_low.into(), 0)?;
        let inter = own.create_inter(0, world, if is_low { 2 } else { 0 }, 9)?;
        let theirs = Vec::from_iter(if is_low { 2..5 } else { 0..2 });
        assert!(inter.is_inter() && inter.remote_group().size() == theirs.len());
        assert_eq!(inter.allgather_one(me)?, theirs);
        assert_eq!(inter.allreduce_one(me, Sum)?, theirs.iter().sum::<usize>());
        let parts: Vec<_> = theirs.iter().map(|&to| vec![me; to]).collect();
        assert_eq!(
            inter.alltoall_vec(&parts)?,
            Vec::from_iter(theirs.iter().map(|&from| vec![from; me]))
        );

        let root = [Root::Beside, Root::Here]
            .get(me)
            .copied()
            .unwrap_or(Root::Rank(1));
        assert_eq!(inter.reduce_one(me, Sum, root)?, (me == 1).then_some(9));
        assert_eq!(
            inter.gather_values(&me, root)?,
            (me == 1).then(|| theirs.clone())
        );
        assert_eq!(
            inter.scatter_vec(&parts, root)?,
            vec![1; if is_low { 0 } else { me }]
        );
        let mut word = me.to_string();
        inter.broadcast_value(&mut word, root)?;
        assert_eq!(word, me.min(1).to_string());
        assert_fails(
            inter.allreduce_in_place(&mut 1, Sum),
            ErrorClass::Buffer,
            "IN_PLACE",
        );

        assert_eq!(inter.merge(is_low)?.allgather_one(me)?, [2, 3, 4, 0, 1]);
        Ok(())
    });
}

#[test]
fn a_grid_knows_its_neighbours() {
    launch(6, |world| {
        let me = world.rank();
        assert_fails(world.cartesian([2, 2], [false; 2]), ErrorClass::Dims, "");
        let grid = world.cartesian([0, 0], [true, false])?.duplicate()?;
        assert_eq!((grid.lengths(), grid.periodic()), ([3, 2], [true, false]));
        assert_eq!(
            (grid.coordinates(), grid.coordinates_of(6)),
            ([me / 2, me % 2], None)
        );
        assert_eq!(
            [grid.rank_at([-1, 1]), grid.rank_at([0, 2])],
            [Some(5), None]
        );
        let (above, below) = ((me + 4) % 6, (me + 2) % 6);
        assert_eq!(grid.shift(0, 1)?, (Some(above), Some(below)));
        assert_eq!(grid.section([1])?.allgather_one(me)?, [me & !1, me | 1]);
        assert_fails(grid.section([1, 0]), ErrorClass::Arg, "rising");

        let (left, right) = grid.shift(1, 1)?;
        let around = [Some(above), Some(below), left, right];
        let ranks = around.map(|rank| rank.unwrap_or(99)).to_vec();
        check!(grid.[neighbor_allgather ineighbor_allgather neighbor_allgather_init](vec![me] => vec![99; 4]) == ranks.clone());
        check!(grid.[neighbor_allgatherv ineighbor_allgatherv neighbor_allgatherv_init](vec![me] => vec![99; 4], &[1; 4]) == ranks);
        // What a neighbour sends downwards arrives from above.
        let out = Vec::from_iter((0..4).map(|side| 10 * me + side));
        let back = Vec::from_iter(
            (0..4).map(|side| around[side].map_or(99, |rank| 10 * rank + (side ^ 1))),
        );
        let singles = (0..4)
            .map(|at| Selection::indices([at]))
            .collect::<Result<Vec<_>, _>>()?;
        check!(grid.[neighbor_alltoall ineighbor_alltoall neighbor_alltoall_init](out.clone() => vec![99; 4]) == back.clone());
        check!(grid.[neighbor_alltoallv ineighbor_alltoallv neighbor_alltoallv_init](out.clone() => vec![99; 4], &[1; 4], &[1; 4]) == back.clone());
        check!(grid.[neighbor_alltoallw ineighbor_alltoallw neighbor_alltoallw_init](out => vec![99; 4], &singles, &singles) == back);
        Ok(())
    });
}

#[test]
fn a_graph_is_the_same_whoever_declares_its_edges() {
    launch(3, |world| {
        let me = world.rank();
        let star = [(0, 1), (0, 2)].map(|(from, rank)| {
            (
                from,
                Neighbor {
                    rank,
                    weight: 5 + rank,
                },
            )
        });
        let declared = world.graph_of_edges(star.into_iter().filter(|_| me == 2))?;
        let weights: Vec<_> = declared.destinations().iter().map(|it| it.weight).collect();
        assert_eq!(weights, if me == 0 { vec![6, 7] } else { vec![] });
        for graph in [
            world.graph(declared.sources(), declared.destinations())?,
            declared,
        ] {
            let mut heard = vec![0; graph.sources().len()];
            graph.neighbor_alltoall(&weights, &mut heard)?;
            assert_eq!(heard, if me == 0 { vec![] } else { vec![5 + me] });
        }
        assert_fails(world.graph([3], [0]), ErrorClass::Rank, "no rank 3");
        Ok(())
    });
}
