//! The conformance kit, on the installed library.

#[test]
fn it_conforms() {
    oxmpi_transport_testkit::conform_component(&oxmpi_transport_ofi::Ofi, 3, 1);
}
