//! Build systems find the installation, and what they build runs on it.

use crate::sandbox::Sandbox;

const MESON: &str = "meson setup build \"$TESTS/projects\" && ninja -C build";

/// `build` must leave the five programs of `projects` in the folder `build`.
fn builds(tools: &str, build: &str) {
    let Some(sandbox) = Sandbox::with(&format!("c++ gfortran {tools}")) else {
        return;
    };
    let printed = sandbox.run_without_path(&format!(
        r#"({build}) >log 2>&1 || {{ cat log; exit 1; }}
           [ -e build/launch ] || echo '"$PREFIX/bin/mpiexec" -n 2 "$@"' >build/launch
           for kind in c cxx mpif mpi mpi_f08; do
               sh build/launch build/sum-$kind; "$PREFIX/bin/oxmpi" which build/sum-$kind | sed 1q
           done"#
    ));
    let kinds = ["c", "cxx", "mpif", "mpi", "mpi_f08"];
    let expected = kinds.map(|kind| format!("2\nbuild/sum-{kind} loads oxmpi:"));
    assert_eq!(printed, expected.join("\n"));
}

fn cmake(setup: &str, options: &str) {
    let build =
        format!("{setup} cmake -S \"$TESTS/projects\" -B build {options} && cmake --build build");
    builds("cmake make", &build);
}

#[test]
fn cmake_by_path() {
    cmake("PATH=$PREFIX/bin:$PATH", "");
}

#[test]
fn cmake_by_a_prefix_with_spaces() {
    let setup = r#"cp -a "$PREFIX" 'my mpi'; export XDG_CACHE_HOME="$PWD/my cache";"#;
    cmake(setup, r#"-DMPI_HOME="$PWD/my mpi""#);
}

#[test]
fn meson_by_path() {
    builds("meson ninja", &format!("PATH=$PREFIX/bin:$PATH; {MESON}"));
}

#[test]
#[ignore = "heavy"]
fn the_newest_meson_by_prefix() {
    let install = "python3 -m venv venv && venv/bin/pip -q install meson";
    let wrappers =
        "export MPICC=$PREFIX/bin/mpicc MPICXX=$PREFIX/bin/mpicxx MPIFC=$PREFIX/bin/mpifort";
    builds(
        "python3 ninja",
        &format!("{install} && {wrappers} && venv/bin/{MESON}"),
    );
}

#[test]
fn autoconf_by_path() {
    let build = r#"PATH=$PREFIX/bin:$PATH; cp -r "$TESTS/projects" source && cd source && autoreconf -i &&
                   mkdir ../build && cd ../build && ../source/configure && make"#;
    builds("autoreconf make", build);
}

#[test]
fn pkg_config_follows_a_moved_installation() {
    let Some(sandbox) = Sandbox::with("pkg-config") else {
        return;
    };
    let printed = sandbox.run(
        r#"mkdir -p moved/lib; cp -r "$PREFIX/lib/pkgconfig" moved/lib
           ln -s "$PREFIX/include" moved; ln -s "$PREFIX"/lib/lib* moved/lib
           export PKG_CONFIG_LIBDIR=$PWD/moved/lib/pkgconfig
           for name in oxmpi oxmpi-abi 'mpich >= 3' mpi; do
               cc "$TESTS/projects/sum.c" $(pkg-config --cflags --libs "$name")
               echo $(mpiexec -n 2 ./a.out) $(oxmpi which a.out | grep -o 'libmpi[^ ]* => .*moved' | cut -d' ' -f1)
           done
           pkg-config --modversion oxmpi oxmpi-abi"#,
    );
    let version = env!("CARGO_PKG_VERSION");
    let libraries = "2 libmpi.so.12\n2 libmpi_abi.so.1\n2 libmpi.so.12\n2 libmpi.so.12";
    assert_eq!(printed, format!("{libraries}\n{version}\n{version}"));
}

#[test]
fn the_wrappers_pass_over_another_mpi_in_the_users_folders() {
    let Some(sandbox) = Sandbox::with("c++ gfortran") else {
        return;
    };
    let printed = sandbox.run(
        r#"mkdir other; echo '#error another MPI' | tee other/mpif.h >other/mpi.h
           for name in libmpi.so.12 libmpi_abi.so.1 libmpifort.so.12; do
               cc -shared -x c /dev/null -Wl,-soname,$name -o other/$name; ln -s $name other/${name%.*}
           done
           cc -shared -x c /dev/null -Lother -Wl,--no-as-needed,-rpath,$PWD/other -lmpi -o other/libuser.so
           flags="-Iother -Lother -Wl,--disable-new-dtags,--as-needed,-rpath,$PWD/other"
           user=-Wl,--push-state,--no-as-needed,-luser,--pop-state
           for build in "mpicc sum.c $user" 'mpicc_abi sum.c' 'mpicxx sum.cc' "mpifort sum.F90 $user"; do
               set -- $build
               $1 $flags "$TESTS/projects/$2" $3; mpiexec --check -n 2 ./a.out
               eval "$($1 -show $flags "$TESTS/projects/$2" $3)"; mpiexec -n 2 ./a.out
           done"#,
    );
    assert_eq!(printed, ["2"; 8].join("\n"));
}
