//! Finds the copies of MPI's common blocks that the loader has not merged with this library's.
//!
//! An object keeps a copy to itself if a version script hides it, if the object was linked with
//! `-Bsymbolic`, or if it was opened with `RTLD_LOCAL` after another such object.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, RwLock};

use object::read::elf::ElfFile64;
use object::{Object as _, ObjectSymbol, SymbolKind};
use oxmpi_sys::loaded::{Mapped, changes, for_each};

use crate::loaded::{self, Object};
use crate::sentinel;

/// A common block of `mpif.h` and `use mpi`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Block {
    First,
    Second,
    Characters,
    Unweighted,
    WeightsEmpty,
    Automatic,
}

impl Block {
    /// Compilers choose the case of a symbol, and what follows the block's name.
    fn of_symbol(symbol: &[u8]) -> Option<Self> {
        let (name, rest) = symbol.split_first_chunk::<8>()?;
        let block = match &name.map(|letter| letter.to_ascii_lowercase()) {
            b"mpipriv1" => Self::First,
            b"mpipriv2" => Self::Second,
            b"mpiprivc" => Self::Characters,
            b"mpifcmb5" => Self::Unweighted,
            b"mpifcmb9" => Self::WeightsEmpty,
            b"mpifcmba" => Self::Automatic,
            _ => return None,
        };
        matches!(rest, [] | [b'_'] | [b'.', ..] | [b'_', b'.', ..]).then_some(block)
    }
}

/// What is known of one object.
#[derive(Default)]
struct Findings {
    copies: Vec<(Block, usize)>,
    /// The object, if it may have copies that no symbol names.
    stripped: Option<Object>,
}

/// The findings by each object's bias, and how many objects had been unloaded when they were made.
#[derive(Clone)]
struct Scan {
    objects: BTreeMap<usize, Arc<Findings>>,
    unloaded: u64,
}

static SCAN: RwLock<Scan> = RwLock::new(Scan {
    objects: BTreeMap::new(),
    unloaded: 0,
});
/// The loads and unloads that the scan knows of.
static CHANGES: AtomicU64 = AtomicU64::new(0);
/// Whether any object has had findings. In most programs none ever does.
static HAS_FINDINGS: AtomicBool = AtomicBool::new(false);

/// Looks into the objects that have been loaded since the last call.
#[inline]
pub fn refresh() {
    let (loaded, unloaded) = changes();
    if loaded + unloaded != CHANGES.load(Ordering::Acquire) {
        scan(loaded, unloaded);
    }
}

/// It holds no lock while it asks the loader, since another thread may be calling MPI from a constructor.
#[cold]
fn scan(loaded: u64, unloaded: u64) {
    let old = SCAN.read().unwrap().clone();
    let (mut objects, mut candidates) = (BTreeMap::new(), Vec::new());
    for_each(|mapped| {
        // After an unload, another object may have taken the same addresses.
        match (old.objects.get(&mapped.bias())).filter(|_| old.unloaded == unloaded) {
            Some(findings) => _ = objects.insert(mapped.bias(), findings.clone()),
            None => {
                objects.insert(mapped.bias(), Arc::default());
                candidates.extend(Candidate::of(&mapped));
            }
        }
        ControlFlow::Continue(())
    });
    for candidate in candidates {
        let (bias, findings) = (candidate.object.bias, candidate.examine());
        for &(block, start) in &findings.copies {
            sentinel::watch_for(block, start);
        }
        if !findings.copies.is_empty() || findings.stripped.is_some() {
            HAS_FINDINGS.store(true, Ordering::Relaxed);
        }
        objects.insert(bias, Arc::new(findings));
    }
    let mut latest = SCAN.write().unwrap();
    if loaded + unloaded > CHANGES.load(Ordering::Relaxed) {
        *latest = Scan { objects, unloaded };
        CHANGES.store(loaded + unloaded, Ordering::Release);
    }
}

/// An object that may have been compiled with `mpif.h` or `use mpi`.
struct Candidate {
    object: Object,
    /// The blocks that it exports or imports.
    visible: Vec<(Block, CString)>,
    /// The profiling names of its symbols that look like procedures of `mpif.h` and `use mpi`.
    calls: Vec<CString>,
}

