//! The names under which libmpifort exports each procedure.

use super::HANDLES;
use super::binding::{Binding, Role};
use super::constants::constants;

/// The names that compilers give an external procedure. The first is the usual one.
fn manglings(name: &str) -> [String; 4] {
    let lower = name.to_lowercase();
    [
        format!("{lower}_"),
        format!("{lower}__"),
        lower,
        name.to_uppercase(),
    ]
}

/// The symbols of a procedure of `mpif.h` and `use mpi`, given its name without `MPI_`.
pub fn classic(name: &str) -> Vec<String> {
    ["mpi", "pmpi"]
        .map(|prefix| manglings(&format!("{prefix}_{name}")))
        .concat()
}

/// Those of a call, with the forms that take a `TYPE(C_PTR)`.
pub fn classic_call(binding: &Binding) -> Vec<String> {
    let mut symbols = classic(binding.name());
    if binding.passed().any(|it| it.role == Role::BasePointer) {
        symbols.extend(classic(&format!("{}_cptr", binding.name())));
    }
    symbols
}

/// The symbols of a specific procedure of `mpi_f08`. MPICH's profiling names start with `pmpir`.
fn specifics(name: &str) -> Vec<String> {
    Vec::from(["mpi", "pmpi", "pmpir"].map(|prefix| format!("{prefix}_{name}_")))
}

/// Those of a call. `suffix` is `f08` or `f08ts`.
pub fn f08(binding: &Binding, suffix: &str) -> Vec<String> {
    let name = binding.name().to_lowercase();
    let mut symbols = specifics(&format!("{name}_{suffix}"));
    // MPICH 4.0 named the twins in its own way.
    if let Some(name) = name.strip_suffix("_c") {
        symbols.extend(specifics(&format!("{name}_{suffix}_large")));
    }
    symbols
}

/// The binding label of the form that takes the descriptors of Fortran 2018.
pub fn standard_descriptor_symbol(binding: &Binding, prefix: &str) -> String {
    format!("{prefix}_{}_cdesc", binding.name())
}

/// The statement that exports the function `body` under each of `symbols`.
pub fn export(body: &str, symbols: &[String]) -> String {
    format!("export!({body}: {symbols:?});\n")
}

/// Exports what the modules have besides the calls. Names with `_MOD_` are gfortran's, for what
/// MPICH's modules define.
pub fn support() -> String {
    let mut text = export("support::sync_reg", &classic("f_sync_reg"));
    text += &export("support::sync_reg", &specifics("f_sync_reg_f08ts"));
    text += &export("support::size_of_element", &specifics("sizeof_f08ts"));
    for call in ["status_f2f08", "status_f082f"] {
        let symbols = ["mpi", "pmpi"].map(|it| format!("__mpi_f08_types_MOD_{it}_{call}"));
        text += &export(call, &symbols);
    }
    text + &predefined_procedures() + &handle_support() + &sizes()
}

fn predefined_procedures() -> String {
    let mut procedures = vec![
        ("dup_fn".to_owned(), "dup::<i32>"),
        ("null_copy_fn".to_owned(), "null_copy"),
        ("null_delete_fn".to_owned(), "null_delete"),
        ("conversion_fn_null".to_owned(), "null_conversion"),
        ("conversion_fn_null_c".to_owned(), "null_conversion"),
    ];
    for owner in ["comm", "type", "win"] {
        procedures.extend([
            (format!("{owner}_dup_fn"), "dup::<i64>"),
            (format!("{owner}_null_copy_fn"), "null_copy"),
            (format!("{owner}_null_delete_fn"), "null_delete"),
        ]);
    }
    let (mut text, mut conversions) = (String::new(), Vec::new());
    for (name, body) in procedures {
        let mut symbols = classic(&name);
        symbols.push(format!("__mpi_f08_callbacks_MOD_mpi_{name}"));
        text += &export(&format!("support::{body}"), &symbols);
        if body == "null_conversion" {
            conversions.extend(symbols);
        }
    }
    text + &format!("addresses!(null_conversions: {});\n", conversions.join(" "))
}

fn handle_support() -> String {
    let mut text = String::new();
    for (body, verb) in [("equal", "eq"), ("unequal", "neq")] {
        for handle in HANDLES.map(str::to_lowercase) {
            let mut symbols = Vec::from(manglings(&format!("mpi_{handle}_{verb}")));
            symbols.push(format!("__mpi_constants_MOD_{handle}{verb}"));
            let forms = [
                verb.to_owned(),
                format!("f08_{verb}_f"),
                format!("f_{verb}_f08"),
            ];
            symbols.extend(forms.map(|form| format!("__mpi_f08_types_MOD_mpi_{handle}_{form}")));
            text += &export(&format!("support::{body}"), &symbols);
        }
    }
    for constant in constants().iter().filter(|it| it.handle.is_some()) {
        let (name, value) = (constant.name.to_lowercase(), constant.value);
        text += &format!("handle!(\"__mpi_f08_compile_constants_MOD_{name}\" = {value});\n");
    }
    let types = HANDLES.into_iter().chain(["Status"]).map(str::to_lowercase);
    let types =
        types.flat_map(|ty| ["mpi_f08_types", "mpi_constants"].map(|module| (module, ty.clone())));
    for (number, (module, ty)) in types.enumerate() {
        let ints = if ty == "status" { "STATUS_SIZE" } else { "1" };
        let name = |part| format!("\"__{module}_MOD___{part}_{module}_Mpi_{ty}\"");
        let names = ["vtab", "def_init", "copy"].map(name).join(" ");
        text += &format!("derived_type!({number}, {ints}, {names});\n");
    }
    text
}

/// The specific procedures of MPICH's `MPI_Sizeof`.
fn sizes() -> String {
    let classic: [(usize, &[&str]); 5] = [
        (1, &["ch", "ch1", "i1"]),
        (2, &["i2"]),
        (4, &["i", "i4", "l", "l4", "r", "r4"]),
        (8, &["i8", "d", "r8", "cx", "cx8"]),
        (16, &["cx16"]),
    ];
    let f08: [(usize, &[&str]); 6] = [
        (1, &["character", "xint8"]),
        (2, &["xint16"]),
        (4, &["logical", "xint32", "xreal32"]),
        (8, &["xint64", "xreal64", "xcomplex32"]),
        (16, &["xreal128", "xcomplex64"]),
        (32, &["xcomplex128"]),
    ];
    let mut text = String::new();
    for (module, forms, table) in [
        ("sizeofs", &["", "v"][..], &classic[..]),
        ("f08_types", &[""], &f08),
    ] {
        for (size, types) in table {
            let symbol = |ty, form| format!("__mpi_{module}_MOD_mpi_sizeof_{ty}{form}");
            let of_type = |ty| forms.iter().map(move |form| symbol(ty, form));
            let symbols = Vec::from_iter(types.iter().flat_map(of_type));
            text += &export(&format!("support::size::<{size}>"), &symbols);
        }
    }
    text
}
