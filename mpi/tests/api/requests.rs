//! Nonblocking and persistent operations, and every way to lose track of one.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use oxmpi::op::Sum;
use oxmpi::{Any, Ending, ErrorClass, Request, launch};

use crate::{LONG, assert_fails, ring};

#[test]
fn requests_give_their_buffers_back() {
    launch(3, |world| {
        let (next, last) = ring(world);
        let receives = (0..4).map(|tag| world.irecv(vec![0; LONG / 8], last, tag));
        let receives = receives.collect::<Result<Vec<_>, _>>()?;
        let shared: Arc<[usize]> = vec![world.rank(); LONG / 8].into();
        let sends = (0..4).map(|tag| world.issend(shared.clone(), next, tag));
        oxmpi::wait_all(sends.collect::<Result<Vec<_>, _>>()?)?;
        assert_eq!(Arc::strong_count(&shared), 1);
        for (tag, (data, status)) in (0..).zip(oxmpi::wait_all(receives)?) {
            assert_eq!(
                (status.source, status.tag, status.len),
                (last, tag, LONG / 8)
            );
            assert!(data.iter().all(|&it| it == last));
        }
        Ok(())
    });
}

#[test]
fn any_and_some_take_those_that_are_over() {
    launch(1, |world| {
        let receives = (0..4).map(|tag| world.irecv(vec![0], Any, tag));
        let mut receives = receives.collect::<Result<Vec<_>, _>>()?;
        assert!(oxmpi::test_any(&mut receives)?.is_none() && !receives[0].test()?);
        world.send(&12, 0, 2)?;
        let (position, (data, _)) = oxmpi::wait_any(&mut receives)?.unwrap();
        assert_eq!((position, data, receives.len()), (2, vec![12], 3));
        world.ssend(&[1, 2], 0, 0)?;
        world.ssend(&13, 0, 3)?;
        let mut over = oxmpi::wait_some(&mut receives)?.into_iter();
        assert!(
            matches!(over.next(), Some((0, Err(error))) if error.class() == ErrorClass::Truncate)
        );
        assert!(matches!(over.next(), Some((2, Ok((data, _)))) if data == [13]));
        assert!(matches!(receives.remove(0).cancel()?, Ending::Cancelled(_)));
        assert!(oxmpi::wait_any(&mut receives)?.is_none());

        let matched = world.irecv(vec![0], 0, 0)?;
        world.ssend(&5, 0, 0)?;
        assert!(matches!(matched.cancel()?, Ending::Completed((data, _)) if data == [5]));
        Ok(())
    });
}

#[test]
fn a_scope_waits_for_requests_that_are_dropped_forgotten_or_in_a_cycle() {
    struct Cycle<'a>(
        #[expect(dead_code)] Request<'a, (&'a mut [u8], oxmpi::Status)>,
        RefCell<Option<Rc<Self>>>,
    );

    launch(2, |world| {
        let (next, last) = ring(world);
        let other = world.duplicate()?;
        let (ours, mut theirs) = (vec![7_u8; LONG], vec![0_u8; 3 * LONG]);
        world.scope(|scope| {
            let mut rooms = theirs.chunks_mut(LONG);
            scope.irecv(rooms.next().unwrap(), last, 0)?;
            std::mem::forget(scope.irecv(rooms.next().unwrap(), last, 1)?);
            let request = scope.on(&other).irecv(rooms.next().unwrap(), last, 2)?;
            let cycle = Rc::new(Cycle(request, RefCell::default()));
            cycle.1.replace(Some(cycle.clone()));
            scope.isend(&ours, next, 0)?;
            scope.isend(ours.clone(), next, 1)?;
            scope.on(&other).send_init(&ours, next, 2)?.start()?;
            Ok(())
        })?;
        assert!(theirs.iter().all(|&it| it == 7));

        let short = world.scope(|scope| {
            scope.irecv(&mut theirs[..1], last, 0)?;
            scope.isend(&ours[..2], next, 0).map(drop)
        });
        assert_fails(short, ErrorClass::Truncate, "MPI_Waitall");
        Ok(())
    });
}

