//! The benchmark on the `oxmpi` crate.

mod harness;

use oxmpi::Comm;
use oxmpi::op::Sum;

struct Pair<'a>(&'a Comm, usize);

impl harness::Api for Pair<'_> {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn send(&self, data: &[f64], tag: i32) {
        self.0.send(data, self.1, tag).unwrap();
    }

    fn recv(&self, into: &mut [f64], tag: i32) {
        self.0.recv(into, self.1, tag).unwrap();
    }

    fn send_pieces(&self, data: &[f64], piece: usize) {
        let sent = self.0.scope(|scope| {
            for piece in data.chunks(piece) {
                scope.isend(piece, self.1, 2)?;
            }
            Ok(())
        });
        sent.unwrap();
    }

    fn recv_pieces(&self, into: &mut [f64], piece: usize) {
        let received = self.0.scope(|scope| {
            for piece in into.chunks_mut(piece) {
                scope.irecv(piece, self.1, 2)?;
            }
            Ok(())
        });
        received.unwrap();
    }

    fn sum(&self, data: &[f64], into: &mut [f64]) {
        self.0.allreduce(data, into, Sum).unwrap();
    }
}

fn main() -> oxmpi::Result<()> {
    let world = oxmpi::init()?;
    harness::run(&Pair(&world, world.rank() ^ 1));
    world.finalize()
}
