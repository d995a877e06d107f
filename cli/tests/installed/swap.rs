//! `oxmpi run`, `exec` and `which`.

use insta::assert_snapshot;
use oxmpi_test_support::{Hosts, mpich, require};

use crate::sandbox::Sandbox;

const OURS: &str = "2 ranks, 2 libraries, oxmpi";

/// Runs a script that has `old.sh`.
fn run(script: &str) -> Option<String> {
    Some(Sandbox::with("cc")?.run(&format!(". \"$TESTS/programs/old.sh\"\n{script}")))
}

fn assert_on_ours(printed: Option<String>, jobs: usize) {
    if let Some(printed) = printed {
        assert_eq!(Vec::from_iter(printed.lines()), vec![OURS; jobs]);
    }
}

#[test]
fn every_packagers_binary_gets_ours() {
    let script = r#"
        for name in libmpi.so.12 libmpich.so.12 libmpi.so.0 libmpi-1a2b3c4d.so.12.4.0; do
            old $name program "$MAIN" "$REPORT" -Wl,-z,now; oxmpi run -n 2 ./program
        done
        old libmpi_abi.so.1 program -DMPI_ABI "$MAIN" "$REPORT"; oxmpi run -n 2 ./program
        rm -r old; oxmpi run -n 2 ./program"#;
    assert_on_ours(run(script), 6);
}

#[test]
fn so_does_whatever_loads_mpi_later_or_indirectly() {
    let script = r#"
        old libmpich.so.12 libsolver.so -shared -fPIC "$REPORT"
        old libmpi_abi.so.1 libstandard.so -shared -fPIC -DMPI_ABI "$REPORT"
        cc "$MAIN" ./libsolver.so -o program; cc "$TESTS/programs/opener.c" -ldl -o opener
        oxmpi run -n 2 ./program
        oxmpi run -n 2 sh -c 'LD_LIBRARY_PATH=old LD_PRELOAD= ./program'
        oxmpi run -n 2 ./opener "$PWD/old/libmpich.so.12" libmpi.so ./libsolver.so
        oxmpi run -n 2 ./opener ./libstandard.so
        oxmpi run -genvnone -n 1 ./program : -n 1 -env LD_AUDIT= ./opener ./libsolver.so
        oxmpi run -configfile <(echo -np 2 ./program)
        oxmpi exec oxmpi run -n 2 ./program
        mpiexec -n 2 oxmpi exec ./program
        PATH=/usr/bin:/bin "$PREFIX/bin/oxmpi" exec sh -c 'mpiexec -n 2 ./program'"#;
    assert_on_ours(run(script), 9);
}

#[test]
fn libraries_with_fixed_thread_storage_still_load() {
    let script = r#"
        fixed() { echo "__thread char room[$1]; char *at(void) { return room; }" |
            cc -shared -fPIC -ftls-model=initial-exec -x c - -o libfixed.so; }
        fixed 300000; old libmpi.so.12 program "$MAIN" "$REPORT" -Wl,--no-as-needed ./libfixed.so
        oxmpi run -n 2 ./program; oxmpi exec oxmpi run -n 2 ./program
        GLIBC_TUNABLES=glibc.rtld.optional_static_tls=400000 oxmpi run -n 2 env ./program
        fixed 3000; oxmpi run -n 2 env ./program"#;
    assert_on_ours(run(script), 4);
}

#[test]
fn a_pmpi_tool_sees_the_calls() {
    let script = r#"
        tool=$TESTS/../../abi/tests/programs/tool.c
        old libmpich.so.12 program "$MAIN" "$REPORT"
        mpicc -shared -fPIC "$tool" -o libtool.so; mpicc -c "$tool"; ar rc libarchived.a tool.o
        LD_PRELOAD=$PWD/libtool.so oxmpi run ./program
        oxmpi run -genv LD_PRELOAD="$PWD/libtool.so" ./program
        mpicc -L. -Wl,-rpath,"$PWD" "$MAIN" "$REPORT" -profile=tool -o linked; oxmpi run ./linked
        MPICC_PROFILE=archived mpicc -L. "$MAIN" "$REPORT" -o linked; ./linked"#;
    let Some(printed) = run(script) else { return };
    assert_eq!(
        printed + "\n",
        "1 ranks, 1 libraries, oxmpi\n1 calls\n".repeat(4)
    );
}

