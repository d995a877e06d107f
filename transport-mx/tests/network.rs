//! The transport's networks, side by side in one process.

use oxmpi_transport_mock::trial::Mock;
use oxmpi_transport_mx::Mx;
use oxmpi_transport_testkit::{conform_component, open_ranks};

const FILE: &str = "libmx_mock.so";
const VARIABLE: &str = "OXMPI_MX_LIBRARY";

#[test]
fn it_conforms() {
    let mock = Mock::unless_sdk(FILE, VARIABLE);
    conform_component(&Mx, 3, 1);
    assert_eq!(mock.live(), 0);
}

#[test]
fn each_failure_is_named_and_leaks_nothing() {
    let calls = [
        ("mx_init", "MX_NO_DEV"),
        ("mx_open_endpoint", "MX_FAILURE"),
        ("mx_get_endpoint_addr", "MX_FAILURE"),
        ("mx_decompose_endpoint_addr", "MX_FAILURE"),
        ("mx_connect", "MX_FAILURE"),
        ("mx_isend", "MX_FAILURE"),
        ("mx_isend.status", "MX_STATUS_ABORTED"),
        ("mx_issend", "MX_FAILURE"),
        ("mx_irecv", "MX_FAILURE"),
        ("mx_irecv.status", "MX_STATUS_ABORTED"),
        ("mx_test_any", "MX_FAILURE"),
        ("mx_cancel", "MX_FAILURE"),
        ("mx_close_endpoint", "MX_FAILURE"),
        ("mx_finalize", "MX_FAILURE"),
    ];
    Mock::load(FILE, VARIABLE).fail_each(&Mx, &calls);
}

#[test]
fn the_card_is_a_nic_id_and_an_endpoint_id() {
    let _mock = Mock::unless_sdk(FILE, VARIABLE);
    let networks = open_ranks(&Mx, 2, |_| {}).unwrap();
    assert_eq!(
        networks[0].address().len(),
        size_of::<u64>() + size_of::<u32>()
    );
    assert_ne!(networks[0].address(), networks[1].address());
}
