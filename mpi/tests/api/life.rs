//! The start and the end of MPI, in a world of one.

use std::process::Command;

use futures_lite::future::block_on;
use oxmpi::{ErrorClass, Selection};

use crate::assert_fails;

#[test]
fn handles_outlive_the_end_of_mpi() -> oxmpi::Result<()> {
    // A process starts MPI only once, so the test runs itself again in one of its own.
    const IS_ALONE: &str = "TEST_IS_ALONE";
    if std::env::var_os(IS_ALONE).is_none() {
        let test = [
            "--exact",
            "life::handles_outlive_the_end_of_mpi",
            "--nocapture",
        ];
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output = command.args(test).env(IS_ALONE, "1").output().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success() && stdout.contains("all dropped"),
            "{output:?}"
        );
        return Ok(());
    }
    let world = oxmpi::init_multiple()?;
    assert_fails(oxmpi::init(), ErrorClass::Other, "only once");
    assert_eq!(
        (world.rank(), world.size(), world.alone().size()),
        (0, 1, 1)
    );
    assert!(!oxmpi::processor_name()?.is_empty());

    let (comm, selection) = (world.duplicate()?, Selection::<u8>::strided(0, 2, 2)?);
    let [waited, dropped, awaited] = [1, 2, 3].map(|tag| comm.irecv(vec![0], 0, tag));
    let prepared = comm.barrier_init()?;
    comm.send(&1, 0, 4)?;
    let claimed = comm.claim::<i32>(0, 4)?;
    let sleeper = std::thread::spawn(move || block_on(awaited?));
    std::thread::sleep(std::time::Duration::from_millis(20));
    world.finalize()?;

    let over = "MPI has been finalized";
    assert_fails(sleeper.join().unwrap(), ErrorClass::Other, over);
    assert_fails(waited?.wait(), ErrorClass::Other, over);
    assert_fails(comm.send(&1, 0, 0), ErrorClass::Other, over);
    assert_fails(comm.barrier(), ErrorClass::Other, over);
    assert_fails(comm.duplicate(), ErrorClass::Other, over);
    assert_fails(prepared.start(), ErrorClass::Other, over);
    drop((dropped, claimed, selection, comm));
    println!("all dropped");
    Ok(())
}
