//! `oxmpi info` and `oxmpi check`.

use oxmpi_env::settings;
use oxmpi_test_support::Hosts;
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list}"))
}

#[test]
fn info_has_every_setting_and_tries_the_transports() {
    let Some(sandbox) = Sandbox::with("") else {
        return;
    };
    let variables = "OXMPI_TRANSPORT_EXCLUDE=udp OXMPI_LAUNCH_WIDTH=0 OXMPI_VERBOS=1";
    let info = parsed(&sandbox.run(&format!("{variables} oxmpi info --json")));
    let text = sandbox.run("oxmpi info");
    for setting in settings::ALL {
        assert_eq!(
            named(&info["settings"], setting.name)["about"],
            setting.about
        );
        assert!(text.contains(&format!("  {}=", setting.name)), "{text}");
    }
    let state = |name| json!(["value", "set"].map(|key| &named(&info["settings"], name)[key]));
    assert_eq!(state("OXMPI_TRANSPORT_EXCLUDE"), json!(["udp", true]));
    assert_eq!(state("OXMPI_LINK_TIMEOUT"), json!(["30", false]));
    assert_eq!(
        info["warnings"],
        json!([
            r#"OXMPI_LAUNCH_WIDTH is "0", but must be a whole number above 0"#,
            "OXMPI_VERBOS is not a setting; did you mean OXMPI_VERBOSE?"
        ])
    );
    let available =
        ["shm", "tcp", "udp"].map(|name| &named(&info["transports"], name)["available"]);
    assert_eq!(available, [true, true, false]);
    assert_eq!(
        named(&info["transports"], "udp")["detail"],
        "is not tried: it is in OXMPI_TRANSPORT_EXCLUDE"
    );
    assert!(info["topology"]["threads"].as_u64() >= Some(1));
    assert_eq!(sandbox.run("oxmpi info --prefix"), "P");
}

#[test]
fn info_survives_transports_that_do_not_open() {
    let Some(sandbox) = Sandbox::with("") else {
        return;
    };
    let text = sandbox.run("OXMPI_TRANSPORT_INCLUDE=pigeon oxmpi info");
    assert!(
        text.contains(r#""pigeon", which is not a transport"#),
        "{text}"
    );
}

/// Each link's ends and transport, once its figures are seen to be numbers above 0.
fn links(report: &Value, kind: &str) -> Vec<String> {
    let describe = |link: &Value| {
        assert!(
            link["latency_us"].as_f64() > Some(0.0) && link["bandwidth_mb_s"].as_f64() > Some(0.0)
        );
        ["from", "to", "transport"]
            .map(|key| link[key].as_str().unwrap())
            .join(" ")
    };
    report[kind]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

#[test]
fn check_tests_this_host_with_no_compiler() {
    let Some(sandbox) = Sandbox::with("") else {
        return;
    };
    let text = sandbox.run("PATH= \"$PREFIX/bin/oxmpi\" check");
    assert!(
        text.contains(" shm ") && text.contains("\nok: 2 rank(s) on 1 host(s)"),
        "{text}"
    );
    let refusal = sandbox.run("oxmpi check true || :");
    assert!(refusal.contains("takes only options"), "{refusal}");
}

#[test]
fn check_measures_each_pair_of_hosts() {
    let Some(hosts) = Hosts::up(3) else { return };
    let report = parsed(&hosts.run("oxmpi check -hosts host1,host2,host3 --json"));
    assert_eq!(
        links(&report, "within_hosts"),
        ["host1 host1 shm", "host2 host2 shm", "host3 host3 shm"]
    );
    assert_eq!(
        links(&report, "between_hosts"),
        ["host1 host2 tcp", "host1 host3 tcp", "host2 host3 tcp"]
    );
    let script = "OXMPI_TRANSPORT_INCLUDE=udp oxmpi check --json -N 1 -hosts host2,host3";
    let report = parsed(&hosts.run(script));
    assert_eq!(report["ranks"], 2);
    assert_eq!(links(&report, "between_hosts"), ["host2 host3 udp"]);
}
