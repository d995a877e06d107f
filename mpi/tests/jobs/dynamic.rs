use oxmpi::op::Sum;
use oxmpi::{ErrorClass, Port, Program, launch, try_launch};

use crate::support::{on_loopback, output, refusal, tests};

#[test]
fn spawned_copies_come_to_the_same_closure() {
    on_loopback(|| {
        launch(2, |world| {
            let spawned;
            let other = match world.parent() {
                Some(parent) => parent,
                None => {
                    spawned =
                        world.spawn(&[Program::this(1), Program::this(2).current_dir("/")], 1)?;
                    &spawned
                }
            };
            let is_child = world.parent().is_some();
            assert_eq!(
                (world.size(), other.remote_size()),
                if is_child { (3, 2) } else { (2, 3) }
            );
            let is_at_top = std::env::current_dir()?.as_os_str() == "/";
            let all = other.merge(is_child)?;
            assert_eq!(all.allgather_one(u8::from(is_at_top))?, [0, 0, 0, 1, 1]);
            drop(all);
            Ok(other.disconnect()?)
        })
    });
}

#[test]
fn a_childs_failure_fails_the_launch() {
    on_loopback(|| {
        let failed = try_launch(1, |world| {
            assert!(world.parent().is_none(), "in the child");
            let missing = world.spawn(&[Program::new("/no/such/program", 1)], 0);
            assert_eq!(refusal(missing), ErrorClass::Spawn);
            assert_eq!(refusal(world.spawn(&[], 0)), ErrorClass::Arg);
            Ok(world.spawn(&[Program::this(1)], 0)?.barrier()?)
        });
        assert!(
            failed
                .unwrap_err()
                .to_string()
                .contains("panicked: in the child")
        );
    });
}

#[test]
fn a_lone_program_spawns_with_no_mpiexec() {
    const IS_ALONE: &str = "OXMPI_TEST_ALONE";
    if std::env::var_os(IS_ALONE).is_none() {
        let mut alone = tests(&["dynamic::a_lone_program_spawns_with_no_mpiexec"]);
        let text = output(alone.envs([(IS_ALONE, "1"), ("OXMPI_IFACE", "lo"), ("PATH", "")]));
        return assert_eq!(text.matches("ok. 1 passed").count(), 3, "{text}");
    }
    let world = oxmpi::init().unwrap();
    let sum = match world.parent() {
        Some(parent) => parent.allreduce_one(10, Sum),
        None => world
            .spawn(&[Program::this(2)], 0)
            .and_then(|children| children.allreduce_one(20, Sum)),
    };
    assert_eq!(sum.unwrap(), 20);
    world.finalize().unwrap();
}

#[test]
fn groups_meet_at_a_published_port() {
    on_loopback(|| {
        launch(4, |world| {
            let is_server = world.rank() < 2;
            let half = world.split(usize::from(is_server), 0)?;
            let mut port = (world.rank() == 1).then(|| Port::open(world)).transpose()?;
            port.iter_mut().try_for_each(|port| port.publish("ocean"))?;
            world.barrier()?;
            let other = match is_server {
                true => half.accept(port.as_ref(), 1)?,
                false => half.connect(&Port::lookup(world, "ocean")?, 0)?,
            };
            assert_eq!(
                other.allreduce_one(world.rank(), Sum)?,
                if is_server { 5 } else { 1 }
            );
            drop(port);
            world.barrier()?;
            assert_eq!(refusal(Port::lookup(world, "ocean")), ErrorClass::Name);
            assert_eq!(refusal(half.accept(None, 0)), ErrorClass::Port);
            Ok(())
        })
    });
}