#[test]
fn a_scope_that_fails_or_panics_leaves_nothing_in_flight() {
    launch(2, |world| {
        let (next, last) = ring(world);
        let (mut room, mut sum) = ([0], [1]);
        let failed = world.scope(|scope| {
            std::mem::forget(scope.irecv(&mut room, last, 0)?);
            scope.isend(&1, 99, 0).map(drop)
        });
        assert_fails(failed, ErrorClass::Rank, "99");
        let panicked = catch_unwind(AssertUnwindSafe(|| {
            world.scope::<()>(|scope| {
                let _receive = scope.irecv(&mut room, last, 0)?;
                let _sum = scope.iallreduce_in_place(&mut sum, Sum)?;
                std::panic::resume_unwind(Box::new(()))
            })
        }));
        assert!(panicked.is_err());
        assert_eq!(sum, [2]);
        world.barrier()?;
        world.send(&5, next, 0)?;
        assert_eq!((world.recv_one::<i32>(last, 0)?.0, room), (5, [0]));
        Ok(())
    });
}

#[test]
fn dropping_a_request_never_blocks_and_keeps_the_buffer_until_the_end() {
    launch(2, |world| {
        let data: Arc<[u8]> = vec![3; LONG].into();
        if world.rank() == 0 {
            drop(world.isend(data.clone(), 1, 0)?);
            drop(world.ssend_init(data.clone(), 1, 1)?.start()?);
            drop(world.iallreduce(data.clone(), vec![0; LONG], Sum)?);
            assert_eq!(Arc::strong_count(&data), 4);
            world.send(&0, 1, 2)?;
            while Arc::strong_count(&data) > 1 {
                world.try_probe::<u8>(Any, 9)?;
            }
        } else {
            // A receive that is dropped takes no message, and one that is forgotten leaks its buffer.
            drop(world.irecv(vec![0], 0, 9)?);
            std::mem::forget(world.irecv(vec![0_u8; 8], 0, 8)?);
            world.recv_one::<i32>(0, 2)?;
            assert!(
                world.recv_vec::<u8>(0, 0)?.0 == *data && world.recv_vec::<u8>(0, 1)?.0 == *data
            );
            let (_, sum) = world.iallreduce(data, vec![0; LONG], Sum)?.wait()?;
            assert!(sum.iter().all(|&it| it == 6));
        }
        world.barrier()?;
        match world.rank() {
            0 => [8, 9]
                .into_iter()
                .try_for_each(|tag| world.ssend(&4, 1, tag))?,
            _ => assert_eq!(world.recv_one::<i32>(0, 9)?.0, 4),
        }
        Ok(())
    });
}

#[test]
fn persistent_operations_run_again_with_new_data() {
    launch(3, |world| {
        let (next, last) = ring(world);
        let mut send = world.send_init(vec![0; 2], next, 4)?;
        let mut receive = world.recv_init(vec![0; 3], Any, Any)?;
        let mut sum = world.allreduce_init(vec![0], vec![0], Sum)?;
        let mut barrier = world.barrier_init()?;
        assert_eq!(receive.status(), None);
        for step in 0..5 {
            send.data_mut().copy_from_slice(&[world.rank(), step]);
            sum.input_mut()[0] = step;
            let (receiving, summing) = (receive.start()?, sum.start()?);
            send = send.start()?.wait()?;
            (receive, sum) = (receiving.wait()?, summing.wait()?);
            barrier = barrier.start()?.wait()?;
            assert_eq!(
                (receive.data(), sum.output()),
                (&[last, step, 0][..], &[3 * step][..])
            );
            let status = receive.status().unwrap();
            assert_eq!((status.source, status.tag, status.len), (last, 4, 2));
        }
        assert_eq!(send.into_inner(), [world.rank(), 4]);
        Ok(())
    });
}
