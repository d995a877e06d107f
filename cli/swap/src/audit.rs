//! The functions that the loader calls, always under its own lock.

use std::ffi::{CStr, CString, c_char, c_uint};
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Library, Ours, refusal};

/// The flag for a name as it was asked for, before any folder is searched.
const LA_SER_ORIG: c_uint = 1;

/// The start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    address: usize,
    name: *const c_char,
}

/// The paths of our libraries, indexed by [`Ours`]. They are made once: after a fork, this namespace's allocator may be locked for good.
static PATHS: OnceLock<[CString; 4]> = OnceLock::new();

/// How many libraries are loaded of MPICH's ABI, and of the standard one.
static LOADED: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

fn abi(ours: Ours) -> usize {
    usize::from(ours == Ours::Standard)
}

fn paths() -> Option<[CString; 4]> {
    let mut facts = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: a call that succeeds fills `facts`, with a name that lives as long as this library.
    let own = unsafe {
        (libc::dladdr((&raw const PATHS).cast(), facts.as_mut_ptr()) != 0).then_some(())?;
        CStr::from_ptr(facts.assume_init().dli_fname).to_bytes()
    };
    let folder = &own[..=own.iter().rposition(|&byte| byte == b'/')?];
    let path = |ours: Ours| CString::new([folder, ours.file().as_bytes()].concat());
    Some(Ours::ALL.map(|ours| path(ours).unwrap_or_default()))
}

/// # Safety
/// `cookie` must come from the loader. We never change one, so it holds its object's link map.
unsafe fn name_of<'a>(cookie: *const *const LinkMap) -> &'a CStr {
    // SAFETY: the map and its name outlive the call that passed the cookie.
    unsafe { CStr::from_ptr((**cookie).name) }
}

fn counter(name: &CStr) -> Option<&'static AtomicUsize> {
    match Library::named(name.to_bytes())? {
        Library::Replaceable(ours) => Some(&LOADED[abi(ours)]),
        Library::Foreign(_) => None,
    }
}

/// The path to load for `name`, or why the load must fail.
fn choose<'a>(name: &'a CStr, asker: &CStr) -> Result<&'a CStr, String> {
    let asker = || match asker.to_string_lossy() {
        asker if asker.is_empty() => "the program".into(),
        asker => asker,
    };
    match (Library::named(name.to_bytes()), PATHS.get()) {
        (None, _) | (_, None) => Ok(name),
        (Some(Library::Foreign(mpi)), _) => Err(refusal(&asker(), mpi)),
        (Some(Library::Replaceable(ours)), _) if LOADED[1 - abi(ours)].load(Relaxed) > 0 => {
            Err(format!(
                "{} needs {}, but the process has loaded MPI's other ABI. Build all its parts for one",
                asker(),
                name.to_string_lossy()
            ))
        }
        (Some(Library::Replaceable(ours)), Some(paths)) => Ok(&paths[ours as usize]),
    }
}

/// The first version of the interface has all that we use. On 0, the loader says that it ignores us.
#[unsafe(no_mangle)]
extern "C" fn la_version(_newest: c_uint) -> c_uint {
    paths().is_some_and(|paths| PATHS.set(paths).is_ok()).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    asker: *const *const LinkMap,
    stage: c_uint,
) -> *const c_char {
    if stage != LA_SER_ORIG {
        return name;
    }
    // SAFETY: both come from the loader.
    match unsafe { choose(CStr::from_ptr(name), name_of(asker)) } {
        Ok(path) => path.as_ptr(),
        Err(reason) => {
            let line = format!("oxmpi: {reason}\n");
            // SAFETY: the buffer holds that many bytes. Rust's stderr would need thread-local storage.
            unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
            std::ptr::null()
        }
    }
}

/// Returns that no binding of this object is to be audited.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(
    _map: *const LinkMap,
    _namespace: libc::Lmid_t,
    cookie: *const *const LinkMap,
) -> c_uint {
    // SAFETY: the cookie comes from the loader.
    if let Some(loaded) = counter(unsafe { name_of(cookie) }) {
        loaded.fetch_add(1, Relaxed);
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objclose(cookie: *const *const LinkMap) -> c_uint {
    // SAFETY: the cookie comes from the loader.
    if let Some(loaded) = counter(unsafe { name_of(cookie) }) {
        // A load that fails early is closed without having been opened.
        loaded.store(loaded.load(Relaxed).saturating_sub(1), Relaxed);
    }
    0
}
