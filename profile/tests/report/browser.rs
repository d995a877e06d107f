//! The page in a real browser.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use oxmpi_test_support::require;

use crate::job::Job;
use crate::{ODD_NAMES, written};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --window-size=1400,1000 --dump-dom";

#[test]
#[ignore = "heavy"]
fn the_page_of_a_thousand_ranks_draws_zooms_and_answers_the_pointer() {
    let has_chromium = Command::new("chromium").arg("--version").output().is_ok();
    if require(has_chromium, "chromium").is_none() {
        return;
    }
    let folder = written(
        &Job {
            ranks: 1000,
            late: |_| 613,
            ..ODD_NAMES
        }
        .report(),
    );
    let page = folder.path().join("oxmpi-profile.html");
    let probe = format!("<script>{}</script>", include_str!("probe.js"));
    fs::write(&page, fs::read_to_string(&page).unwrap() + &probe).unwrap();

    let mut browser = Command::new("timeout");
    browser
        .args(["200", "chromium"])
        .args(FLAGS.split_whitespace());
    // As root, it starts only without its sandbox.
    browser.args((fs::metadata(&page).unwrap().uid() == 0).then_some("--no-sandbox"));
    browser.arg(format!(
        "--user-data-dir={}/browser",
        folder.path().display()
    ));
    let output = browser.arg(&page).output().unwrap();
    let document = String::from_utf8(output.stdout).unwrap();
    let findings = document
        .split_once(r#"<pre class="seen">"#)
        .and_then(|(_, rest)| rest.split_once("</pre>"));
    let errors = String::from_utf8_lossy(&output.stderr);
    insta::assert_snapshot!(
        findings
            .unwrap_or_else(|| panic!("the probe did not finish: {errors}"))
            .0
    );
}
