//! Output and input.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::ptr::{null, null_mut};

use crate::support::{HERE_AND_AWAY, Sandbox, eventually};

#[test]
fn lines_stay_whole() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "talk",
        "head -c 4000000 /dev/zero | tr '\\0' $PMI_RANK | fold -w 100000",
    );
    for hosts in HERE_AND_AWAY {
        let output = sandbox.output(&format!("mpiexec {hosts} -n 4 talk"));
        let mut lines: Vec<_> = output.lines().collect();
        lines.sort_unstable();
        let wanted = ["0", "1", "2", "3"].map(|digit| vec![digit.repeat(100_000); 40]);
        assert!(lines == wanted.concat(), "{hosts}");
    }
}

#[test]
fn bytes_pass_from_stdin_to_a_late_reader_unchanged() {
    let sandbox = Sandbox::new();
    sandbox.output("head -c 20000000 /dev/urandom >data");
    for hosts in HERE_AND_AWAY {
        sandbox.output(&format!(
            "cat data | mpiexec {hosts} -n 2 cat | (sleep 0.3; cmp - data)"
        ));
    }
}

#[test]
fn unread_output_holds_the_ranks_back_but_not_the_time_limit() {
    for hosts in HERE_AND_AWAY {
        let sandbox = Sandbox::new();
        sandbox.write("flood", "head -c 300000000 /dev/zero && touch done");
        let mut job = sandbox.start(&format!("mpiexec {hosts} -n 1 -timeout 2 flood"));
        assert_eq!(job.status(), Some(255));
        assert!(!sandbox.path("done").exists());
    }
}

#[test]
fn output_that_cannot_be_written_ends_the_job() {
    let sandbox = Sandbox::new();
    for hosts in HERE_AND_AWAY {
        assert_eq!(
            sandbox.failure(&format!("mpiexec {hosts} yes | head -1")),
            "141 "
        );
    }
    assert_eq!(
        sandbox.failure("mpiexec echo lost >/dev/full"),
        "255 mpiexec: cannot write to stdout: No space left on device (os error 28)"
    );
}

#[test]
fn patterns_label_lines_and_name_files() {
    let sandbox = Sandbox::new();
    let run =
        |options: &str| sandbox.sorted(&format!("mpiexec -launcher fork -hosts a,b {options}"));
    assert_eq!(
        run("-prepend-pattern '%g.%r@%h %p%%' printf 'x\\ny'"),
        "0.0@a 0%x|0.0@a 0%y|0.1@b 1%x|0.1@b 1%y"
    );
    assert_eq!(
        run("--tag-output -n 4 -output-from 1,3 echo x"),
        "[1] x|[3] x"
    );
    sandbox.write(
        "talk",
        "echo out $PMI_RANK; sleep 0.1; echo more; echo err >&2",
    );
    for _ in 0..2 {
        assert_eq!(
            run("-n 40 -outfile-pattern logs/%r -errfile-pattern %h.err talk"),
            ""
        );
    }
    assert_eq!(
        sandbox.output("cat logs/0 logs/39; wc -l <b.err"),
        "out 0\nmore\nout 39\nmore\n20\n"
    );
}

#[test]
fn a_filter_that_outlives_its_rank_is_heard_out() {
    let script = "mpiexec bash -c 'echo last > >(sleep 0.1; cat)'";
    assert_eq!(Sandbox::new().output(script), "last\n");
}

/// The user's end of a new terminal, and the program's.
fn open_terminal() -> [File; 2] {
    let (mut outer, mut inner) = (0, 0);
    // SAFETY: both places are valid, the rest may be null, and success gives two new descriptors.
    unsafe {
        assert_eq!(
            libc::openpty(&mut outer, &mut inner, null_mut(), null(), null()),
            0
        );
        [outer, inner].map(|fd| File::from_raw_fd(fd))
    }
}

#[test]
fn a_terminal_shows_progress_and_prompts_and_feeds_the_first_rank() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "slow",
        "#!/bin/sh\nuntil [ -e go ]; do sleep 0.05; done; shift 2; eval exec \"$*\"",
    );
    sandbox.write("ask", "printf 'name? '; read name; echo hello $name");
    let [mut screen, keyboard] = open_terminal();
    let mut job = sandbox
        .command("mpiexec -hosts far -iface lo -launcher-exec ./slow -n 1 ask : -n 1 true")
        .stdin(keyboard.try_clone().unwrap())
        .stdout(keyboard.try_clone().unwrap())
        .stderr(keyboard)
        .spawn()
        .unwrap();
    let (mut shown, mut keys) = (Vec::new(), screen.try_clone().unwrap());
    let mut expect = |text: &str| {
        while !shown.ends_with(text.as_bytes()) {
            screen
                .read_exact(std::slice::from_mut(shown.push_mut(0)))
                .unwrap();
        }
    };
    expect("0 of 1 hosts have started; waiting for far");
    sandbox.write("go", "");
    expect("name? ");
    keys.write_all(b"you\n").unwrap();
    expect("hello you");
    eventually(|| job.try_wait().unwrap().is_some());
    assert!(job.wait().unwrap().success());
}
