//! However Fortran code is compiled and linked, its constants are recognised or it is refused.

use oxmpi_test_support::{Workshop, mpich, root};

/// `plugin NAME FLAG...` builds a plug-in, and `hidden` one that exports only its entry.
const COMMANDS: &str = r#"
    export XDG_CACHE_HOME=$PWD
    echo '{ global: run_plugin; local: *; };' > only_entry
    plugin() { mpifort -O1 -w -shared -fPIC $CASES/plugin.F90 $CASES/check.f90 -o "$@"; }
    hidden() { plugin "$@" -Wl,--version-script=only_entry; }
    run() { timeout 120 mpiexec -n 2 ./plugin_host "$@"; }
"#;

struct Builds(Workshop);

impl Builds {
    fn new() -> Option<Self> {
        let workshop = Workshop::with(&["tests/fortran/plugin_host.c"])?;
        let tools = "gfortran --version; ld.gold --version";
        workshop.needing(tools, "gfortran and gold").map(Self)
    }

    fn script(script: &str) -> String {
        let cases = root().join("tests/fortran");
        format!("CASES='{}'\n{COMMANDS}\n{script}", cases.display())
    }

    #[track_caller]
    fn passes(&self, script: &str) -> String {
        self.0.passes(&Self::script(script))
    }

    #[track_caller]
    fn fails_with(&self, script: &str, message: &str) {
        let (succeeded, printed) = self.0.run(&Self::script(script));
        assert!(!succeeded && printed.contains(message), "{printed}");
    }
}

#[test]
fn gnu_ld_cannot_hide_the_constants_of_any_interface() {
    let Some(builds) = Builds::new() else { return };
    builds.passes(
        "hidden a.so -s -Wl,-Bsymbolic,--exclude-libs,ALL -fvisibility=hidden
         hidden b.so -s -DUSE_MPI -fdefault-real-8 -fno-align-commons
         hidden c.so -s -DUSE_MPI_F08
         run ./a.so ./b.so ./c.so",
    );
}

/// gold gives each object a copy, as GNU ld does with MPICH's library.
#[test]
fn the_copies_that_plugins_keep_are_found() {
    let Some(builds) = Builds::new() else { return };
    builds.passes(
        "plugin first.so -fuse-ld=gold -s
         plugin second.so -fuse-ld=gold -s -DUSE_MPI
         plugin symbolic.so -fuse-ld=gold -s -Wl,-Bsymbolic -fsecond-underscore
         hidden hidden.so -fuse-ld=gold
         hidden plain.so -fuse-ld=gold -fno-underscoring
         hidden f08.so -fuse-ld=gold -s -DUSE_MPI_F08
         run ./first.so ./second.so ./symbolic.so close ./hidden.so close ./plain.so ./f08.so",
    );
}

#[test]
fn a_copy_that_is_hidden_and_stripped_is_refused() {
    let Some(builds) = Builds::new() else { return };
    builds.fails_with(
        "hidden a.so -fuse-ld=gold -s; run ./a.so",
        "an argument from ./a.so may be MPI_IN_PLACE or data",
    );
}

#[test]
fn zeros_in_a_stripped_library_are_data() {
    let Some(builds) = Builds::new() else { return };
    builds.passes(
        "zeros() { mpifort -O1 -shared -fPIC -s $CASES/zeros.F90 -o \"$@\"; }
         zeros a.so -DUSE_MPI_F08
         zeros b.so
         run ./a.so ./b.so",
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_linker_finds_the_blocks_aligned_for_the_widest_vectors() {
    let Some(builds) = Builds::new() else { return };
    builds.passes("plugin a.so -march=skylake-avx512 -Wl,--fatal-warnings; echo ok");
}

#[test]
fn constants_are_recognised_whatever_the_default_integer() {
    let Some(builds) = Builds::new() else { return };
    builds.passes(
        "plugin a.so -fdefault-integer-8 -Wl,--fatal-warnings
         hidden b.so -fdefault-integer-8 -fuse-ld=gold
         run ./a.so ./b.so",
    );
    if let Some(mpich) = mpich() {
        builds.passes(&format!(
            "plugin a.so -fdefault-integer-8 -fc='gfortran -I{}/include'; run ./a.so",
            mpich.display()
        ));
    }
}

#[test]
fn the_modules_are_not_compiled_with_another_default_integer() {
    let Some(builds) = Builds::new() else { return };
    builds.fails_with(
        "OXMPI_FC='gfortran -fdefault-integer-8' plugin a.so -DUSE_MPI",
        "MPI_needs_default_integer_of_4_bytes",
    );
}

#[test]
fn a_crash_after_a_call_on_a_section_names_that_call() {
    let Some(builds) = Builds::new() else { return };
    for call in [
        "MPI_Bcast(a(::2), 2, MPI_INTEGER, 0, MPI_COMM_WORLD)",
        "MPI_Send(a(::2), 2, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD)",
    ] {
        let (name, _) = call.split_once('(').unwrap();
        builds.fails_with(
            &format!(
                "printf '%s\n' 'use mpi_f08' 'integer a(4)' 'call MPI_Init()' 'call {call}' \
                     'call abort()' end > crash.f90
                 mpifort crash.f90 -o crash; timeout 120 mpiexec ./crash"
            ),
            &format!("its last MPI call, {name},"),
        );
    }
}
