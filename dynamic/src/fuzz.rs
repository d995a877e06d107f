//! The fuzz target for port names, which users copy between programs.

use oxmpi_process::ErrorClass;
use oxmpi_test_support::fuzz::{self, Bytes, mutations};

use crate::port_name::PortName;

#[test]
fn a_port_name_is_read_or_refused() {
    let samples = [
        "oxmpi/1/2/3/::1",
        " oxmpi/0123456789abcdef0123456789abcdef/f/65535/192.0.2.1,2001:db8::7,::ffff:192.0.2.2\n",
    ];
    fuzz::run(mutations(samples), |Bytes(text)| {
        let outcome = PortName::decode(&text);
        match &outcome {
            Ok(name) => assert_eq!(&PortName::decode(name.encode().as_bytes()).unwrap(), name),
            Err(error) => assert_eq!(error.class(), ErrorClass::Port),
        }
        outcome.is_ok()
    });
}
