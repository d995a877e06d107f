//! Sends to a rank that is outside MPI, and whose socket is full.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use oxmpi::launch;

use crate::support;

#[test]
fn all_work_over_tcp() {
    support::over_tcp("busy_peer::", "over_tcp");
}

struct Reporter(mpsc::Sender<()>);

impl Wake for Reporter {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap();
    }
}

#[test]
fn each_pending_send_is_woken_and_dropping_the_others_does_not_wait() {
    const FLOOD: usize = 20_000;
    launch(2, |world| {
        if world.rank() == 1 {
            let folder = tempfile::tempdir()?;
            let go = folder.path().join("go");
            world.send_value(&go, 0, 0)?;
            while !go.exists() {
                std::thread::sleep(Duration::from_millis(1));
            }
            (0..FLOOD).try_for_each(|_| world.recv_vec::<u8>(0, 0).map(drop))?;
            return Ok(world.barrier()?);
        }
        let (go, _) = world.recv_value::<PathBuf>(1, 0)?;
        let sends = (0..FLOOD).map(|_| world.isend(vec![0_u8; 1000], 1, 0));
        let mut sends = sends.collect::<Result<Vec<_>, _>>()?;
        // The kernel finds more room for a while. Once it has none, the first sends are pending too.
        for _ in 0..60 {
            std::thread::sleep(Duration::from_millis(5));
            world.try_probe::<u8>(1, 0)?;
        }
        sends.truncate(100);
        let (sender, wakes) = mpsc::channel();
        let mut pending = 0;
        for send in &mut sends {
            let waker = Waker::from(Arc::new(Reporter(sender.clone())));
            let poll = pin!(send).poll(&mut Context::from_waker(&waker));
            pending += usize::from(poll.is_pending());
        }
        std::fs::write(go, "")?;
        drop(sender);
        assert_eq!(wakes.iter().count(), pending);
        Ok(world.barrier()?)
    });
}
