//! Help, manual pages and completions.

use insta::assert_snapshot;

use crate::sandbox::Sandbox;

#[test]
fn help() {
    let Some(sandbox) = Sandbox::with("") else {
        return;
    };
    let script =
        "for verb in run exec which info check; do oxmpi $verb -h; echo; done; mpicxx -help";
    assert_snapshot!(sandbox.run(script));
}

#[test]
fn every_program_has_a_page_that_groff_accepts() {
    let Some(sandbox) = Sandbox::with("groff") else {
        return;
    };
    let text = sandbox.run(
        r#"cd "$PREFIX/bin"
           for name in * oxmpi-run; do groff -man -Tascii -P-cbou -rLL=200n "../share/man/man1/$name.1"; done"#,
    );
    assert!(!text.contains("troff:"), "{text}");
    let options = oxmpi_hydra::GROUPS.iter().flat_map(|(_, specs)| *specs);
    for option in options {
        assert!(
            !option.help.is_empty() && text.contains(option.help),
            "-{}",
            option.names[0]
        );
    }
    assert!(text.contains("-cxx=COMMAND"), "{text}");
}

#[test]
fn bash_completes_each_program() {
    let Some(sandbox) = Sandbox::with("") else {
        return;
    };
    let printed = sandbox.run(
        r#"offer() {
               . "$PREFIX/share/bash-completion/completions/$1"
               COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
               $(complete -p "$1" | sed 's/.*-F \([^ ]*\).*/\1/') "$1" "${@: -1}" "${@: -2:1}"
               echo "$* => ${COMPREPLY[*]}"
           }
           offer oxmpi wh; offer oxmpi info --j; offer mpirun -host; offer mpic++ -show-; offer mpicc a"#,
    );
    assert_snapshot!(printed, @r"
    oxmpi wh => which
    oxmpi info --j => --json
    mpirun -host => -host -hosts -hostlist -hostfile
    mpic++ -show- => -show-compile-info -show-link-info
    mpicc a =>
    ");
}
