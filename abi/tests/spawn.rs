//! What must still work after a parent has freed its records of its children.

use oxmpi_test_support::Workshop;

#[test]
fn a_deadlock_is_ended_after_children_have_been_forgotten() {
    let Some(workshop) = Workshop::with(&["abi/tests/programs/spawn_then_hang.c"]) else {
        return;
    };
    let (_, printed) = workshop.run("timeout 120 mpiexec ./spawn_then_hang || echo status $?");
    assert!(printed.contains("deadlock"), "{printed}");
    assert!(!printed.contains("status 124"), "{printed}");
}
