//! Rust programs with a C library that was linked against `libmpi.so.12`.

use std::path::{Path, PathBuf};
use std::process::Command;

use oxmpi_test_support::{prefix, root};

use crate::support::{outcome, output, tests};

/// Names the library, in the copy of a test that loads it.
const LIBRARY: &str = "OXMPI_TEST_SOLVER";

fn source(name: &str) -> PathBuf {
    root().join("mpi/tests/jobs/c_library").join(name)
}

fn build_solver(folder: &Path) -> Option<PathBuf> {
    let (mut mpicc, library) = (
        Command::new(prefix()?.join("bin/mpicc")),
        folder.join("libsolver.so"),
    );
    output(
        mpicc
            .args(["-shared", "-fPIC", "-o"])
            .arg(&library)
            .arg(source("solver.c")),
    );
    Some(library)
}

/// In the first process, builds the library and gives how a copy of the test ends. The copy runs `body`.
fn with_solver(body: impl FnOnce(&libloading::Library)) -> Option<(bool, String)> {
    if let Some(path) = std::env::var_os(LIBRARY) {
        // SAFETY: the library has no initialisers, and stays loaded.
        body(Box::leak(Box::new(
            unsafe { libloading::Library::new(path) }.unwrap(),
        )));
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut copy = tests(&[std::thread::current().name().unwrap()]);
    Some(outcome(copy.env(LIBRARY, build_solver(folder.path())?)))
}

/// Calls a function of `solver.c`, whose types the caller repeats.
macro_rules! solver {
    ($library:expr, $name:ident($($value:expr => $type:ty),*) -> $result:ty) => {
        // SAFETY: those are the function's types, and an array has room for every rank.
        unsafe {
            let name = stringify!($name).as_bytes();
            $library.get::<extern "C" fn($($type),*) -> $result>(name).unwrap()($($value),*)
        }
    };
}

#[test]
#[cfg(feature = "c-api")]
fn both_languages_see_the_same_ranks() {
    use oxmpi::RawComm;

    let ended = with_solver(|library| {
        oxmpi::launch(5, |world| {
            let part = world.split(world.rank() % 2, 0)?;
            for comm in [world, &part, world.alone()] {
                let mut ranks = [-1; 5];
                let size = solver!(library, solver_ranks(comm.as_raw() => RawComm, ranks.as_mut_ptr() => *mut i32) -> i32);
                assert_eq!(
                    ranks[..size as usize],
                    comm.allgather_one(comm.rank() as i32)?
                );
            }
            let raw = solver!(library, solver_reversed() -> RawComm);
            // SAFETY: the library has given it away, and the borrower is dropped first.
            let (reversed, borrowed) = unsafe { (world.own_raw(raw)?, world.borrow_raw(raw)?) };
            assert_eq!([reversed.rank(), borrowed.rank()], [4 - world.rank(); 2]);
            drop(borrowed);
            match world.rank() {
                0 => solver!(library, solver_send(raw => RawComm, 2.5 => f64, 0 => i32) -> ()),
                4 => assert_eq!(reversed.recv_one::<f64>(4, 5)?.0, 2.5),
                _ => {}
            }
            drop(reversed);
            for bad in [raw, 0] {
                // SAFETY: it is no communicator, so nothing is borrowed.
                assert!(unsafe { world.borrow_raw(bad) }.is_err());
            }
            Ok(())
        })
    });
    assert!(ended.iter().all(|(succeeded, _)| *succeeded), "{ended:?}");
}

#[test]
#[cfg(feature = "c-api")]
fn rust_joins_a_world_that_c_started() {
    let ended = with_solver(|library| {
        solver!(library, solver_start() -> ());
        // SAFETY: there is no other world, and one thread calls MPI.
        let world: oxmpi::World = unsafe { oxmpi::World::from_c() }.unwrap();
        world.barrier().unwrap();
        solver!(library, solver_end() -> ());
        assert!(world.barrier().is_err());
    });
    assert!(ended.iter().all(|(succeeded, _)| *succeeded), "{ended:?}");
}

#[test]
#[cfg(not(feature = "c-api"))]
fn without_the_feature_a_library_loaded_later_is_refused() {
    let ended = with_solver(|library| solver!(library, solver_start() -> ()));
    if let Some((succeeded, text)) = ended {
        assert!(!succeeded && text.contains("feature \"c-api\""), "{text}");
    }
}

/// Link-time optimisation must keep the symbols that only the library uses.
#[test]
#[ignore = "heavy"]
fn a_project_links_the_library_with_no_build_script() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    if build_solver(folder).is_none() {
        return;
    }
    let manifest = format!(
        r#"package = {{ name = "user", edition = "2024" }}
        bin = [{{ name = "user", path = {:?} }}]
        dependencies.oxmpi = {{ path = {:?}, features = ["c-api"] }}
        profile.dev = {{ lto = "fat", debug = false }}
        [workspace]"#,
        source("user.rs"),
        root().join("mpi"),
    );
    std::fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    std::fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["run", "--quiet", "--offline"])
        .current_dir(folder);
    cargo.env(
        "CARGO_TARGET_DIR",
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("c-library"),
    );
    let text = output(cargo.envs([("LIBRARY_PATH", folder), ("LD_LIBRARY_PATH", folder)]));
    assert_eq!(text, "2 [0, 1, -1, -1]\n".repeat(4));
}
