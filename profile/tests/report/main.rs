//! Reports on made-up jobs, whose right answers are known.

mod browser;
mod job;

use std::fs;
use std::os::unix::fs::symlink;

use job::{Job, MS};
use oxmpi_profile::{Collector, Folder, Report};
use serde_json::{Value, json};
use tempfile::TempDir;

const ODD_NAMES: Job = Job {
    command: &["./a\u{1b}[2J\nb", "</script><img src=x>", "\"é\" \u{202e}"],
    communicator: "<b>rows</b>\r\u{7}<!--",
    ..Job::SMALL
};

fn written(report: &Report) -> TempDir {
    let folder = TempDir::new().unwrap();
    Folder::prepare(folder.path().into())
        .unwrap()
        .write(report)
        .unwrap();
    folder
}

fn read(folder: &TempDir, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.path().join(name)).unwrap()).unwrap()
}

#[test]
fn the_summary_names_the_late_rank() {
    insta::assert_snapshot!(Job::SMALL.report().summary());
}

#[test]
fn the_summary_of_a_thousand_ranks_on_ten_clocks_is_short() {
    let late = |step| [613, 7, 613][step as usize % 3];
    insta::assert_snapshot!(
        Job {
            ranks: 1000,
            late,
            ..Job::SMALL
        }
        .report()
        .summary()
    );
}

#[test]
fn the_summary_tells_of_ranks_that_failed_and_of_spawned_ones() {
    let mut collector = Collector::default();
    Job::SMALL.start(&mut collector);
    Job {
        ranks: 3,
        steps: 20,
        ..Job::SMALL
    }
    .run(&mut collector, 1);
    for rank in 1..4 {
        let mut recording = Job::SMALL.recording(rank);
        recording.was_cut_short = true;
        collector.add(0, rank, recording);
    }
    insta::assert_snapshot!(collector.finish().unwrap().summary());
}

#[test]
fn names_stay_text_on_the_terminal_and_in_the_files() {
    let report = ODD_NAMES.report();
    insta::assert_snapshot!(report.summary());
    let folder = written(&report);
    let page = fs::read_to_string(folder.path().join("oxmpi-profile.html")).unwrap();
    assert!(
        ["<img", "<b>", "<!--"]
            .iter()
            .all(|tag| !page.contains(tag))
    );
    assert_eq!(page.matches("</script>").count(), 3);
    let figures = read(&folder, "oxmpi-profile.json");
    assert_eq!(figures["programs"][0]["command"], json!(ODD_NAMES.command));
}

#[test]
fn sampling_keeps_the_shares_of_two_late_ranks() {
    let late = |step| if step % 4 == 0 { 1 } else { 3 };
    let report = Job {
        steps: 100_000,
        late,
        ..Job::SMALL
    }
    .report();
    let figures = serde_json::to_value(report).unwrap();
    assert_eq!(figures["arrivals_are_sampled"], true);
    assert_eq!(figures["calls"][1]["count"], 400_000);
    for (place, rank, steps) in [(0, 3, 75_000), (1, 1, 25_000)] {
        let wait = &figures["waits"][place];
        let ratio = wait["time"].as_f64().unwrap() / (steps * 3 * 6 * MS) as f64;
        assert!(
            wait["rank"] == rank && (0.9..1.1).contains(&ratio),
            "{wait}"
        );
    }
}

#[test]
fn the_trace_has_each_call_on_one_clock() {
    let trace = read(
        &written(
            &Job {
                ranks: 101,
                steps: 1,
                ..Job::SMALL
            }
            .report(),
        ),
        "oxmpi-trace.json",
    );
    assert_eq!(
        trace["otherData"],
        json!({ "format": "oxmpi-profile", "version": 1 })
    );
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!(
        events.iter().filter(|event| event["ph"] == "X").count(),
        202
    );
    let args = json!({ "communicator": "MPI_COMM_WORLD", "waited_us": 6000.0, "waited_for": "2" });
    let last = json!({ "ph": "X", "name": "MPI_Allreduce", "pid": 101, "tid": 101, "ts": 3500.0, "dur": 6500.0, "args": args });
    assert_eq!(events.last(), Some(&last));
}

#[test]
fn a_folders_other_files_are_left_alone() {
    let folder = TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("notes"), "mine").unwrap();
    symlink("notes", path("oxmpi-trace.json")).unwrap();
    for _ in 0..2 {
        Folder::prepare(path(""))
            .unwrap()
            .write(&Job::SMALL.report())
            .unwrap();
    }
    assert_eq!(fs::read_to_string(path("notes")).unwrap(), "mine");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 4);

    fs::create_dir_all(path("taken/oxmpi-profile.html")).unwrap();
    let refusal = |name| format!("{:#}", Folder::prepare(path(name)).err().unwrap());
    let refusals = ["notes", "notes/below", "taken"].map(refusal).join("\n");
    insta::assert_snapshot!(refusals.replace(folder.path().to_str().unwrap(), "DIR"));
}
