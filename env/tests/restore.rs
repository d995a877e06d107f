//! The calls that change the process's own environment, alone in a test binary.

use oxmpi_env::{Environment, Overwrite, handoff, process};

#[test]
fn a_restarted_process_takes_over_the_new_environment() {
    let directory = tempfile::tempdir().unwrap();
    let file = handoff::path(directory.path(), 7, 0);
    let mut env = Environment::default();
    env.set("PMI_PORT", "new\nline").unwrap();
    handoff::write(&file, &env).unwrap();
    // SAFETY: this is the only test in the process.
    unsafe {
        process::put("PMI_PORT", None::<&str>, Overwrite::Yes).unwrap();
        process::set_default("PMI_PORT", "default").unwrap();
        assert_eq!(std::env::var("PMI_PORT").unwrap(), "");
        handoff::restore(&file).unwrap();
    }
    assert_eq!(std::env::var("PMI_PORT").unwrap(), "new\nline");
    assert!(!file.exists());
}
