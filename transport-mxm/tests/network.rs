//! The transport's networks, side by side in one process.

use oxmpi_transport_mock::trial::Mock;
use oxmpi_transport_mxm::Mxm;
use oxmpi_transport_testkit::{conform_component, open_ranks};

const FILE: &str = "libmxm_mock.so";
const VARIABLE: &str = "OXMPI_MXM_LIBRARY";

#[test]
fn it_conforms() {
    let mock = Mock::unless_sdk(FILE, VARIABLE);
    conform_component(&Mxm, 3, 1);
    assert_eq!(mock.live(), 0);
}

#[test]
fn each_failure_is_named_and_leaks_nothing() {
    let calls = [
        "mxm_config_read_opts",
        "mxm_init",
        "mxm_mq_create",
        "mxm_ep_create",
        "mxm_ep_get_address",
        "mxm_ep_connect",
        "mxm_req_send",
        "mxm_req_send.status",
        "mxm_req_recv",
        "mxm_req_recv.status",
        "mxm_progress",
        "mxm_ep_disconnect",
        "mxm_req_cancel_recv",
    ];
    Mock::load(FILE, VARIABLE).fail_each(&Mxm, &calls.map(|call| (call, "MXM_ERR_IO_ERROR")));
}

#[test]
fn an_old_library_is_refused() {
    let mock = Mock::load(FILE, VARIABLE);
    mock.fail("mxm_get_version");
    let fault = open_ranks(&Mxm, 1, |_| {}).err().unwrap();
    assert!(fault.to_string().starts_with("MXM is version 2.1"));
}

#[test]
fn the_defaults_never_override_the_user() {
    let _mock = Mock::load(FILE, VARIABLE);
    let defaults = [("MXM_TLS", "rc,dc,ud"), ("MXM_MEM_ALLOC", "mmap,libc,sysv")];
    for ((name, default), users) in defaults.into_iter().zip(["ud", "libc"]) {
        // SAFETY: the tests that use the environment take turns.
        unsafe { std::env::set_var(name, users) };
        open_ranks(&Mxm, 1, |_| {}).unwrap();
        assert_eq!(std::env::var(name).unwrap(), users);
        // SAFETY: likewise.
        unsafe { std::env::remove_var(name) };
        open_ranks(&Mxm, 1, |_| {}).unwrap();
        assert_eq!(std::env::var(name).unwrap(), default);
    }
}
