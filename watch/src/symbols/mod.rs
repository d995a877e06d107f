//! Looks addresses up in programs' files. Only watchers do, and only for a report.

#[cfg(any(test, not(feature = "symbols")))]
mod binutils;
#[cfg(feature = "symbols")]
mod built_in;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

#[cfg(not(feature = "symbols"))]
use binutils::look_up;
#[cfg(feature = "symbols")]
use built_in::look_up;

use crate::answer::Waiter;
use crate::stack::{Frame, has_name};

/// How the names of our libraries, and of the bindings built on them, start.
const OWN_FILES: [&str; 6] = [
    "libmpi.",
    "libmpi_",
    "libmpich",
    "libmpifort",
    "libmpicxx",
    "libfmpich",
];
/// The same for functions that are linked into the program.
const OWN_FUNCTIONS: [&str; 9] = [
    "oxmpi::", "core::", "std::", "alloc::", "MPI::", "MPI_", "PMPI_", "MPIX_", "PMPIX_",
];
/// Our crates that a waiting thread passes through.
const OWN_CRATES: [&str; 16] = [
    "abi", "ch3", "coll", "comm", "dynamic", "engine", "io", "mpi", "objects", "p2p", "process",
    "rma", "runtime", "sys", "tools", "watch",
];

/// One function at an address. There are several where functions were inlined.
#[derive(Clone, Default)]
struct Source {
    function: Option<String>,
    line: Option<(PathBuf, u32)>,
}

/// The name of `len` bytes at `offset` in a file, if that is what they look like.
pub(crate) fn text_at(path: &Path, offset: u64, len: usize) -> Option<String> {
    let mut text = vec![0; len];
    open(path)?.read_exact_at(&mut text, offset).ok()?;
    let is_name = text.iter().all(u8::is_ascii_graphic);
    is_name.then(|| String::from_utf8_lossy(&text).into_owned())
}

fn open(path: &Path) -> Option<File> {
    // Opening a pipe would wait for ever.
    path.is_file().then(|| File::open(path).ok())?
}

fn path_of(frame: &Frame) -> &Path {
    OsStr::from_bytes(&frame.file).as_ref()
}

fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// Drops a C++ function's parameters, and spells a Fortran module's procedure as the others are.
fn shorten(name: &str) -> String {
    let procedure = name
        .strip_prefix("__")
        .and_then(|it| it.split_once("_MOD_"));
    match (procedure, name.split_once('(')) {
        (Some((module, procedure)), _) => format!("{module}::{procedure}"),
        (_, Some((bare, rest)))
            if !bare.is_empty() && !rest.contains('(') && rest.ends_with(')') =>
        {
            bare.into()
        }
        _ => name.into(),
    }
}

fn is_own_file(path: &Path) -> bool {
    has_name(path, &OWN_FILES)
}

impl Source {
    /// `root` holds our crates' folders, where the program was built with them.
    fn is_own(&self, root: Option<&Path>) -> bool {
        let is_own_name = |name: &str| {
            let name = name.trim_start_matches(['<', '&']);
            let rest = name.strip_prefix("oxmpi_");
            let krate = rest.and_then(|it| it.split_once("::"));
            OWN_FUNCTIONS.iter().any(|own| name.starts_with(own))
                || krate.is_some_and(|(krate, _)| OWN_CRATES.contains(&krate))
        };
        let is_own_source = |path: &Path| {
            let inner = root.and_then(|root| path.strip_prefix(root).ok());
            let mut parts = inner.into_iter().flatten().filter_map(OsStr::to_str);
            let is_crate = |it: &str| OWN_CRATES.contains(&it) || it.starts_with("oxmpi-");
            let is_standard =
                path.starts_with("/rustc") || path.to_string_lossy().contains("/rustlib/src/");
            is_standard || parts.next().is_some_and(is_crate) && parts.next() == Some("src")
        };
        self.function.as_deref().is_some_and(is_own_name)
            || self.line.as_ref().is_some_and(|it| is_own_source(&it.0))
    }

    /// The MPI call that this function is the entry of.
    fn call(&self) -> Option<String> {
        let name = self.function.as_deref()?.rsplit("::").next()?;
        let name = name.trim_start_matches("call_").trim_start_matches('P');
        (name.starts_with("MPI_") || name.starts_with("MPIX_")).then(|| name.into())
    }

    fn describe(&self, frame: &Frame) -> String {
        // The stack does not show Python's lines, and the binding's own functions would mislead.
        if (path_of(frame).parent()).is_some_and(|folder| folder.ends_with("mpi4py")) {
            return "a call to mpi4py".into();
        }
        let file = file_name(path_of(frame));
        let function = self.function.as_deref().map(shorten);
        match (&self.line, function) {
            (Some((path, line)), Some(function)) => {
                format!("{}:{line} ({function})", file_name(path))
            }
            (Some((path, line)), None) => format!("{}:{line}", file_name(path)),
            (None, Some(function)) => format!("{function} ({file})"),
            (None, None) => format!("{file}+{:#x}", frame.address),
        }
    }
}

/// Replaces each waiter's stack with the place where the program called MPI. Each file is read once,
/// and only if some waiter's call may be in it.
pub(crate) fn find_places(waiters: &mut [&mut Waiter]) {
    let mut addresses: HashMap<Vec<u8>, BTreeSet<u64>> = HashMap::new();
    for frame in waiters.iter().flat_map(|waiter| &waiter.stack) {
        let of_file = addresses.entry(frame.file.clone()).or_default();
        of_file.insert(frame.address);
    }
    let mut files = HashMap::new();
    let mut sources_of = |frame: &Frame| {
        let file = files.entry(frame.file.clone());
        let file = file.or_insert_with(|| look_up(path_of(frame), &addresses[&frame.file]));
        let sources = file.as_ref().map(|file| file[&frame.address].clone());
        sources
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| vec![Source::default()])
    };
    for waiter in waiters {
        let stack = std::mem::take(&mut waiter.stack);
        let mut root = None;
        'frames: for frame in &stack {
            let is_own_file = is_own_file(path_of(frame));
            if is_own_file && !waiter.is_call_unsure {
                continue;
            }
            for source in sources_of(frame) {
                if let Some((path, _)) = &source.line
                    && root.is_none()
                    && path.ends_with("src/stack.rs")
                {
                    root = path.ancestors().nth(3).map(Path::to_owned);
                }
                if !is_own_file && !source.is_own(root.as_deref()) {
                    // In a stripped program that holds the library, this is only our own frame.
                    let is_known = source.function.is_some() || frame.file != stack[0].file;
                    waiter.place = is_known.then(|| source.describe(frame));
                    break 'frames;
                }
                if let Some(call) = source.call().filter(|_| waiter.is_call_unsure) {
                    (waiter.call, waiter.is_call_unsure) = (call, false);
                }
            }
        }
    }
}
