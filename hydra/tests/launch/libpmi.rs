//! C programs that use PMI libraries: ours, and Debian's.

use std::path::Path;

use oxmpi_test_support::require;

use crate::support::Sandbox;

/// Builds a program of `tests/programs` against our libpmi.
fn with_program(name: &str) -> Option<Sandbox> {
    let sandbox = Sandbox::with_prefix()?;
    sandbox.output(&format!(
        r#"cc -Wall -Werror "$PROGRAMS/{name}.c" -o {name} -I"$PREFIX/include" -L"$PREFIX/lib" -Wl,-rpath,"$PREFIX/lib" -lpmi"#
    ));
    Some(sandbox)
}

#[test]
fn all_32_functions_work() {
    let Some(sandbox) = with_program("libpmi") else {
        return;
    };
    assert_eq!(sandbox.output("nm -u libpmi | grep -c ' PMI_'"), "32\n");
    for protocol in ["pmi1", "pmi2"] {
        let start = format!("OXMPI_PMI={protocol} mpiexec -launcher fork -hosts a,b -usize 9");
        assert_eq!(
            sandbox.sorted(&format!("{start} -n 4 libpmi")),
            "spawned world of 3|world of 4"
        );
        assert_eq!(
            sandbox.failure(&format!("{start} -n 1 libpmi abort")),
            "7 mpiexec: rank 0 (libpmi on a) aborted the job with code 7: as asked"
        );
    }
    assert_eq!(sandbox.failure("libpmi abort"), "7 libpmi: as asked");
}

#[test]
fn pmi_dll_name_replaces_the_built_in_client() {
    let Some(sandbox) = with_program("dispatch") else {
        return;
    };
    let script = r#"cc -shared -fPIC "$PROGRAMS/other_pmi.c" -o other.so
        cp "$PREFIX/lib/libpmi.so.0" copy.so
        for name in ./other.so ./copy.so libpmi.so.0 ./absent.so; do PMI_DLL_NAME=$name dispatch 2>&1; done
        PMI_DLL_NAME=libm.so.6 dispatch 2>&1 | grep -o 'PMI_Init.*' || true"#;
    insta::assert_snapshot!(sandbox.output(script), @r"
    rank 41, and PMI_Get_size returns -1
    rank 0, and PMI_Get_size returns 0
    rank 0, and PMI_Get_size returns 0
    oxmpi: warning: ignoring PMI_DLL_NAME: ./absent.so: cannot open shared object file: No such file or directory
    rank 0, and PMI_Get_size returns 0
    PMI_Init(&spawned)) == 0
    ");
}

#[test]
fn the_rust_client_works_through_a_library() {
    let Some(sandbox) = Sandbox::with_prefix() else {
        return;
    };
    let script = r#"export PMI_DLL_NAME="$PREFIX/lib/libpmi.so.0" ALSO=names,spawn
        mpiexec -launcher fork -hosts a,b -n 3 $RANK | grep '^world\|^child'"#;
    assert_eq!(
        sandbox.sorted(script),
        format!("{}|world of 3 on 2 by library", crate::pmi::CHILDREN)
    );
}

#[test]
fn debians_pmi2_client_works_against_our_server() {
    let Some(()) = require(
        Path::new("/usr/include/slurm/pmi2.h").exists(),
        "libpmi2-0-dev",
    ) else {
        return;
    };
    let script = r#"cc "$PROGRAMS/pmi2_client.c" -o client -lpmi2
        mpiexec -n 3 client; mpiexec -launcher fork -hosts a:2,b:2 client"#;
    assert_eq!(Sandbox::new().output(script), "world of 3\nworld of 4\n");
}
