#![doc = include_str!("../README.md")]

mod injection;
mod jobs;
mod scenarios;

pub use injection::inject_failures;
pub use jobs::run_jobs;
pub use scenarios::conform;

/// Says whether a test can run. If not it is skipped, or fails under `OXMPI_TEST_FULL`.
pub fn require(is_there: bool, what: &str) -> bool {
    if !is_there {
        let is_full = std::env::var_os("OXMPI_TEST_FULL").is_some();
        assert!(!is_full, "this test needs {what}");
        println!("skipped: this test needs {what}");
    }
    is_there
}

/// As [`require`], for the library of `component`. Any other refusal is a failure.
pub fn is_installed(component: &dyn oxmpi_transport::Component) -> bool {
    let refusal = oxmpi_transport_testkit::open_ranks(component, 1, |_| {}).err();
    let refusal = refusal.map(|cause| cause.to_string()).unwrap_or_default();
    require(
        !refusal.starts_with("cannot load"),
        &format!("a library: {refusal}"),
    )
}
