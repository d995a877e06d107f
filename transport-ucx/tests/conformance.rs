//! The conformance kit, on the installed library.

#[test]
fn it_conforms() {
    oxmpi_transport_testkit::conform_component(&oxmpi_transport_ucx::Ucx, 3, 1);
}
