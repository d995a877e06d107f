//! Fortran's three interfaces, through an installation.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use oxmpi_abi_table::fortran;
use oxmpi_test_support::{mpich, output, require};
use tempfile::TempDir;

/// An installation, on a machine that has gfortran.
fn prefix() -> Option<PathBuf> {
    let has_compiler = Command::new("gfortran").arg("--version").output().is_ok();
    require(has_compiler, "gfortran")?;
    oxmpi_test_support::prefix()
}

fn case(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../tests/fortran")
        .join(name)
}

/// A wrapper that runs in `folder`, and keeps its modules there.
fn wrapper(prefix: &Path, name: &str, folder: &Path) -> Command {
    let mut wrapper = Command::new(prefix.join("bin").join(name));
    wrapper.env("XDG_CACHE_HOME", folder).current_dir(folder);
    wrapper
}

/// Builds a case, with its half in C if it has one, and runs it.
fn passes(prefix: &Path, name: &str, flags: &[&str]) {
    let (folder, source) = (TempDir::new().unwrap(), case(name));
    let mut build = wrapper(prefix, "mpifort", folder.path());
    build
        .arg("-O2")
        .args(flags)
        .arg(&source)
        .arg(case("check.f90"));
    if source.with_extension("c").exists() {
        let mut in_c = wrapper(prefix, "mpicc", folder.path());
        output(
            in_c.args(["-c", "-o", "in_c.o"])
                .arg(source.with_extension("c")),
        );
        build.arg("in_c.o");
    }
    output(build.args(["-o", "case"]));

    let text = fs::read_to_string(&source).unwrap();
    let (ranks, _) = text
        .strip_prefix("! ranks: ")
        .unwrap()
        .split_once('.')
        .unwrap();
    let mut run = Command::new("timeout");
    run.arg("120")
        .arg(prefix.join("bin/mpiexec"))
        .args(["-n", ranks, "./case"]);
    assert_eq!(output(run.current_dir(&folder)), "ok\n");
}

macro_rules! cases {
    ($($test:ident: $file:literal $($flag:literal)*;)+) => {
        $(#[test]
        fn $test() {
            if let Some(prefix) = prefix() {
                passes(&prefix, $file, &[$($flag),*]);
            }
        })+
    };
}

cases! {
    the_include_file_works: "include_file.f";
    the_include_file_works_without_underscores: "include_file.f" "-fno-underscoring";
    the_include_file_works_with_two_underscores: "include_file.f" "-fsecond-underscore";
    the_module_mpi_works: "module.F90";
    the_module_mpi_f08_works: "f08.F90";
    constants_are_recognised_in_a_program_at_a_fixed_address: "f08.F90" "-fno-pie" "-no-pie";
    sections_may_have_gaps: "sections.F90";
    attributes_pass_between_the_languages: "with_c.f90";
    tools_see_the_calls: "profiled.f90";
    errors_name_the_programs_call: "names.f90";
    error_codes_beside_a_common_block_are_written: "errcodes.f90";
}

#[test]
fn a_program_built_with_mpichs_include_file_works() {
    if let (Some(prefix), Some(mpich)) = (prefix(), mpich()) {
        // As part of the compiler's name, the folder comes before the wrapper's own.
        let compiler = format!("-fc=gfortran -I{}/include", mpich.display());
        passes(&prefix, "include_file.f", &[&compiler]);
    }
}

fn exports(prefix: &Path) -> BTreeSet<String> {
    let mut nm = Command::new("nm");
    nm.args(["-Dj", "--defined-only"])
        .arg(prefix.join("lib/libmpifort.so.12"));
    output(&mut nm).lines().map(str::to_owned).collect()
}

#[test]
fn each_symbol_of_mpichs_library_is_in_ours() {
    let (Some(prefix), Some(mpich)) = (oxmpi_test_support::prefix(), mpich()) else {
        return;
    };
    // Its extensions, and what only its own procedures use.
    let private = [
        "mpix",
        "_stream",
        "_cdesc",
        "c_interface",
        "_assign_",
        "status_c2f08",
        "status_f082c",
        "mpirinitc",
    ];
    let mut theirs = exports(&mpich);
    theirs.retain(|name| {
        let name = name.to_lowercase();
        name.contains("mpi") && !private.iter().any(|part| name.contains(part))
    });
    assert!(theirs.len() > 3000, "it has only {}", theirs.len());
    let missing = &theirs - &exports(&prefix);
    assert!(missing.is_empty(), "libmpifort lacks {missing:?}");
}

