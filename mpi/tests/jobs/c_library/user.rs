//! A program that links the C library, built as a project of its own.

use oxmpi::RawComm;

#[link(name = "solver")]
unsafe extern "C" {
    fn solver_ranks(comm: RawComm, ranks: *mut i32) -> i32;
}

fn main() {
    oxmpi::launch(4, |world| {
        let half = world.split(world.rank() % 2, 0)?;
        let mut ranks = [-1; 4];
        // SAFETY: there is room for every rank.
        let size = unsafe { solver_ranks(half.as_raw(), ranks.as_mut_ptr()) };
        println!("{size} {ranks:?}");
        Ok(())
    });
}
