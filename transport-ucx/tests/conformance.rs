//! The shared checks, on the installed library.

use oxmpi_transport_tagged_testkit::{conform, is_installed, run_jobs};
use oxmpi_transport_ucx::Ucx;

#[test]
fn it_conforms() {
    if is_installed(&Ucx) {
        conform(&Ucx);
    }
}

#[test]
#[ignore = "heavy"]
fn jobs_run_across_two_hosts() {
    if is_installed(&Ucx) {
        run_jobs("ucx");
    }
}
