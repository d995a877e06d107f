//! Whole MPI jobs, across two test hosts.

use std::path::Path;
use std::process::Command;

use oxmpi_test_support::{prefix, require_namespaces};

/// Runs `programs/jobs.sh` for `transport`, with the installation in `OXMPI_TEST_PREFIX`.
///
/// # Panics
/// If a job goes wrong.
pub fn run_jobs(transport: &str) {
    let (Some(prefix), Some(())) = (prefix(), require_namespaces("")) else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/jobs.sh");
    let mut command = Command::new(script);
    let output = command
        .arg(transport)
        .arg(prefix)
        .current_dir(&folder)
        .output()
        .unwrap();
    let expected = format!(
        "{transport} is loaded\nstarted\ndeclined: cannot load libabsent.so\n{}\
         the data crossed the network\n\
         a stopped rank is not dead\n\
         the {transport} link from rank 0 on host1 to rank 1 on host2 is down\n",
        "ok\n".repeat(9)
    );
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        expected,
        "{errors}"
    );
    assert!(output.status.success(), "{errors}");
}
