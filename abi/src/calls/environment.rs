//! Versions, the host, the clock and memory.

use oxmpi_runtime::{comm, host};

use crate::prelude::*;

/// A cache line, which suits every type and vector.
const DEFAULT_ALIGNMENT: usize = 64;

pub fn get_version<A: Abi>() -> Result<(c_int, c_int)> {
    Ok((A::VERSION, A::SUBVERSION))
}

pub fn get_library_version<A: Abi>(version: OutText) -> Result<usize> {
    // mpi4py finds the vendor by searching this text, so it names no other MPI.
    let text = format!(
        "oxmpi {} (MPI {}.{})",
        env!("CARGO_PKG_VERSION"),
        A::VERSION,
        A::SUBVERSION
    );
    version.set(text, A::MAX_LIBRARY_VERSION_STRING)
}

pub fn abi_get_version<A: Abi>() -> Result<(c_int, c_int)> {
    Ok((
        A::ABI_VERSION.unwrap_or(-1),
        A::ABI_SUBVERSION.unwrap_or(-1),
    ))
}

pub fn abi_get_info<A: Abi>() -> Result<Handle<Info>> {
    let sizes = Info::default();
    sizes.set("mpi_aint_size", size_of::<isize>().to_string())?;
    sizes.set("mpi_count_size", size_of::<i64>().to_string())?;
    sizes.set("mpi_offset_size", size_of::<i64>().to_string())?;
    Handle::new(sizes)
}

pub fn get_processor_name<A: Abi>(name: OutText) -> Result<usize> {
    host::with_name(|it| name.set(it, A::MAX_PROCESSOR_NAME))?
}

pub fn get_hw_resource_info<A: Abi>() -> Result<Handle<Info>> {
    let info = Info::default();
    for (part, is_bound) in comm::bindings() {
        info.set(part, is_bound.to_string())?;
    }
    Handle::new(info)
}

#[inline(always)]
pub fn wtime<A: Abi>() -> f64 {
    host::time()
}

pub fn wtick<A: Abi>() -> f64 {
    host::tick()
}

pub fn alloc_mem<A: Abi>(size: Count, info: CInfo<A>) -> Result<*mut c_void> {
    let size = size.raw();
    ensure!(size >= 0, Arg, "size is {size}, which is negative");
    let alignment = alignment(info)?.max(DEFAULT_ALIGNMENT);
    let mut base = std::ptr::null_mut();
    // SAFETY: `base` is writable.
    let failure = unsafe { libc::posix_memalign(&mut base, alignment, size as usize) };
    ensure!(
        failure == 0,
        NoMem,
        "{size} bytes aligned to {alignment} cannot be allocated"
    );
    Ok(base)
}

pub(super) fn alignment<A: Abi>(info: CInfo<A>) -> Result<usize> {
    const KEY: &str = "mpi_minimum_memory_alignment";
    let Some(value) = info.optional()?.and_then(|info| info.get(KEY)) else {
        return Ok(DEFAULT_ALIGNMENT);
    };
    let value = String::from_utf8_lossy(&value);
    let alignment = value
        .trim()
        .parse::<usize>()
        .ok()
        .filter(|n| n.is_power_of_two());
    alignment.ok_or_else(|| error!(InfoValue, "{KEY} is {value:?}, which is not a power of two"))
}

/// # Safety
/// `base` must have come from [`alloc_mem`].
pub unsafe fn free_mem<A: Abi>(base: *mut c_void) -> Result<()> {
    // SAFETY: the caller guarantees that `posix_memalign` gave it.
    unsafe { libc::free(base) };
    Ok(())
}

pub fn pcontrol<A: Abi>(level: c_int) -> Result<()> {
    oxmpi_runtime::profile::control(level);
    Ok(())
}
