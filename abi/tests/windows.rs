//! Windows in which a target has direct origins and served ones at once.

mod common;

use std::process::Command;

use common::hosts::root;
use common::{output, prefix};

#[test]
fn the_cases_pass_with_some_ranks_on_each_of_two_hosts() {
    let Some(prefix) = prefix() else { return };
    let folder = tempfile::tempdir().unwrap();
    for case in ["window_accesses", "window_epochs"] {
        let program = folder.path().join(case);
        let mut compiler = Command::new(prefix.join("bin/mpicc"));
        compiler.arg(root().join(format!("tests/cases/{case}.c")));
        output(compiler.args(["-O1", "-pthread", "-o"]).arg(&program));
        let options = "-launcher fork -iface lo -localhost 127.0.0.1 -hosts a:2,b:2 -n 4";
        let mut launcher = Command::new(prefix.join("bin/mpiexec"));
        launcher.args(options.split(' ')).arg(&program);
        assert_eq!(output(&mut launcher), "ok\n", "{case}");
    }
}
