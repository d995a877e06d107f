//! Fortran's sizes and truth values. They are gfortran's, and fixed when the library is built.

use oxmpi_runtime::datatype::Named;

use crate::prelude::*;

pub fn abi_get_fortran_info<A: Abi>() -> Result<Handle<Info>> {
    use Named::*;
    let facts = Info::default();
    let key = |named: Named, fact| format!("{}_{fact}", named.name().to_lowercase());
    for named in [Logical, Integer, Real, DoublePrecision] {
        facts.set(key(named, "size"), named.layout().size().to_string())?;
    }
    #[rustfmt::skip]
    let optional = [
        Logical1, Logical2, Logical4, Logical8, Logical16,
        Integer1, Integer2, Integer4, Integer8, Integer16,
        Real2, Real4, Real8, Real16,
        Complex4, Complex8, Complex16, Complex32, DoubleComplex,
    ];
    for named in optional {
        facts.set(key(named, "supported"), "true")?;
    }
    Handle::new(facts)
}

pub fn abi_set_fortran_info<A: Abi>(info: CInfo<A>) -> Result<()> {
    info.get()?;
    Err(error!(Abi, "the sizes of Fortran's types are set already"))
}

fn logical_size(size: c_int) -> Result<usize> {
    ensure!(
        matches!(size, 1 | 2 | 4 | 8 | 16),
        Arg,
        "logical_size is {size}, and no LOGICAL has that size"
    );
    Ok(size as usize)
}

pub fn abi_get_fortran_booleans<A: Abi>(
    size: c_int,
    logical_true: Buffer<A>,
    logical_false: Buffer<A>,
) -> Result<bool> {
    let mut bytes = vec![0; logical_size(size)?];
    logical_false.bytes().set(bytes.iter().copied())?;
    // Only little-endian targets are supported.
    bytes[0] = 1;
    logical_true.bytes().set(bytes)?;
    Ok(true)
}

pub fn abi_set_fortran_booleans<A: Abi>(size: c_int) -> Result<()> {
    logical_size(size)?;
    Err(error!(Abi, "Fortran's truth values are set already"))
}
