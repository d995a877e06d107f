//! The named constants in Fortran, with the values that MPICH gives them.

use super::HANDLES;
use crate::{Flavor, Value, c_name};

/// A constant that is an `INTEGER` or a handle.
pub struct Constant {
    pub name: String,
    pub value: i32,
    /// Its type in `mpif.h`.
    pub ty: &'static str,
    /// The type that `mpi_f08` gives it, if it is a handle.
    pub handle: Option<&'static str>,
}

/// Every constant of those types.
pub fn constants() -> Vec<Constant> {
    let kinds = [("INTEGER", 4), ("ADDRESS", 8), ("COUNT", 8), ("OFFSET", 8)];
    let kinds = kinds.map(|(name, value)| Constant {
        name: format!("MPI_{name}_KIND"),
        value,
        ty: "INTEGER",
        handle: None,
    });
    let others = crate::constants().into_iter().filter_map(translate);
    kinds.into_iter().chain(others).collect()
}

fn translate(constant: crate::Constant) -> Option<Constant> {
    let Value::Number(number) = constant.value(Flavor::Mpich) else {
        return None;
    };
    let is_type = |handle: &&str| constant.ty.strip_prefix("MPI_") == Some(handle);
    let (handle, value) = (HANDLES.into_iter().find(is_type), number as i32);
    let (name, value) = match constant.name {
        name if name.starts_with("T_") || name.starts_with("X_") => return None,
        _ if handle.is_none() && !matches!(constant.ty, "int" | "MPI_Offset") => return None,
        "F_STATUS_SIZE" => ("STATUS_SIZE", value),
        name @ ("F_SOURCE" | "F_TAG" | "F_ERROR") => (&name[2..], value + 1),
        // Fortran's strings have no terminator.
        name if name.starts_with("MAX_") => (name, value - 1),
        // Each predefined attribute has a second key for Fortran.
        name if handle.is_none() && matches!(value >> 24, 0x64 | 0x66) => (name, value + 1),
        name => (name, value),
    };
    Some(Constant {
        name: c_name(name),
        value,
        ty: match constant.ty {
            "MPI_Offset" => "INTEGER(KIND=MPI_OFFSET_KIND)",
            _ => "INTEGER",
        },
        handle,
    })
}