/// The profiling name of a symbol that is spelt as in `mpif.h` and `use mpi`, and not as in C or
/// `mpi_f08`. Programs have procedures such as `mpi_setup` too, but only MPI's have this second name.
fn profiling_name(symbol: &[u8]) -> Option<CString> {
    let symbol = (symbol.strip_prefix(b"p").or(symbol.strip_prefix(b"P"))).unwrap_or(symbol);
    let is_f08 = || symbol.windows(4).any(|part| part == b"_f08");
    let prefix = match symbol.first_chunk()? {
        b"mpi_" if !is_f08() => b"p",
        b"MPI_" if !symbol.iter().any(u8::is_ascii_lowercase) => b"P",
        _ => return None,
    };
    CString::new([prefix, symbol].concat()).ok()
}

impl Candidate {
    fn of(mapped: &Mapped<'_>) -> Option<Self> {
        // This library is no candidate.
        if mapped.segment_at((scan as *const ()).addr()).is_some() {
            return None;
        }
        let (mut visible, mut calls) = (Vec::new(), Vec::new());
        let (mut is_fortran, mut calls_c) = (false, false);
        for name in loaded::dynamic_names(mapped)? {
            visible
                .extend(Block::of_symbol(name).and_then(|it| Some((it, CString::new(name).ok()?))));
            calls.extend(profiling_name(name));
            calls_c |= name == b"PMPI_Comm_f2c";
            // It may pass a constant to a library that calls MPI for it.
            is_fortran |= name.starts_with(b"libgfortran") || name.starts_with(b"libmpifort");
        }
        // That is the C library, or a tool. Their variables have names such as MPI_UNWEIGHTED.
        if calls_c {
            calls.clear();
        }
        (!calls.is_empty() || is_fortran || !visible.is_empty()).then(|| Self {
            object: Object::of(mapped),
            visible,
            calls,
        })
    }

    fn examine(self) -> Findings {
        let object = self.object;
        let exported = |(block, name): &(Block, CString)| Some((*block, object.exported(name)?));
        let mut copies = Vec::from_iter(self.visible.iter().filter_map(exported));
        // A version script hides all of the blocks or none, unless it was written for one of them.
        let shows_all = [Block::First, Block::Second, Block::Unweighted]
            .iter()
            .all(|block| self.visible.iter().any(|(it, _)| it == block));
        let hidden = (!shows_all).then(|| hidden_copies(&object)).flatten();
        // An executable exports each block that it has, since this library defines the same names.
        let is_unknown = hidden.is_none()
            && self.visible.is_empty()
            && !object.is_executable()
            && self.calls.iter().any(|name| loaded::is_defined(name));
        copies.extend(hidden.into_iter().flatten());
        copies.retain(|&(block, start)| !sentinel::is_own(block, start));
        Findings {
            copies,
            stripped: is_unknown.then_some(object),
        }
    }
}

/// The blocks among the local symbols of an object's file. It is `None` if those are gone.
fn hidden_copies(object: &Object) -> Option<Vec<(Block, usize)>> {
    let bytes = object.file()?;
    let file = ElfFile64::<object::Endianness>::parse(&*bytes).ok()?;
    let variables = (file.symbols()).filter(|it| it.kind() == SymbolKind::Data && it.is_local());
    let mut variables = variables.peekable();
    variables.peek()?;
    let copies = variables.filter_map(|symbol| {
        let block = Block::of_symbol(symbol.name_bytes().ok()?)?;
        Some((block, object.bias.wrapping_add(symbol.address() as usize)))
    });
    Some(copies.collect())
}

fn search<T>(look: impl FnMut(&Arc<Findings>) -> Option<T>) -> Option<T> {
    if !HAS_FINDINGS.load(Ordering::Relaxed) {
        return None;
    }
    // The object may be gone, and its addresses in other use.
    refresh();
    SCAN.read().unwrap().objects.values().find_map(look)
}

/// Whether a copy of `block` starts at `start`.
#[inline(never)]
pub fn is_copy(block: Block, start: usize) -> bool {
    search(|it| it.copies.contains(&(block, start)).then_some(())).is_some()
}

/// If `address` is of a variable in a stripped object: that object's name, and how many bytes of
/// its variables lie there and beyond.
#[inline(never)]
pub fn in_stripped_object(address: usize) -> Option<(String, usize)> {
    search(|findings| {
        let object = (findings.stripped.as_ref()).filter(|it| it.bss.contains(&address))?;
        let name = object.name.to_string_lossy();
        Some((name.into(), object.bss.end - address))
    })
}
