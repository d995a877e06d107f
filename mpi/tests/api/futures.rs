//! Requests as futures, on two executors.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures_lite::future::{block_on, poll_fn, poll_once, zip};
use oxmpi::op::Sum;
use oxmpi::{Any, Comm, ErrorClass, Level, launch, launch_multiple};
use tokio::runtime::Builder;

use crate::{LONG, assert_fails, ring};

async fn talk<L: Level>(world: &Comm<L>) -> oxmpi::Result<()> {
    let (next, last) = ring(world);
    for len in [1, LONG].repeat(3) {
        let receive = world.irecv(vec![0_u8; len], last, 0)?;
        let send = world.issend(vec![world.rank() as u8; len], next, 0)?;
        let (received, sent) = zip(receive, send).await;
        assert!(received?.0 == vec![last as u8; len] && sent?.len() == len);
        let sums = world.iallreduce_in_place(vec![1_u8; len], Sum)?.await?;
        assert!(sums == vec![world.size() as u8; len]);
    }
    let mut count = world.allreduce_in_place_init(vec![1], |a: usize, b: usize| a + b)?;
    for _ in 0..2 {
        count = count.start()?.await?;
    }
    assert_eq!(count.data(), [world.size().pow(2)]);
    let sending = world.isend_value(&format!("from {}", world.rank()), next, 1)?;
    assert_eq!(
        world.recv_value_async::<String>(Any, 1).await?.0,
        format!("from {last}")
    );
    sending.await?;
    world.iduplicate()?.await?.ibarrier()?.await
}

#[test]
fn on_a_plain_block_on() {
    launch(3, |world| Ok(block_on(talk(world))?));
}

#[test]
fn on_tokios_threads() {
    launch_multiple(3, |world| {
        let comms = (0..4)
            .map(|_| world.duplicate())
            .collect::<Result<Vec<_>, _>>()?;
        let runtime = Builder::new_multi_thread().worker_threads(2).build()?;
        let tasks = comms
            .into_iter()
            .map(|comm| runtime.spawn(async move { talk(&comm).await }));
        for task in tasks.collect::<Vec<_>>() {
            runtime.block_on(task)??;
        }
        Ok(())
    });
}

/// Longer than a deadlock takes to be reported.
const PAUSE: Duration = Duration::from_secs(4);

fn processor_time() -> Duration {
    let clock = nix::time::ClockId::CLOCK_PROCESS_CPUTIME_ID;
    clock.now().unwrap().into()
}

/// Both ranks wait for each other. Only a timer of rank 0 can end that.
#[test]
fn a_pending_future_sleeps_lets_timers_run_and_is_no_deadlock() {
    launch(2, |world| {
        if world.rank() == 1 {
            let (question, _) = world.recv_one::<i32>(0, 0)?;
            return Ok(world.send(&(question + 1), 0, 0)?);
        }
        let (mut answer, mut polls) = (world.irecv(vec![0], 1, 0)?, 0);
        let counted = poll_fn(|context| {
            polls += 1;
            pin!(&mut answer).poll(context)
        });
        let timer = async {
            let before = processor_time();
            tokio::time::sleep(PAUSE).await;
            let burnt = processor_time() - before;
            assert!(burnt < PAUSE / 20, "{burnt:?} of processor time");
            world.send(&41, 1, 0)
        };
        let runtime = Builder::new_current_thread().enable_time().build()?;
        let (answer, asked) = runtime.block_on(zip(counted, timer));
        assert_eq!(asked.and(answer)?.0, [42]);
        assert!(polls <= 4, "{polls} polls");
        Ok(())
    });
}

/// Each rank has a thread asleep in MPI, and a task whose future is pending.
#[test]
fn a_task_that_will_send_keeps_a_blocked_rank_from_being_deadlocked() {
    launch_multiple(2, |world| {
        let (comm, (next, last)) = (Arc::new(world.duplicate()?), ring(world));
        let tasks_comm = comm.clone();
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_time()
            .build()?;
        let task = runtime.spawn(async move {
            let hear = tasks_comm.irecv(vec![0], last, 0)?;
            let speak = async {
                if tasks_comm.rank() == 0 {
                    tokio::time::sleep(PAUSE).await;
                    tasks_comm.send(&1, next, 0)?;
                }
                oxmpi::Result::Ok(())
            };
            let (heard, spoken) = zip(hear, speak).await;
            heard.and(spoken)?;
            if tasks_comm.rank() == 1 {
                tasks_comm.send(&1, next, 0)?;
            }
            tasks_comm.send(&2, next, 1)
        });
        assert_eq!(comm.recv_one::<i32>(last, 1)?.0, 2);
        Ok(runtime.block_on(task)??)
    });
}

#[test]
fn a_future_that_times_out_takes_no_message() {
    launch(2, |world| {
        let (next, last) = ring(world);
        let runtime = Builder::new_current_thread().enable_time().build()?;
        runtime.block_on(async {
            let moment = Duration::from_millis(5);
            assert!(
                tokio::time::timeout(moment, world.irecv(vec![0], last, 0)?)
                    .await
                    .is_err()
            );
            assert!(
                tokio::time::timeout(moment, world.recv_vec_async::<i32>(last, 0))
                    .await
                    .is_err()
            );
            world.ibarrier()?.await?;
            world.send(&[1, 2], next, 0)?;
            assert_eq!(world.recv_vec_async::<i32>(last, 0).await?.0, [1, 2]);
            Ok(())
        })
    });
}

