//! A failure in each of the library's calls. No other test may share this process.

use std::path::Path;

use oxmpi_transport_ofi::Ofi;
use oxmpi_transport_tagged_testkit::inject_failures;

const CALLS: &[&str] = &[
    "fi_dupinfo",
    "fi_getinfo",
    "fi_fabric",
    "fi_domain",
    "fi_av_open",
    "fi_cq_open",
    "fi_control",
    "fi_endpoint",
    "fi_ep_bind",
    "fi_enable",
    "fi_getname",
    "fi_av_insert",
    "fi_trecv",
    "fi_trecv!",
    "fi_tinject",
    "fi_tsend",
    "fi_tsend!",
    "fi_tsendmsg",
    "fi_cq_read",
    "fi_cq_readerr",
    "fi_trywait",
    "fi_close",
];

#[test]
fn each_failure_is_named_and_leaks_nothing() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interposer.c");
    let (variable, error) = ("OXMPI_OFI_LIBRARY", "Cannot allocate memory");
    // SAFETY: this is the only test here.
    unsafe { inject_failures(&Ofi, &source, variable, CALLS, error) };
}
