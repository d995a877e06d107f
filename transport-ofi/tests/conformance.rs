//! The shared checks, on the installed library.

use oxmpi_transport_ofi::Ofi;
use oxmpi_transport_tagged_testkit::{conform, is_installed, run_jobs};

#[test]
fn it_conforms() {
    if is_installed(&Ofi) {
        conform(&Ofi);
    }
}

#[test]
#[ignore = "heavy"]
fn jobs_run_across_two_hosts() {
    if is_installed(&Ofi) {
        run_jobs("ofi");
    }
}
