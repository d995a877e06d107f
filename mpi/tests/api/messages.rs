//! Blocking point-to-point calls, element types and views.

use std::mem::MaybeUninit;

use oxmpi::{Any, Element, ErrorClass, Selection, launch};

use crate::{LONG, assert_fails, ring};

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Particle {
    kind: u8,
    position: [f64; 3],
    id: Tagged<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Tagged<T>(T, u8);

fn particle(seed: usize) -> Particle {
    Particle {
        kind: seed as u8,
        position: [seed as f64, 0.5, -1.0],
        id: Tagged(seed as u16 + 1, 9),
    }
}

#[test]
fn every_kind_of_buffer_arrives_in_every_mode() {
    launch(2, |world| {
        let long: Vec<u8> = (0..LONG).map(|at| (at % 251) as u8).collect();
        if world.rank() == 0 {
            world.send(&7_i32, 1, 1)?;
            world.ssend(&[1.5, 2.5], 1, 2)?;
            world.bsend(&long, 1, 3)?;
            world.send("after the long one", 1, 4)?;
            world.send(&[[1_u16, 2], [3, 4]], 1, 5)?;
            world.send(&(1_u8, u128::MAX), 1, 6)?;
            world.barrier()?;
            world.rsend(&8_usize, 1, 7)?;
        } else {
            assert_eq!(world.recv_one::<i32>(0, 1)?.0, 7);
            let mut room = [0.0; 3];
            let status = world.recv(&mut room, Any, Any)?;
            assert_eq!((status.source, status.tag, status.len), (0, 2, 2));
            assert_eq!(room, [1.5, 2.5, 0.0]);
            assert_eq!(world.recv_vec::<u8>(0, 4)?.0, b"after the long one");
            assert!(world.recv_vec::<u8>(0, 3)?.0 == long);
            assert_eq!(world.recv_vec::<[u16; 2]>(0, 5)?.0, [[1, 2], [3, 4]]);
            assert_eq!(world.recv_one::<(u8, u128)>(0, 6)?.0, (1, u128::MAX));
            let posted = world.irecv(Box::new(0_usize), 0, 7)?;
            world.barrier()?;
            assert_eq!(*posted.wait()?.0, 8);
        }
        Ok(())
    });
}

#[test]
fn structs_travel_without_their_padding() {
    #[derive(Clone, Copy, Element)]
    #[repr(C)]
    struct Gapped(u8, u32);

    launch(2, |world| {
        let (next, last) = ring(world);
        let ours: Vec<_> = (0..5000).map(|at| particle(at + world.rank())).collect();
        let sending = world.isend(ours, next, 0)?;
        let (theirs, _) = world.recv_vec::<Particle>(last, 0)?;
        assert!((theirs.into_iter()).eq((0..5000).map(|at| particle(at + last))));
        sending.wait()?;

        let mut bytes = [0_u8; 8];
        let status = world.sendrecv(&Gapped(1, u32::MAX), next, &mut bytes, last, 1)?;
        assert_eq!(bytes[..status.len], [1, 255, 255, 255, 255]);

        let mut room = MaybeUninit::<Gapped>::uninit();
        // SAFETY: every byte is written, and any are valid for the fields.
        let gapped = unsafe {
            room.as_mut_ptr().write_bytes(0xAA, 1);
            room.assume_init_mut()
        };
        world.sendrecv(&[1_u8; 5], next, gapped, last, 2)?;
        // SAFETY: nothing has assigned the whole struct, so its padding is still initialised.
        let seen = unsafe { room.as_ptr().cast::<[u8; 8]>().read() };
        assert_eq!(seen, [1, 0xAA, 0xAA, 0xAA, 1, 1, 1, 1]);

        // Each instance of a generic struct has its own layout.
        let mut wide = Tagged(0_u64, 0);
        world.sendrecv(&Tagged(u64::MAX, 3), next, &mut wide, last, 3)?;
        assert_eq!(wide, Tagged(u64::MAX, 3));
        Ok(())
    });
}

#[test]
fn probes_describe_messages_and_claims_keep_them() {
    launch(2, |world| {
        if world.rank() == 0 {
            world.barrier()?;
            world.send(&[1, 2, 3], 1, 5)?;
            world.send(&[4], 1, 5)?;
            world.send(&vec![0_u8; LONG], 1, 6)?;
            world.send(&[5], 1, 7)?;
            return Ok(());
        }
        assert!(world.try_probe::<i32>(Any, Any)?.is_none());
        assert!(world.try_claim::<i32>(Any, Any)?.is_none());
        world.barrier()?;
        let status = world.probe::<i32>(Any, Any)?;
        assert_eq!((status.source, status.tag, status.len), (0, 5, 3));
        let first = world.try_claim::<i32>(0, 5)?.expect("it has been probed");
        assert_eq!(world.recv_one::<i32>(0, 5)?.0, 4);
        let mut room = [0; 3];
        first.recv(&mut room)?;
        assert_eq!(room, [1, 2, 3]);
        // Discarding a long message lets its sender go on.
        drop(world.claim::<u8>(0, 6)?);
        let last = world.claim::<i32>(0, Any)?;
        assert_eq!(world.irecv_claimed(vec![0], last)?.wait()?.0, [5]);
        Ok(())
    });
}

#[test]
fn nobody_is_a_peer_that_does_nothing() {
    launch(3, |world| {
        let (before, after) = (
            world.rank().checked_sub(1),
            Some(world.rank() + 1).filter(|&it| it < 3),
        );
        let mut value = world.rank();
        let status = world.sendrecv_replace(&mut value, after, before, 0)?;
        assert_eq!((status.source, status.len), (before, before.iter().len()));
        assert_eq!(value, before.unwrap_or(0));
        Ok(())
    });
}

#[test]
fn mistakes_are_errors_that_name_call_rank_and_cause() {
    launch(2, |world| {
        let (next, last) = ring(world);
        let error = world.send(&1, 2, 0).unwrap_err();
        assert_eq!(error.call(), "MPI_Send");
        let start = format!("MPI_Send failed on rank {}: ", world.rank());
        assert!(format!("{error:?}").starts_with(&start), "{error}");
        assert_fails(
            Err::<(), _>(error),
            ErrorClass::Rank,
            "the destination is 2",
        );
        assert_fails(world.send(&1, 1 << 32, 0), ErrorClass::Rank, "4294967296");
        assert_fails(world.send(&1, usize::MAX, 0), ErrorClass::Rank, "too large");
        assert_fails(
            world.recv(&mut 1, last, -1),
            ErrorClass::Tag,
            "the tag is -1",
        );

        let mut room = [0; 3];
        let long = world.sendrecv(&[1; 3], next, &mut room[..2], last, 0);
        assert_fails(long, ErrorClass::Truncate, "has 12 bytes");
        assert_eq!(room[2], 0);
        let ragged = world.sendrecv(&[1_u8; 6], next, &mut room, last, 0);
        assert_fails(ragged, ErrorClass::Type, "not a whole number of `i32`");
        world.send(&[0_u8; 6], next, 1)?;
        assert_fails(world.recv_vec::<i32>(last, 1), ErrorClass::Type, "6 bytes");
        world.send(&[0; 0], next, 2)?;
        assert_fails(
            world.recv_one::<i32>(last, 2),
            ErrorClass::Count,
            "is empty",
        );
        Ok(())
    });
}

/// A random selection, and the positions that it stands for.
fn random_selection(
    random: &mut fastrand::Rng,
) -> oxmpi::Result<(Selection<Particle>, Vec<usize>)> {
    let mut small = || random.usize(0..5);
    Ok(match small() % 3 {
        0 => {
            let (start, count, block) = (small(), small(), small());
            let stride = block + small();
            let runs = (0..count).map(|run| start + run * stride);
            let positions = runs.flat_map(|first| first..first + block).collect();
            (Selection::blocks(start, count, block, stride)?, positions)
        }
        1 => {
            let ranges = [(); 3].map(|()| {
                let start = small();
                start..start + small()
            });
            let shape = ranges.clone().map(|range| range.end + small());
            let positions = (0..shape.iter().product()).filter(|at| {
                let place = [
                    at / shape[2] / shape[1],
                    at / shape[2] % shape[1],
                    at % shape[2],
                ];
                (0..3).all(|axis| ranges[axis].contains(&place[axis]))
            });
            (
                Selection::subarray(shape, ranges.clone())?,
                positions.collect(),
            )
        }
        _ => {
            let mut positions: Vec<_> = (0..20).filter(|_| random.bool()).collect();
            random.shuffle(&mut positions);
            (Selection::indices(positions.clone())?, positions)
        }
    })
}

#[test]
fn a_view_reads_and_writes_exactly_its_positions() {
    launch(1, |world| {
        let mut random = fastrand::Rng::with_seed(1);
        let whole: Vec<_> = (0..1728).map(particle).collect();
        for _ in 0..300 {
            let (selection, positions) = random_selection(&mut random)?;
            let wanted: Vec<_> = positions.iter().map(|&at| whole[at]).collect();
            assert_eq!(selection.len(), wanted.len());
            assert_eq!(selection.of(&whole)?.to_vec()?, wanted);

            let (mut room, mut expected) = (vec![particle(9999); 1728], vec![particle(9999); 1728]);
            positions.iter().for_each(|&at| expected[at] = whole[at]);
            let status = world.sendrecv(&wanted, 0, &mut selection.of(&mut room)?, 0, 0)?;
            assert_eq!(status.len, wanted.len());
            assert!(room == expected);
            if let Some(&highest) = positions.iter().max() {
                assert_fails(selection.of(&whole[..highest]), ErrorClass::Buffer, "needs");
            }
        }
        Ok(())
    });
}

#[test]
fn columns_of_one_grid_are_exchanged_and_absurd_selections_refused() {
    launch(2, |world| {
        let (next, last) = ring(world);
        let mut grid = [world.rank(); 6];
        let (edge, halo) = (Selection::strided(1, 2, 3)?, Selection::strided(2, 2, 3)?);
        world.sendrecv_within(&mut grid, &edge, next, &halo, last, 0)?;
        let rank = world.rank();
        assert_eq!(grid, [rank, rank, last, rank, rank, last]);

        let receiving = world.irecv(edge.of(vec![9; 6])?, last, 1)?;
        drop(edge);
        world.send(&[1_usize, 2], next, 1)?;
        assert_eq!(receiving.wait()?.0.into_whole(), [9, 1, 9, 9, 2, 9]);

        type Of = Selection<f64>;
        assert_fails(
            Of::strided(1, 3, usize::MAX / 2),
            ErrorClass::Arg,
            "address space",
        );
        assert_fails(Of::indices([usize::MAX]), ErrorClass::Arg, "address space");
        assert_fails(Of::subarray([2, 2], [0..1, 1..3]), ErrorClass::Arg, "1..3");
        assert!(Of::indices([1 << 61]).is_err());
        Ok(())
    });
}
