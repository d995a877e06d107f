//! The one thread that the library adds to a rank.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use oxmpi::{Comm, File, Multiple, Position, Window, launch, launch_multiple};

use crate::support;

#[test]
fn all_work_over_tcp() {
    support::over_tcp("progress_thread::", "over_tcp");
}

fn thread_count() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
fn a_network_a_window_a_shared_pointer_and_a_future_share_it() {
    let before = thread_count();
    launch(2, |world| {
        let other = 1 - world.rank();
        let folder = tempfile::tempdir()?;
        let mut path = folder.path().join("log");
        match world.rank() {
            0 => world.send_value(&path, 1, 0)?,
            _ => (path, _) = world.recv_value(0, 0)?,
        }
        let file = File::create(world, &path)?;
        file.write(&1_u8, Position::Shared)?;
        let mut window = Window::<u8>::new(world, 1)?;
        window.lock(other, |epoch| epoch.put(&1_u8, other, 0))?;
        let mut receive = world.irecv(vec![0_u8], other, 1)?;
        assert!(block_on(poll_once(&mut receive)).is_none());
        world.barrier()?;

        assert_eq!(thread_count(), before + 1);
        world.send(&1_u8, other, 1)?;
        assert_eq!(block_on(receive)?.0, [1]);
        Ok(file.close()?)
    });
}

/// A waker that calls MPI, as one does that polls its task at once.
struct Asker {
    comm: Comm<Multiple>,
    ask: fn(&Comm<Multiple>) -> oxmpi::Result<u8>,
}

impl Wake for Asker {
    fn wake(self: Arc<Self>) {
        let answer = (self.ask)(&self.comm).unwrap();
        self.comm.send(&answer, 0, 0).unwrap();
    }
}

/// Has a waker of rank 1 `ask` rank 2 a question, while all other threads wait in MPI. Over a
/// network, those two ranks need the thread that is inside the waker to make their connection.
fn ask_in_a_waker(ask: fn(&Comm<Multiple>) -> oxmpi::Result<u8>) {
    launch_multiple(3, |world| {
        let comm = world.duplicate()?;
        match world.rank() {
            0 => {
                world.recv_one::<u8>(1, 0)?;
                world.send(&0_u8, 1, 0)?;
                assert_eq!(comm.recv_one::<u8>(1, 0)?.0, 21);
                world.send(&0_u8, 1, 1)?;
            }
            1 => {
                let waker = Waker::from(Arc::new(Asker { comm, ask }));
                let mut receive = world.irecv(vec![0_u8], 0, 0)?;
                let poll = pin!(&mut receive).poll(&mut Context::from_waker(&waker));
                assert!(poll.is_pending());
                world.send(&0_u8, 0, 0)?;
                world.recv_one::<u8>(0, 1)?;
                receive.wait()?;
            }
            _ => comm.send(&(comm.recv_one::<u8>(1, 0)?.0 + 1), 1, 0)?,
        }
        Ok(())
    });
}

fn ask_and_wait(comm: &Comm<Multiple>) -> oxmpi::Result<u8> {
    comm.send(&20_u8, 2, 0)?;
    Ok(comm.recv_one(2, 0)?.0)
}

#[test]
fn a_waker_may_wait_for_another_rank() {
    ask_in_a_waker(ask_and_wait);
}

#[test]
fn a_waker_may_poll_for_another_rank() {
    ask_in_a_waker(|comm| {
        let _sending = comm.isend(vec![20_u8], 2, 0)?;
        while comm.try_probe::<u8>(2, 0)?.is_none() {}
        Ok(comm.recv_one(2, 0)?.0)
    });
}

#[test]
fn a_slow_waker_is_no_deadlock() {
    ask_in_a_waker(|comm| {
        // This is longer than a deadlock takes to be reported.
        std::thread::sleep(Duration::from_secs(4));
        ask_and_wait(comm)
    });
}
