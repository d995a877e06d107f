//! A failure in each of the library's calls. No other test may share this process.

use std::path::Path;

use oxmpi_transport_tagged_testkit::inject_failures;
use oxmpi_transport_ucx::Ucx;

const CALLS: &[&str] = &[
    "ucp_config_read",
    "ucp_config_modify",
    "ucp_init_version",
    "ucp_worker_create",
    "ucp_worker_get_efd",
    "ucp_worker_get_address",
    "ucp_worker_arm",
    "ucp_ep_create",
    "ucp_tag_send_nbx",
    "ucp_tag_send_nbx!",
    "ucp_tag_recv_nbx",
    "ucp_tag_recv_nbx!",
    "ucp_ep_close_nbx",
];

#[test]
fn each_failure_is_named_and_leaks_nothing() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interposer.c");
    let (variable, error) = ("OXMPI_UCX_LIBRARY", "Out of memory");
    // SAFETY: this is the only test here.
    unsafe { inject_failures(&Ucx, &source, variable, CALLS, error) };
}
