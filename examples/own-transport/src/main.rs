//! Runs an MPI job over a transport that oxmpi does not have.
//!
//!     OXMPI_TRANSPORT_INCLUDE=datagrams cargo run
//!
//! Without the variable, ranks of one host choose shared memory.

mod datagrams;

use oxmpi::op::Sum;

fn main() -> oxmpi::Result<()> {
    oxmpi::add_transport(datagrams::Datagrams)?;
    oxmpi::launch(4, |world| {
        let mut sums = vec![0; 100_000];
        world.allreduce(&vec![world.rank(); sums.len()], &mut sums, Sum)?;
        assert!(sums.iter().all(|&sum| sum == 6));
        for (transport, bytes) in oxmpi::traffic()? {
            if world.rank() == 0 && bytes > 0 {
                println!("{transport} carried {bytes} bytes from rank 0");
            }
        }
        Ok(())
    });
    Ok(())
}
