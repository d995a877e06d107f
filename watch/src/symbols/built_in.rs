//! Reads symbols and debug information in this process.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use addr2line::Context;
use addr2line::gimli::{DwarfSections, EndianSlice, NativeEndian};
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::{Source, is_own_file};

fn map(path: &Path) -> Option<Mmap> {
    let file = super::open(path)?;
    // SAFETY: the bytes are only read, and the kernel or the loader has the same file mapped.
    unsafe { Mmap::map(&file) }.ok()
}

/// The file into which a stripped one's debug information was put.
fn separate_debug_file(path: &Path, object: &object::File) -> Option<Mmap> {
    let by_id = || {
        let id: String = (object.build_id().ok()??.iter())
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let (folder, name) = id.split_at_checked(2)?;
        map(format!("/usr/lib/debug/.build-id/{folder}/{name}.debug").as_ref())
    };
    let by_link = || map(&path.with_file_name(OsStr::from_bytes(object.gnu_debuglink().ok()??.0)));
    by_id().or_else(by_link)
}

/// What is at each of `addresses` in one file, innermost first.
pub(super) fn look_up(
    path: &Path,
    addresses: &BTreeSet<u64>,
) -> Option<BTreeMap<u64, Vec<Source>>> {
    let bytes = map(path)?;
    let object = object::File::parse(&*bytes).ok()?;
    let is_stripped = !object.has_debug_symbols();
    let separate = is_stripped.then(|| separate_debug_file(path, &object));
    let separate = separate.flatten();
    let separate = (separate.as_deref()).and_then(|bytes| object::File::parse(bytes).ok());
    let debug = separate.as_ref().unwrap_or(&object);

    let sections = DwarfSections::load(|id| {
        // In our own files only the symbols matter.
        let section = debug.section_by_name(id.name());
        let section = section.filter(|_| !is_own_file(path));
        let data = section.and_then(|it| it.uncompressed_data().ok());
        Ok::<Cow<[u8]>, ()>(data.unwrap_or_default())
    });
    let sections = sections.ok()?;
    let context =
        Context::from_dwarf(sections.borrow(|it| EndianSlice::new(it, NativeEndian))).ok();
    let mut found = BTreeMap::new();
    for &address in addresses {
        let sources: &mut Vec<_> = found.entry(address).or_default();
        let frames = context
            .as_ref()
            .map(|it| it.find_frames(address).skip_all_loads());
        let Some(Ok(mut frames)) = frames else {
            continue;
        };
        while let Ok(Some(frame)) = frames.next() {
            let function = frame.function.as_ref().and_then(|it| it.demangle().ok());
            sources.push(Source {
                function: function.map(Cow::into_owned),
                line: (frame.location).and_then(|it| Some((it.file?.into(), it.line?))),
            });
        }
    }

    // Only a symbol that covers the address will do: in a stripped file, the nearest is another's.
    let symbols = debug.symbols().chain(object.dynamic_symbols());
    for symbol in symbols.filter(|it| it.kind() == SymbolKind::Text) {
        let covered = symbol.address()..symbol.address().saturating_add(symbol.size());
        for sources in found.range_mut(covered).map(|(_, sources)| sources) {
            if sources.is_empty() {
                sources.push(Source::default());
            }
            if let Some(outermost @ Source { function: None, .. }) = sources.last_mut() {
                let demangle =
                    |name: &str| addr2line::demangle_auto(name.into(), None).into_owned();
                outermost.function = symbol.name().ok().map(demangle);
            }
        }
    }
    Some(found)
}
