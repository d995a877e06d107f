//! Our headers against the language standards, and against MPICH's headers.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use oxmpi_abi_table::{Flavor, Value, c_name, callbacks, constants, functions, header};
use oxmpi_test_support::{mpich, output};
use tempfile::TempDir;

const TYPES: &str = "Aint Count Offset Comm Datatype Errhandler File Group Info Message Op Request \
    Session Win Status T_enum T_cvar_handle T_pvar_handle T_pvar_session T_event_instance \
    T_event_registration T_cb_safety T_source_order";

fn file_name(flavor: Flavor) -> &'static str {
    match flavor {
        Flavor::Mpich => "mpi.h",
        Flavor::Standard => "mpi_abi.h",
    }
}

fn our_headers() -> TempDir {
    let folder = TempDir::new().unwrap();
    for flavor in Flavor::ALL {
        fs::write(folder.path().join(file_name(flavor)), header(flavor)).unwrap();
    }
    folder
}

/// A program that prints each constant's value, each size and offset, and the type of everything.
/// It is C++ because `typeid` spells a whole type, as it appears in symbol names.
fn survey(flavor: Flavor) -> String {
    let mut lines = Vec::new();
    for constant in constants() {
        // The plus makes an enumerator an int.
        let name = c_name(constant.name);
        match constant.value(flavor) {
            Value::Absent => continue,
            Value::Number(_) => lines.push(format!("VALUE({name})")),
            Value::Function(_) | Value::Extern => {}
        }
        if !constant.ty.starts_with("enum ") {
            lines.push(format!("TYPE(+{name})"));
        }
    }
    let mut types = TYPES.to_owned();
    let mut statuses = vec!["MPI_Status"];
    if flavor == Flavor::Mpich {
        types += " Fint F08_status";
        statuses.push("MPI_F08_status");
        for name in ["F_STATUS", "F_STATUSES", "F08_STATUS", "F08_STATUSES"] {
            lines.push(format!("TYPE(MPI_{name}_IGNORE)"));
        }
    }
    for name in types.split(' ') {
        lines.push(format!(
            "TYPE(MPI_{name}) VALUE(sizeof(MPI_{name})) VALUE(alignof(MPI_{name}))"
        ));
    }
    for status in statuses {
        let fields = ["MPI_SOURCE", "MPI_TAG", "MPI_ERROR"];
        lines.extend(fields.map(|field| format!("VALUE(offsetof({status}, {field}))")));
    }
    lines.extend(
        callbacks(flavor)
            .iter()
            .map(|f| format!("TYPE(MPI_{})", f.name)),
    );
    lines.extend(
        functions(flavor)
            .iter()
            .filter(|f| f.is_declared(flavor))
            .map(|f| format!("TYPE({0}) TYPE(P{0})", c_name(&f.name))),
    );
    include_str!("programs/survey.cc.in")
        .replace("@HEADER@", file_name(flavor))
        .replace("@LINES@", &lines.join("\n"))
}

fn run_survey(flavor: Flavor, include: &Path) -> String {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("survey.cc"), survey(flavor)).unwrap();
    let mut compile = Command::new("c++");
    output(
        compile
            .args(["-w", "survey.cc", "-I"])
            .arg(include)
            .current_dir(&folder),
    );
    output(&mut Command::new(folder.path().join("a.out")))
}

#[test]
fn values_layouts_and_prototypes_are_mpichs() {
    let Some(mpich) = mpich() else { return };
    let ours = our_headers();
    for flavor in Flavor::ALL {
        let expected = run_survey(flavor, &mpich.join("include"));
        let found = run_survey(flavor, ours.path());
        assert!(expected.lines().count() > 500);
        assert_eq!(found.lines().count(), expected.lines().count());
        let pairs = found.lines().zip(expected.lines());
        let different: Vec<_> = pairs
            .filter(|(found, expected)| found != expected)
            .collect();
        assert!(different.is_empty(), "{flavor:?}: {different:#?}");
    }
}

#[test]
fn no_constant_of_the_standard_is_missing() {
    let Some(mpich) = mpich() else { return };
    let reference = mpich.join("include/mpi_abi.h");
    let text = output(Command::new("cc").args(["-E", "-dD", "-P"]).arg(reference));
    let mut names: BTreeSet<_> = text
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter_map(|word| word.strip_prefix("MPI_"))
        .filter(|name| *name == name.to_uppercase())
        .collect();
    for constant in constants() {
        if constant.value(Flavor::Standard) != Value::Absent {
            names.remove(constant.name);
        }
    }
    // The fields of a status, and the include guard.
    assert_eq!(Vec::from_iter(names), ["ERROR", "H_ABI", "SOURCE", "TAG"]);
}

#[test]
fn both_are_clean_in_old_and_new_c_and_cxx() {
    let ours = our_headers();
    let source = ours.path().join("use.c");
    fs::write(&source, include_str!("programs/use_header.c")).unwrap();
    let dialects = [
        ("c", "c89"),
        ("c", "c11"),
        ("c", "c2x"),
        ("c++", "c++98"),
        ("c++", "c++20"),
    ];
    for (language, standard) in dialects {
        for abi in ["-UMPI_ABI", "-DMPI_ABI"] {
            output(
                Command::new("cc")
                    .args(["-fsyntax-only", "-pedantic", "-Wall", "-Wextra", "-Werror"])
                    .args([abi, "-x", language, &format!("-std={standard}"), "-I"])
                    .args([ours.path(), &source]),
            );
        }
    }
}
