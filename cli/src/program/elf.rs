//! What one executable or shared library says about itself.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memmap2::Mmap;
use object::elf::{DT_NEEDED, PT_TLS};
use object::read::elf::{Dyn, ElfFile64, ElfSymbol64, ProgramHeader};
use object::{Architecture, Object, ObjectSymbol};

/// How the names of MPI's symbols start, in C, Fortran and C++.
const MPI_STARTS: [&str; 11] = [
    "MPI_",
    "PMPI_",
    "MPIX_",
    "PMPIX_",
    "MPIR_",
    "mpi_",
    "pmpi_",
    "__mpi_",
    "_ZN3MPI",
    "_ZNK3MPI",
    "ompi_mpi_",
];

pub struct Binary {
    pub path: PathBuf,
    bytes: Mmap,
}

/// A file that is no 64-bit ELF file has no architecture, needs nothing and holds no symbol.
impl Binary {
    #[allow(unsafe_code)]
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: only a write to the file could change the bytes, and the loader takes the same risk.
        let bytes = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
        Ok(Self {
            bytes: bytes.with_context(|| format!("cannot read {}", path.display()))?,
            // Without the `./` that joining may have left inside it.
            path: path.components().collect(),
        })
    }

    fn elf(&self) -> Option<ElfFile64<'_>> {
        ElfFile64::parse(&*self.bytes).ok()
    }

    pub fn architecture(&self) -> Option<Architecture> {
        Some(self.elf()?.architecture())
    }

    /// The dynamic loader that it names.
    pub fn loader(&self) -> Option<&str> {
        let elf = self.elf()?;
        let mut segments = elf.elf_program_headers().iter();
        let path =
            segments.find_map(|segment| segment.interpreter(elf.endian(), elf.data()).ok()?);
        str::from_utf8(path?).ok()
    }

    /// The words of a script's first line, after `#!`.
    pub fn interpreter(&self) -> Option<Vec<&str>> {
        let rest = self.bytes.strip_prefix(b"#!")?;
        let line = rest.split(|&byte| byte == b'\n').next()?;
        Some(str::from_utf8(line).ok()?.split_whitespace().collect())
    }

    /// The names of the libraries that it asks for itself.
    pub fn needs(&self) -> Vec<&str> {
        let read = || {
            let elf = self.elf()?;
            let (sections, endian) = (elf.elf_section_table(), elf.endian());
            let (entries, link) = sections.dynamic(endian, elf.data()).ok()??;
            let strings = sections.strings(endian, elf.data(), link).ok()?;
            let needed = (entries.iter()).filter(|entry| entry.tag32(endian) == Some(DT_NEEDED));
            let names = needed.filter_map(|entry| entry.string(endian, strings).ok());
            Some(names.filter_map(|name| str::from_utf8(name).ok()).collect())
        };
        read().unwrap_or_default()
    }

    /// The bytes of thread-local storage that it can take, with padding.
    pub fn thread_storage(&self) -> u64 {
        let Some(elf) = self.elf() else { return 0 };
        let (mut segments, endian) = (elf.elf_program_headers().iter(), elf.endian());
        (segments.find(|segment| segment.p_type(endian) == PT_TLS)).map_or(0, |it| {
            it.p_memsz(endian).saturating_add(it.p_align(endian))
        })
    }

    /// The MPI symbols that it cannot do without.
    pub fn imports(&self) -> Vec<&str> {
        self.mpi_symbols(|it| it.is_undefined() && !it.is_weak())
    }

    /// The MPI symbols that it offers to others.
    pub fn exports(&self) -> Vec<&str> {
        self.mpi_symbols(|it| !it.is_undefined())
    }

    fn mpi_symbols(&self, is_wanted: fn(&ElfSymbol64) -> bool) -> Vec<&str> {
        let Some(elf) = self.elf() else {
            return Vec::new();
        };
        let symbols = elf.dynamic_symbols().filter(is_wanted);
        let names = symbols.filter_map(|symbol| symbol.name().ok());
        (names.filter(|name| MPI_STARTS.iter().any(|start| name.starts_with(start)))).collect()
    }

    /// Whether its own symbol table, unless that was stripped, defines `name`.
    pub fn defines(&self, name: &str) -> bool {
        let defines = |elf: ElfFile64| {
            elf.symbol_by_name(name)
                .is_some_and(|it| !it.is_undefined())
        };
        self.elf().is_some_and(defines)
    }

    pub fn mentions(&self, text: &str) -> bool {
        memchr::memmem::find(&self.bytes, text.as_bytes()).is_some()
    }
}