#[test]
fn each_procedure_of_the_modules_is_in_the_library() {
    let Some(prefix) = oxmpi_test_support::prefix() else {
        return;
    };
    let text = [
        fortran::types_module(),
        fortran::mpi_module(),
        fortran::mpi_f08_module(),
    ]
    .concat();
    let mut wanted = BTreeSet::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        wanted.extend(line.split('"').nth(1).map(str::to_owned));
        let name = ["subroutine ", "function "]
            .iter()
            .find_map(|unit| line.split_once(unit));
        let name = name
            .and_then(|(_, rest)| rest.split_once('('))
            .map(|(name, _)| name);
        let name = name.filter(|name| !name.contains("_function"));
        wanted.extend(name.map(|name| name.to_lowercase() + "_"));
    }
    assert!(
        wanted.len() > 2500,
        "the modules have only {}",
        wanted.len()
    );
    let missing = &wanted - &exports(&prefix);
    assert!(missing.is_empty(), "libmpifort lacks {missing:?}");
}

#[test]
fn each_constant_has_mpichs_value() {
    let Some(mpich) = mpich() else {
        return;
    };
    let constants = |text: &str| {
        let definitions = text.lines().filter_map(|line| {
            let (_, definition) = line.split_once("PARAMETER")?;
            let (name, value) = definition.split_once("(MPI_")?.1.split_once('=')?;
            let value = value.trim_end_matches(')');
            let less_one = value
                .strip_suffix("-1")
                .and_then(|limit| limit.parse::<i32>().ok());
            Some((
                name.to_owned(),
                less_one.map_or(value.to_owned(), |limit| (limit - 1).to_string()),
            ))
        });
        BTreeMap::from_iter(definitions)
    };
    let theirs = fs::read_to_string(mpich.join("include/mpif.h")).unwrap();
    assert_eq!(constants(&fortran::include_file()), constants(&theirs));
}

#[test]
fn the_libraries_that_binaries_name_can_be_loaded() {
    let Some(prefix) = oxmpi_test_support::prefix() else {
        return;
    };
    for name in ["mpifort", "mpichfort", "mpicxx", "mpichcxx"] {
        let mut load = Command::new("true");
        load.env("LD_PRELOAD", prefix.join(format!("lib/lib{name}.so.12")));
        let loaded = load.env("LD_BIND_NOW", "1").output().unwrap();
        assert!(
            loaded.status.success() && loaded.stderr.is_empty(),
            "{name}: {loaded:?}"
        );
    }
}

/// The folder of modules in a wrapper's flags.
fn modules(flags: &str) -> PathBuf {
    let mut folders = flags
        .split_whitespace()
        .filter_map(|flag| flag.strip_prefix("-I"));
    folders
        .find(|folder| Path::new(folder).join("mpi_f08.mod").exists())
        .expect(flags)
        .into()
}

#[test]
fn racing_wrappers_build_the_modules_once() {
    let Some(prefix) = prefix() else { return };
    let folder = TempDir::new().unwrap();
    let compiler = format!(
        r#"sh -c 'echo "$@" >>{}/log; exec gfortran "$@"' -"#,
        folder.path().display()
    );
    let start = |_| {
        let mut query = wrapper(&prefix, "mpifort", folder.path());
        query.arg("-show-compile-info").env("OXMPI_FC", &compiler);
        query.stdout(Stdio::piped()).spawn().unwrap()
    };
    let answers = Vec::from_iter((0..12).map(start)).into_iter();
    let answers = answers.map(|query| String::from_utf8(query.wait_with_output().unwrap().stdout));
    let folders = BTreeSet::from_iter(answers.map(|flags| modules(&flags.unwrap())));
    assert_eq!(folders.len(), 1);
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert_eq!(log.matches("mpi_f08.F90").count(), 1, "{log}");
}

#[test]
fn modules_are_kept_without_a_home_and_rebuilt_if_damaged() {
    let Some(prefix) = prefix() else { return };
    let folder = TempDir::new().unwrap();
    let mut query = wrapper(&prefix, "mpif90", folder.path());
    query.arg("-show").env_remove("XDG_CACHE_HOME");
    query.env("HOME", "/dev/null").env("TMPDIR", folder.path());
    let kept = modules(&output(&mut query));
    assert!(kept.starts_with(&folder), "{kept:?}");
    fs::remove_file(kept.join("mpi.mod")).unwrap();
    assert_eq!(modules(&output(&mut query)), kept);
    assert!(kept.join("mpi.mod").exists());
}

#[test]
fn each_wrapper_takes_its_compiler_from_mpichs_variables() {
    let Some(prefix) = oxmpi_test_support::prefix() else {
        return;
    };
    let folder = TempDir::new().unwrap();
    let variables = [("MPICH_FC", "/no/fc"), ("MPICH_F77", "/no/f77")];
    for (name, flag, compiler) in [
        ("mpifort", "-O2", "/no/fc"),
        ("mpif90", "-O2", "/no/fc"),
        ("mpif77", "-O2", "/no/f77"),
        ("mpif77", "-fc=/no/other", "/no/other"),
    ] {
        let command = output(
            wrapper(&prefix, name, folder.path())
                .env_remove("OXMPI_FC")
                .envs(variables)
                .args(["-show", flag]),
        );
        assert!(
            command.starts_with(compiler) && command.contains(" -lmpifort -lmpi "),
            "{command}"
        );
    }
}