#[test]
fn what_cannot_run_on_ours_is_refused() {
    let script = r#"
        try() { echo "\$ oxmpi $*"; oxmpi "$@" 2>&1 | grep -v 'error while\|^mpiexec: rank' || :; }
        old libmpi.so.40 libopen.so -shared -fPIC "$REPORT"; cc "$MAIN" ./libopen.so -o open
        try run -n 2 true : ./open; try exec ./open; try run env ./open
        cc -I"$PREFIX/include" "$MAIN" "$REPORT" "$TESTS/programs/old_mpi.c" -o whole
        try run ./whole
        echo 'int main(void) { return puts("MPICH MPI_COMM_SELF cmd=init pmi_version"); }' |
            cc -include stdio.h -static -s -x c - -o stripped
        try run ./stripped
        old libmpi.so.12 marked "$MAIN" "$REPORT"; chmod u+s marked; try run ./marked
        old libmpi.so.12 libone.so -shared -fPIC "$REPORT"
        old libmpi_abi.so.1 libother.so -shared -fPIC -DMPI_ABI "$REPORT"
        cc "$TESTS/programs/opener.c" -ldl -o opener; try run ./opener ./libone.so ./libother.so
        echo 'int MPIX_Unheard_of(void); int main(int n) { return n > 1 && MPIX_Unheard_of(); }' >odd.c
        old libmpi.so.12 odd -w odd.c -Wl,-z,lazy; try run ./odd"#;
    let Some(printed) = run(script) else { return };
    assert_snapshot!(printed);
}

#[test]
fn which_explains_each_kind_of_program() {
    let script = r#"
        try() { echo "\$ oxmpi which $1"; oxmpi which "$1" || :; }
        mpicc "$MAIN" "$REPORT" -o ours; try ours
        old libmpich.so.12 libsolver.so -shared -fPIC "$REPORT"
        cc "$MAIN" -L. -lsolver -Wl,-rpath,'$ORIGIN' -o indirect
        mkdir links; ln -s ../indirect links/link; try links/link
        rm old/*; try libsolver.so; rm libsolver.so; try ./indirect
        old libmpi.so.40 open "$MAIN" "$REPORT"; try ./open
        printf '#!/usr/bin/env -S A=1 ./ours -x\n' >script; try ./script
        echo 'int main(void) { return puts("ran"); }' | cc -include stdio.h -static -x c - -o static
        try ./static; : >empty; try empty; try absent"#;
    let Some(printed) = run(script) else { return };
    assert_snapshot!(printed);
}

#[test]
fn real_mpich_is_replaced_and_real_open_mpi_refused() {
    let Some(mpich) = mpich() else { return };
    let has_open_mpi = mpich.with_file_name("ompi").exists();
    if require(has_open_mpi, "tests/scripts/peers.sh ompi").is_none() {
        return;
    }
    let script = format!(
        r#"
        build() {{ cc -I"$1/include" "$MAIN" "$REPORT" -L"$1/lib" -lmpi -Wl,-rpath,"$1/lib",--disable-new-dtags; }}
        cd -P {peers}; peers=$PWD; cd - >/dev/null
        build "$peers/mpich"; oxmpi which a.out | sed 1q; oxmpi run -n 2 ./a.out
        oxmpi exec "$peers/mpich/bin/mpiexec" -n 2 ./a.out
        build "$peers/ompi"; oxmpi which a.out | sed 1q; (oxmpi run ./a.out || :) 2>&1 | cut -d, -f1"#,
        peers = shell_words::quote(mpich.parent().unwrap().to_str().unwrap()),
    );
    let Some(printed) = run(&script) else { return };
    assert_snapshot!(printed, @r"
    a.out loads MPICH:
    2 ranks, 2 libraries, oxmpi
    2 ranks, 2 libraries, oxmpi
    a.out loads Open MPI:
    mpiexec: W/a.out was built for Open MPI
    ");
}

#[test]
fn ranks_on_other_hosts_get_ours_too() {
    let Some(hosts) = Hosts::up(2) else { return };
    let script = r#"
        PREFIX=$BIN/.. TESTS=$ROOT/cli/tests; . "$TESTS/programs/old.sh"
        old libmpich.so.12 program "$MAIN" "$REPORT"; oxmpi run -hosts host1,host2 ./program"#;
    assert_on_ours(Some(hosts.run(script)), 1);
}
