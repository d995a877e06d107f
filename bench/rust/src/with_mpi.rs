//! The benchmark on the `mpi` crate.

mod harness;

use mpi::collective::SystemOperation;
use mpi::request::multiple_scope;
use mpi::topology::{Process, SimpleCommunicator};
use mpi::traits::*;

struct Pair<'a>(&'a SimpleCommunicator, Process<'a>);

impl harness::Api for Pair<'_> {
    fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    fn send(&self, data: &[f64], tag: i32) {
        self.1.send_with_tag(data, tag);
    }

    fn recv(&self, into: &mut [f64], tag: i32) {
        self.1.receive_into_with_tag(into, tag);
    }

    fn send_pieces(&self, data: &[f64], piece: usize) {
        multiple_scope(data.len() / piece, |scope, requests| {
            for piece in data.chunks(piece) {
                requests.add(self.1.immediate_send_with_tag(scope, piece, 2));
            }
            requests.wait_all(&mut Vec::new());
        });
    }

    fn recv_pieces(&self, into: &mut [f64], piece: usize) {
        multiple_scope(into.len() / piece, |scope, requests| {
            for piece in into.chunks_mut(piece) {
                requests.add(self.1.immediate_receive_into_with_tag(scope, piece, 2));
            }
            requests.wait_all(&mut Vec::new());
        });
    }

    fn sum(&self, data: &[f64], into: &mut [f64]) {
        self.0.all_reduce_into(data, into, SystemOperation::sum());
    }
}

fn main() {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    harness::run(&Pair(&world, world.process_at_rank(world.rank() ^ 1)));
}
