//! Generates `mpif.h` and the sources of the modules.

use super::binding::{Argument, Binding, Role, Width, bindings};
use super::constants::{Constant, constants};
use super::interface::{Buffers, Interface};
use super::symbols::standard_descriptor_symbol;
use super::{Dialect, HANDLES};
use crate::{Flavor, callbacks};

/// What `mpif.h` and `use mpi` declare alike.
const SENTINELS: &str = include_str!("../../frames/fortran/sentinels.h");

/// The text of `mpif.h`, valid in fixed and free form.
pub fn include_file() -> String {
    let mut declarations = String::new();
    for constant in constants() {
        let (name, value, ty) = (constant.name, constant.value, constant.ty);
        declarations += &format!("      {ty} {name}\n      PARAMETER ({name}={value})\n");
    }
    include_str!("../../frames/fortran/mpif.h.in")
        .replace("@CONSTANTS@\n", &declarations)
        .replace("@SENTINELS@\n", SENTINELS)
}

/// The source of the modules that `mpi` and `mpi_f08` are built on.
pub fn types_module() -> String {
    let types = HANDLES
        .map(|handle| format!("type, bind(C) :: MPI_{handle}\n  integer :: MPI_VAL\nend type\n"));
    let operators = [("==", "eq"), ("/=", "neq")].map(|(operator, verb)| {
        let bodies = HANDLES.map(|handle| {
            format!(
                "elemental logical function MPI_{handle}_{verb}(a, b)\n  import\n  \
                 type(MPI_{handle}), intent(in) :: a, b\nend function\n"
            )
        });
        let bodies = bodies.concat();
        format!("interface operator({operator})\n{bodies}end interface\n")
    });
    let (mut integers, mut handles) = (String::new(), String::new());
    for constant in constants() {
        let (name, value, ty) = (constant.name, constant.value, constant.ty);
        match constant.handle {
            None => integers += &format!("{ty}, parameter :: {name} = {value}\n"),
            Some(ty) => {
                handles += &format!("type(MPI_{ty}), parameter :: {name} = MPI_{ty}({value})\n")
            }
        }
    }
    include_str!("../../frames/fortran/mpi_f08_types.F90.in")
        .replace("@INTEGERS@", &integers)
        .replace("@TYPES@", &(types.concat() + &operators.concat()))
        .replace("@HANDLES@", &handles)
}

/// The source of the module `mpi`.
pub fn mpi_module() -> String {
    let mut handles = String::new();
    for Constant { name, value, .. } in constants().iter().filter(|it| it.handle.is_some()) {
        handles += &format!("integer, parameter :: {name} = {value}\n");
    }
    let mut interfaces = String::new();
    // The removed calls stay external, for old programs disagree on their integers' kinds.
    let is_declared = |it: &&Binding| it.is_in(Dialect::Classic) && !it.is_removed();
    for binding in bindings().iter().filter(is_declared) {
        for prefix in ["MPI", "PMPI"] {
            interfaces += &classic_interface(binding, &format!("{prefix}_{}", binding.name()));
        }
    }
    include_str!("../../frames/fortran/mpi.F90.in")
        .replace("@HANDLES@", &handles)
        .replace("@SENTINELS@", SENTINELS)
        .replace("@INTERFACES@", &interfaces)
}

fn classic_interface(binding: &Binding, name: &str) -> String {
    let body = |name: &str, has_c_pointers| {
        let interface = Interface {
            binding,
            dialect: Dialect::Classic,
            buffers: Buffers::Addresses,
            has_c_pointers,
        };
        interface.body(name, "")
    };
    if binding.passed().any(|it| it.role == Role::BasePointer) {
        let bodies = body(name, false) + &body(&format!("{name}_cptr"), true);
        format!("interface {name}\n{bodies}end interface\n")
    } else {
        format!("interface\n{}end interface\n", body(name, false))
    }
}

/// The source of the module `mpi_f08`.
pub fn mpi_f08_module() -> String {
    let mut procedures = String::new();
    let is_current = |name: &str| {
        name.matches('_').count() > 1 && !name.ends_with("_fn") && !name.starts_with("T_")
    };
    for callback in callbacks(Flavor::Mpich) {
        if is_current(&callback.name) || callback.name == "User_function" {
            let name = format!("MPI_{}", callback.name);
            procedures += &f08(&Binding::new(callback), Buffers::Descriptors).body(&name, "");
        }
    }

    let mut all = bindings();
    all.retain(|binding| binding.is_in(Dialect::F08));
    let mut interfaces = String::new();
    for generic in all.chunk_by(|a, b| generic_name(a) == generic_name(b)) {
        // Where an address and a count are all that differ, the twins are one and the same.
        let forms = match generic {
            [small, large] if signature(small) == signature(large) => &generic[..1],
            _ => generic,
        };
        for prefix in ["MPI", "PMPI"] {
            let bodies = String::from_iter(forms.iter().map(|form| f08_specific(form, prefix)));
            let name = generic_name(&forms[0]);
            interfaces += &format!("interface {prefix}_{name}\n{bodies}end interface\n");
        }
    }
    include_str!("../../frames/fortran/mpi_f08.F90.in")
        .replace("@PROCEDURES@", &procedures)
        .replace("@INTERFACES@", &interfaces)
}

/// A generic name cannot tell two kinds of procedure apart, so those twins have their own.
fn generic_name(binding: &Binding) -> &str {
    let takes_procedure = binding.passed().any(|it| it.role == Role::Procedure);
    let shared = binding.twin_of().filter(|_| !takes_procedure);
    shared.unwrap_or(binding.name())
}

fn signature(binding: &Binding) -> Vec<bool> {
    let is_default = |it: &Argument| it.role == Role::Integer(Width::Default);
    binding.passed().map(is_default).collect()
}

fn f08(binding: &Binding, buffers: Buffers) -> Interface<'_> {
    Interface {
        binding,
        dialect: Dialect::F08,
        buffers,
        has_c_pointers: true,
    }
}

/// The specific names are those of MPI 5.0, section 19.1.5.
fn f08_specific(binding: &Binding, prefix: &str) -> String {
    let name = format!("{prefix}_{}_f08", binding.name());
    let by_address = f08(binding, Buffers::Addresses).body(&name, "");
    if !binding.has_choice() {
        return by_address;
    }
    let suffix = match binding.keeps_address() {
        true => format!(" KEPT(\"{}\")", standard_descriptor_symbol(binding, prefix)),
        false => String::new(),
    };
    let by_descriptor = f08(binding, Buffers::Descriptors).body(&format!("{name}ts"), &suffix);
    format!("#ifdef DESCRIPTORS\n{by_descriptor}#else\n{by_address}#endif\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_fits_its_source_form() {
        for line in include_file().lines() {
            assert!(line.len() <= 72, "{line}");
            assert!(
                line.is_empty() || line.starts_with('!') || line.starts_with("      "),
                "{line}"
            );
        }
        for line in [types_module(), mpi_module(), mpi_f08_module()]
            .concat()
            .lines()
        {
            assert!(line.len() <= 132, "{line}");
        }
    }
}