#[test]
fn ranks_that_await_different_collectives_get_an_error() {
    launch(2, |world| {
        let ending = match world.rank() {
            0 => block_on(world.ibarrier()?),
            _ => block_on(world.iallreduce_in_place(vec![1], Sum)?).map(drop),
        };
        assert_fails(ending, ErrorClass::NotSame, "MPI_Ibarrier");
        Ok(())
    });
}

/// Counts its wake-ups, and panics at each.
#[derive(Default)]
struct Touchy(AtomicUsize);

impl Wake for Touchy {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
        std::panic::resume_unwind(Box::new(()));
    }
}

#[test]
fn each_future_wakes_its_latest_waker_alone_even_if_wakers_panic() {
    launch(1, |world| {
        let counters = [(); 3].map(|()| Arc::new(Touchy::default()));
        let counts = || counters.each_ref().map(|counter| counter.0.load(SeqCst));
        let (mut first, mut second) = (world.irecv(vec![0], 0, 1)?, world.irecv(vec![0], 0, 2)?);
        for (at, counter) in counters.iter().enumerate() {
            let request = if at < 2 { &mut first } else { &mut second };
            let waker = Waker::from(counter.clone());
            assert!(
                pin!(request)
                    .poll(&mut Context::from_waker(&waker))
                    .is_pending()
            );
        }
        for (tag, expected) in [(2, [0, 0, 1]), (1, [0, 1, 1])] {
            let before = counts();
            world.ssend(&tag, 0, tag)?;
            while counts() == before {
                std::thread::yield_now();
            }
            assert_eq!(counts(), expected);
        }
        assert_eq!(
            (block_on(&mut first)?.0, second.wait()?.0),
            (vec![1], vec![2])
        );
        assert_fails(first.wait(), ErrorClass::Request, "awaited already");
        Ok(())
    });
}

#[test]
fn borrowed_buffers_can_be_awaited_in_a_scope() {
    launch(2, |world| {
        let (next, last) = ring(world);
        let mut room = vec![0_u8; LONG];
        world.scope(|scope| {
            scope.isend(vec![1_u8; LONG], next, 0)?;
            let (room, _) = block_on(scope.irecv(&mut room[..], last, 0)?)?;
            room[0] = 2;
            Ok(())
        })?;
        assert_eq!((room[0], room[LONG - 1]), (2, 1));
        Ok(())
    });
}

/// Awaits what `receive` makes, and starts afresh whenever a tick comes first, as a `select!` loop does.
async fn between_ticks<F: Future>(mut receive: impl FnMut() -> F) -> F::Output {
    loop {
        let tick = Duration::from_millis(1);
        if let Ok(received) = tokio::time::timeout(tick, receive()).await {
            return received;
        }
    }
}

#[test]
fn receives_that_race_with_a_tick_lose_no_message() {
    const LEN: usize = 4 << 20;
    launch(2, |world| {
        let text = |round: u8| round.to_string().repeat(LEN);
        if world.rank() == 0 {
            for round in 0..6 {
                (0..2).try_for_each(|_| world.send(&vec![round; LEN], 1, 0))?;
                world.send_value(&text(round), 1, 0)?;
            }
            return Ok(());
        }
        let runtime = Builder::new_current_thread().enable_time().build()?;
        runtime.block_on(async {
            for round in 0..6 {
                let (bytes, _) = between_ticks(|| world.recv_vec_async::<u8>(0, 0)).await?;
                assert!(bytes == vec![round; LEN]);
                let irecv = || async { world.irecv(vec![9_u8; LEN], Any, Any)?.await };
                assert!(between_ticks(irecv).await?.0 == bytes);
                let (value, _) = between_ticks(|| world.recv_value_async::<String>(0, 0)).await?;
                assert!(value == text(round));
            }
            Ok(())
        })
    });
}

#[test]
fn a_receive_that_is_dropped_after_its_match_leaves_the_message_in_its_place() {
    launch(2, |world| {
        for len in [2, LONG] {
            let message = |serial: u8| vec![serial; len];
            if world.rank() == 0 {
                world.scope(|scope| {
                    (0..3).try_for_each(|serial| scope.isend(message(serial), 1, 0).map(drop))?;
                    scope.isend(vec![0_u8], 1, 1).map(drop)
                })?;
                continue;
            }
            // The three messages before this one have arrived, so each receive below matches at once.
            world.recv_one::<u8>(0, 1)?;
            let fitting = world.irecv(message(9), 0, 0)?;
            let too_short = world.irecv(vec![9_u8], 0, 0)?;
            let persistent = world.recv_init(message(9), 0, 0)?.start()?;
            drop((too_short, fitting, persistent));
            world.scope(|scope| scope.irecv(message(9), 0, 0).map(drop))?;
            let mut room = message(9);
            let failed = world.scope(|scope| {
                scope.irecv(&mut room[..], 0, 0)?;
                scope.isend(&0, 99, 0).map(drop)
            });
            assert!(failed.is_err());
            for serial in 0..3 {
                assert!(world.recv_vec::<u8>(0, 0)?.0 == message(serial));
            }
        }
        Ok(())
    });
}

#[test]
fn a_borrowing_receive_that_times_out_does_not_hold_up_its_scope() {
    launch(1, |world| {
        let mut room = [0];
        world.scope(|scope| {
            assert!(block_on(poll_once(scope.irecv(&mut room, 0, 0)?)).is_none());
            world.send(&7, 0, 0)
        })?;
        assert_eq!(world.recv_one::<i32>(0, 0)?.0, 7);
        Ok(())
    });
}
