use oxmpi::op::{Max, Sum};
use oxmpi::{Element, ErrorClass, Selection, SharedWindow, Window, launch, try_launch};

use crate::support::{self, refusal};

#[test]
fn all_work_over_tcp() {
    support::over_tcp("window::", "shared_");
}

/// Short accesses travel in batches, and long ones beside them.
const LENS: [usize; 4] = [0, 1, 100, 50_000];

fn pattern(rank: usize, len: usize) -> Vec<u64> {
    (0..len).map(|at| (rank << 32 | at) as u64).collect()
}

#[test]
fn fences_complete_puts_and_gets() {
    launch(3, |world| {
        let (rank, size) = (world.rank(), world.size());
        let (next, last) = ((rank + 1) % size, (rank + size - 1) % size);
        for len in LENS {
            let mut window = Window::new(world, 2 * len + rank)?;
            assert_eq!(window.lens(), [2 * len, 2 * len + 1, 2 * len + 2]);
            assert!(window.local()?.iter().all(|&item| item == 0));
            let mine = pattern(rank, len);
            window.fence(|epoch| {
                let mut reused = mine.clone();
                epoch.put(&reused, next, 0)?;
                reused.fill(0);
                epoch.iput(&mine, last, len)
            })?;
            assert_eq!(
                window.local()?[..2 * len],
                [pattern(last, len), pattern(next, len)].concat()
            );

            let mut later = vec![0; len];
            window.fence(|epoch| {
                epoch.iget(&mut later, last, len)?;
                let mut now = vec![0; len];
                epoch.get(&mut now, next, 0)?;
                assert_eq!(now, mine);
                Ok(())
            })?;
            assert_eq!(later, mine);
        }
        Ok(())
    });
}

#[test]
fn locks_and_atomics_lose_no_update() {
    const TURNS: u64 = 50;
    launch(4, |world| {
        let mut window = Window::<u64>::new(world, 6)?;
        let mut tickets = Vec::new();
        for _ in 0..TURNS {
            window.lock(0, |epoch| {
                let mut count = 0;
                epoch.get(&mut count, 0, 0)?;
                epoch.put(&(count + 1), 0, 0)
            })?;
            if world.rank() == 0 {
                window.local()?[0] += 1;
            }
            window.lock_shared(0, |epoch| {
                tickets.push(epoch.fetch_and_op(1, 0, 1, Sum)?);
                epoch.accumulate(&[2, 3], 0, 2, Sum)
            })?;
            window.lock_all(|epoch| {
                let mut seen = epoch.load(0, 4)?;
                loop {
                    match epoch.compare_and_swap(seen, seen + 1, 0, 4)? {
                        old if old == seen => return epoch.flush(),
                        old => seen = old,
                    }
                }
            })?;
        }
        let mut tickets = world.allgather_vec(&tickets)?.concat();
        tickets.sort();
        assert_eq!(tickets, Vec::from_iter(0..4 * TURNS));
        if world.rank() == 3 {
            window.lock(0, |epoch| {
                assert_eq!(epoch.swap(9, 0, 5)?, 0);
                let mut old = [0; 6];
                epoch.get_accumulate(&[10; 6], &mut old, 0, 0, Max)?;
                assert_eq!(
                    old,
                    [5 * TURNS, 4 * TURNS, 8 * TURNS, 12 * TURNS, 4 * TURNS, 9]
                );
                assert_eq!(epoch.load(0, 5)?, 10);
                Ok(())
            })?;
        }
        Ok(window.free()?)
    });
}

#[test]
fn a_borrowed_part_keeps_other_ranks_out() {
    launch(2, |world| {
        let mut window = Window::<u32>::new(world, 1)?;
        if world.rank() == 0 {
            let mut part = window.local()?;
            world.barrier()?;
            std::thread::sleep(std::time::Duration::from_millis(50));
            assert_eq!(std::mem::replace(&mut part[0], 1), 0);
        } else {
            world.barrier()?;
            assert_eq!(window.lock_all(|epoch| epoch.swap(2, 0, 0))?, 1);
        }
        Ok(())
    });
}

#[derive(Clone, Copy, Debug, Element, PartialEq)]
struct Padded {
    small: u8,
    large: f64,
}

#[test]
fn pairs_exchange_selections_of_structs() {
    launch(3, |world| {
        let rank = world.rank();
        let item = |rank: usize, at: usize| Padded {
            small: rank as u8,
            large: at as f64,
        };
        let mut window = Window::new(world, 6)?;
        // A line, not a ring, so the ends each have an empty group.
        let origins = world.group().include(rank.checked_sub(1))?;
        let targets = world
            .group()
            .include(Some(rank + 1).filter(|&next| next < 3))?;
        let (odd, ends) = (Selection::strided(1, 3, 2)?, Selection::indices([0, 1, 4])?);
        let mine = Vec::from_iter((0..5).map(|at| item(rank, at)));
        window.pair(&origins, &targets, |epoch| {
            assert_eq!(refusal(epoch.put(&mine[0], rank, 0)), ErrorClass::RmaSync);
            match targets.size() {
                0 => Ok(()),
                _ => epoch.put(&ends.of(&mine)?, rank + 1, &odd),
            }
        })?;
        let mut expected = [item(0, 0); 6];
        if let Some(last) = rank.checked_sub(1) {
            [expected[1], expected[3], expected[5]] = [0, 1, 4].map(|at| item(last, at));
        }
        assert_eq!(*window.local()?, expected);
        Ok(())
    });
}

