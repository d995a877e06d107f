#![doc = include_str!("../README.md")]

mod injection;
mod jobs;
mod scenarios;

pub use injection::inject_failures;
pub use jobs::run_jobs;
pub use scenarios::conform;

/// Skips the test unless the library of `component` can be loaded. Any other refusal is a failure.
pub fn is_installed(component: &dyn oxmpi_transport::Component) -> bool {
    let refusal = oxmpi_transport_testkit::open_ranks(component, 1, |_| {}).err();
    let refusal = refusal.map(|cause| cause.to_string()).unwrap_or_default();
    oxmpi_test_support::require(
        !refusal.starts_with("cannot load"),
        &format!("a library: {refusal}"),
    )
    .is_some()
}
