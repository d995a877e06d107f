//! A closure's failure reaches the user, even if other ranks keep its rank from going on.

use oxmpi::op::Sum;
use oxmpi::{Any, Comm, ErrorClass, Window, launch, try_launch};

use crate::assert_fails;

/// Fails with a message that has "99" in it.
fn fail(world: &Comm) -> oxmpi::Result<()> {
    world.send(&0, 99, 0)
}

fn fail_during_a_collective(world: &Comm) -> oxmpi::Result<()> {
    let mut sum = 1;
    world.scope(|scope| {
        scope.iallreduce_in_place(&mut sum, Sum)?;
        fail(world)
    })
}

#[track_caller]
fn assert_shown(job: oxmpi::Result<()>, place: &str) {
    let message = job.unwrap_err().to_string();
    let start = format!("oxmpi: rank 0 failed in {place}");
    let is_it = |line: &str| line.contains(&start) && line.contains("99");
    assert!(message.lines().any(is_it), "{message}");
}

#[test]
fn a_scopes_error_is_shown_if_its_collective_never_ends() {
    let stuck = try_launch(2, |world| match world.rank() {
        0 => Ok(fail_during_a_collective(world)?),
        _ => Ok(world.recv_one::<u8>(Any, 0).map(drop)?),
    });
    assert_shown(stuck, "a scope");
}

#[test]
fn a_scopes_error_is_returned_once_its_collective_has_ended() {
    launch(2, |world| {
        assert_fails(fail_during_a_collective(world), ErrorClass::Rank, "99");
        Ok(())
    });
}

#[test]
fn an_epochs_error_is_shown_if_its_fence_never_ends() {
    let stuck = try_launch(2, |world| {
        let mut window = Window::<u8>::new(world, 1)?;
        Ok(window.fence(|_| match world.rank() {
            0 => fail(world),
            _ => world.recv_one::<u8>(Any, 0).map(drop),
        })?)
    });
    assert_shown(stuck, "a window's epoch");
}