#[test]
fn bad_accesses_are_refused_and_end_their_epoch() {
    launch(2, |world| {
        let mut window = Window::<u16>::new(world, 4)?;
        let (wide, short) = (Selection::strided(0, 2, 4)?, Selection::indices([0])?);
        window.lock_all(|epoch| {
            for index in [3, 5, usize::MAX / 2, usize::MAX] {
                assert_eq!(refusal(epoch.put(&[1, 1], 1, index)), ErrorClass::RmaRange);
            }
            assert_eq!(
                refusal(epoch.get(&mut [0, 0], 1, &wide)),
                ErrorClass::RmaRange
            );
            assert_eq!(
                refusal(epoch.get(&mut [0, 0], 1, &short)),
                ErrorClass::Count
            );
            assert_eq!(
                refusal(epoch.get_accumulate(&[1, 1], &mut [0], 1, 0, Sum)),
                ErrorClass::Count
            );
            assert_eq!(refusal(epoch.load(2, 0)), ErrorClass::Rank);
            Ok(())
        })?;
        assert_eq!(
            refusal(window.fence(|epoch| epoch.load(0, 4))),
            ErrorClass::RmaRange
        );
        assert_eq!(refusal(window.lock(2, |_| Ok(()))), ErrorClass::Rank);
        assert_eq!(*window.local()?, [0; 4]);

        std::mem::forget(window.local()?);
        assert_eq!(refusal(window.fence(|_| Ok(()))), ErrorClass::RmaSync);
        let len = [1, usize::MAX][world.rank()];
        assert_eq!(refusal(Window::<u16>::new(world, len)), ErrorClass::NoMem);
        Ok(())
    });
}

#[test]
fn ranks_must_agree_on_the_kind_of_window() {
    launch(2, |world| {
        let (kinds, types) = match world.rank() {
            0 => (
                refusal(Window::<u8>::new(world, 8)),
                refusal(Window::<u8>::new(world, 8)),
            ),
            _ => (
                refusal(SharedWindow::<u8>::new(world, 8)),
                refusal(Window::<u64>::new(world, 1)),
            ),
        };
        assert_eq!([kinds, types], [ErrorClass::NotSame; 2]);
        Ok(())
    });
}

#[test]
fn a_dropped_part_serves_the_others_and_is_then_freed() {
    let mappings = || {
        std::fs::read_to_string("/proc/self/maps")
            .unwrap()
            .matches("memfd:")
            .count()
    };
    launch(2, |world| {
        let before = mappings();
        for turn in 0..40 {
            let mut window = Window::<u32>::new(world, 1)?;
            window.local()?[0] = turn;
            let mut kept = Some(window).filter(|_| world.rank() == 1);
            world.barrier()?;
            if let Some(window) = &mut kept {
                assert_eq!(window.lock(0, |epoch| epoch.load(0, 0))?, turn);
            }
        }
        assert!(mappings() < before + 10);
        Ok(())
    });
}

#[test]
fn a_failure_is_reported_while_a_window_is_open() {
    let early = try_launch(2, |world| {
        let _window = Window::<u8>::new(world, 1)?;
        match world.rank() {
            0 => Err("no input".into()),
            _ => Ok(world.barrier()?),
        }
    });
    assert!(
        early
            .unwrap_err()
            .to_string()
            .contains("rank 0 failed: no input")
    );
    let inside = try_launch(2, |world| {
        Ok(Window::<u8>::new(world, 1)?.fence(|_| match world.rank() {
            0 => panic!("inside the epoch"),
            _ => world.barrier(),
        })?)
    });
    assert!(inside.unwrap_err().to_string().contains("inside the epoch"));
}

#[test]
fn shared_parts_are_locked_memory() {
    launch(4, |world| {
        let table = SharedWindow::<u64>::new(world, world.rank())?;
        for _ in 0..200 {
            table.write(3)?.iter_mut().for_each(|item| *item += 1);
            let part = table.read(3)?;
            assert!(part[0] == part[1] && part[1] == part[2]);
            assert_eq!(refusal(table.write(3)), ErrorClass::RmaSync);
            assert_eq!(refusal(table.read_all()), ErrorClass::RmaSync);
        }
        if world.rank() < 3 {
            table.write(world.rank())?.fill(world.rank() as u64);
        }
        world.barrier()?;
        assert_eq!(refusal(table.read(4)), ErrorClass::Rank);
        assert_eq!(*table.read_all()?, [1, 2, 2, 800, 800, 800]);
        Ok(())
    });
}
