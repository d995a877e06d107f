//! Runs the wrappers from a scratch installation.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use insta::assert_snapshot;
use tempfile::TempDir;

struct Installation {
    prefix: PathBuf,
    _folder: TempDir,
}

impl Installation {
    fn named(name: &str) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let prefix = folder.path().canonicalize().unwrap().join(name);
        for part in ["bin", "include", "lib"] {
            fs::create_dir_all(prefix.join(part)).unwrap();
        }
        // Links, since running a fresh copy races with other threads' forks (ETXTBSY).
        for name in ["mpicc", "mpicxx", "mpicc_abi"] {
            fs::hard_link(env!("CARGO_BIN_EXE_mpicc"), prefix.join("bin").join(name)).unwrap();
        }
        Self {
            prefix,
            _folder: folder,
        }
    }

    /// What a shell prints for `script`, with the prefix shortened to `P`.
    fn shell(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-c", script])
            .current_dir(&self.prefix)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let prefix = self.prefix.to_str().unwrap();
        text.replace(prefix, "P").trim_end().to_owned()
    }
}

#[test]
fn queries_print_commands_and_flags() {
    let printed = Installation::named("plain").shell(
        "bin/mpicc -show; bin/mpicc -show -c 'a b.c'; bin/mpicxx -compile-info
         bin/mpicc_abi -link_info; bin/mpicc -mpi-abi -show-compile-info; bin/mpicc -show-link-info",
    );
    assert_snapshot!(printed, @r"
    cc -IP/include -LP/lib -Wl,-rpath,P/lib -Wl,--enable-new-dtags -Wl,--push-state,--no-as-needed -lmpi -Wl,--pop-state
    cc -IP/include -c 'a b.c'
    c++ -IP/include
    cc -IP/include -DMPI_ABI -LP/lib -Wl,-rpath,P/lib -Wl,--enable-new-dtags -Wl,--push-state,--no-as-needed -lmpi_abi -Wl,--pop-state
    -IP/include -DMPI_ABI
    -LP/lib -Wl,-rpath,P/lib -Wl,--enable-new-dtags -lmpi
    ");
}

#[test]
fn flags_are_added_only_where_needed() {
    let printed = Installation::named("plain").shell(
        "export OXMPI_CC='echo cc'; bin/mpicc --version; bin/mpicc -v; bin/mpicc -E -v -
         bin/mpicc -MM a.c; bin/mpicc a.o -Xlinker -E; bin/mpicc -lmain",
    );
    assert_snapshot!(printed.replace(env!("CARGO_PKG_VERSION"), "V"), @r"
    cc --version
    mpicc for oxmpi version V
    cc -v
    cc -IP/include -E -v -
    cc -IP/include -MM a.c
    cc -IP/include -LP/lib -Wl,-rpath,P/lib a.o -Xlinker -E -Wl,--enable-new-dtags -Wl,--push-state,--no-as-needed -lmpi -Wl,--pop-state
    cc -IP/include -LP/lib -Wl,-rpath,P/lib -lmain -Wl,--enable-new-dtags -Wl,--push-state,--no-as-needed -lmpi -Wl,--pop-state
    ");
}

#[test]
fn the_most_specific_choice_of_compiler_wins() {
    let printed = Installation::named("plain").shell(
        "export MPICH_CC=third MPICH_CXX=third++; ln -s bin/mpicxx any-name
         OXMPI_CC=second bin/mpicc -cc=first -compile-info; OXMPI_CC=second bin/mpicc -compile-info
         OXMPI_CC=' ' bin/mpicc -compile-info; OXMPI_CC=second ./any-name -compile-info",
    );
    assert_snapshot!(printed, @r"
    first -IP/include
    second -IP/include
    third -IP/include
    third++ -IP/include
    ");
}

#[test]
fn mistakes_are_named() {
    let printed = Installation::named("a:b").shell(
        r#"bin/mpicc -cc=./absent -c a.c; MPICH_CC='"cc' bin/mpicc -c a.c
           MPICH_CC=bin/mpicc bin/mpicc -c a.c; bin/mpicc a.c; echo "status $?" >&2"#,
    );
    assert_snapshot!(printed, @r#"
    oxmpi: cannot run the compiler `./absent` (choose another with OXMPI_CC or MPICH_CC): No such file or directory (os error 2)
    oxmpi: cannot read the compiler `"cc` from MPICH_CC: missing closing quote
    oxmpi: mpicc was given itself as the compiler; name a real one in OXMPI_CC or MPICH_CC
    oxmpi: a run path cannot hold a colon, so programs would not find P/lib; move the installation
    status 1
    "#);
}

#[test]
fn programs_build_and_run_from_an_awkward_prefix() {
    let printed = Installation::named("it's here, now").shell(
        r#"set -e
           echo 'int answer(void);' >include/mpi.h
           echo 'int answer(void) { return 42; }' | cc -shared -fPIC -x c - -o lib/libmpi.so
           printf '#include <mpi.h>\nint main(void) { return answer(); }\n' >main.c
           bin/mpicc main.c -o direct; ./direct || echo $?
           eval "$(bin/mpicc -show main.c -o shown)"; ./shown || echo $?"#,
    );
    assert_eq!(printed, "42\n42");
}

#[test]
fn open_mpis_queries_and_mpichs_rarer_flags_are_answered() {
    let printed = Installation::named("plain").shell(
        "exec 2>&1; bin/mpicc --showme:version; bin/mpicc --showme:compile; bin/mpicc_abi -showme:libs
         bin/mpicc -showme:incdirs; bin/mpicc -showme:libdirs; bin/mpicc -showme -nativelinking a.o
         MPICXX_PROFILE=tracer bin/mpicxx -showme:libs; bin/mpicc -echo -cc=true -mpi_abi -c a.c
         bin/mpicc -static-mpi a.c; bin/mpicc -profile= a.c; bin/mpicc -show -c -showy",
    );
    assert_snapshot!(printed.replace(env!("CARGO_PKG_VERSION"), "V"), @r"
    mpicc for oxmpi version V
    -IP/include
    mpi_abi
    P/include
    P/lib
    cc -IP/include a.o
    tracer mpi
    true -IP/include -DMPI_ABI -c a.c
    oxmpi: -static-mpi is not supported: oxmpi has only shared libraries
    oxmpi: -profile= needs a NAME
    cc -IP/include -c -showy
    ");
}
