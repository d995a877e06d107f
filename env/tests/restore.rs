//! The calls that change the process's own environment, alone in a test binary.

use oxmpi_env::{Environment, Overwrite, handoff, process};

#[test]
fn a_restarted_process_takes_over_the_new_environment() {
    let directory = tempfile::tempdir().unwrap();
    let file = handoff::path(directory.path(), 7, 0);
    let mut env = Environment::default();
    env.set("PMI_PORT", "new\nline").unwrap();
    handoff::write(&file, &env).unwrap();
    process::put("PMI_PORT", None::<&str>, Overwrite::Yes).unwrap();
    process::set_default("PMI_PORT", "default").unwrap();
    assert_eq!(std::env::var("PMI_PORT").unwrap(), "");
    handoff::restore(&file).unwrap();
    assert_eq!(std::env::var("PMI_PORT").unwrap(), "new\nline");
    assert!(!file.exists());
}

#[test]
fn c_code_may_read_the_environment_while_it_grows() {
    process::set_default("STEADY", "value").unwrap();
    std::thread::scope(|threads| {
        let writer = threads.spawn(|| {
            (0..1000).try_for_each(|number| process::set_default(format!("NEW_{number}"), "1"))
        });
        while !writer.is_finished() {
            // SAFETY: no list or string of the environment is ever freed.
            let value = unsafe { libc::getenv(c"STEADY".as_ptr()).as_ref() };
            assert_eq!(value, Some(&(b'v' as _)));
        }
        writer.join().unwrap().unwrap();
    });
    let child = std::process::Command::new("printenv")
        .arg("NEW_999")
        .output();
    assert_eq!(child.unwrap().stdout, b"1\n");
}
