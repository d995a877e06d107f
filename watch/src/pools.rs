//! The worker threads of OpenMP and BLAS libraries.
//!
//! They have no names of their own, so a worker is known by the library that holds its start routine.
//! MKL and BLIS keep no threads but those of OpenMP or TBB.

use std::ffi::{CStr, CString, c_int, c_void};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use crate::stack::Module;
use crate::threads::Tid;

/// How the libraries' names start. A Python wheel adds a hash to the name of each that it holds.
const OPENMP: [&str; 3] = ["libgomp", "libomp", "libiomp"];
const BLAS: [&str; 3] = ["libopenblas", "libscipy_openblas", "libtbb"];

/// In glibc's record of a thread, the start routine is within this many bytes after the list of
/// robust mutexes. No other field there points to another library's code.
const SEARCHED_BYTES: usize = 1280;

/// The pool that a worker belongs to.
pub(crate) enum Pool {
    /// That of this OpenMP runtime.
    OpenMp(Module),
    /// Its workers park soon after their work ends.
    Blas,
}

impl Pool {
    /// The pool of `thread`, if it is a worker.
    pub fn of(thread: Tid) -> Option<Self> {
        let (mut list, mut len) = (0_usize, 0_usize);
        // SAFETY: the kernel writes one word to each.
        unsafe { libc::syscall(libc::SYS_get_robust_list, thread, &mut list, &mut len) };
        // The thread may end meanwhile, and a read of the file cannot fault.
        let (memory, mut record) = (File::open("/proc/self/mem").ok()?, [0; SEARCHED_BYTES]);
        memory.read_exact_at(&mut record, list as u64).ok()?;
        let words = record.as_chunks().0.iter().copied();
        let addresses = words.map(usize::from_ne_bytes).filter(|&word| word != 0);
        (addresses.filter_map(Module::with_code_at)).find_map(|module| {
            match module.is_named(&OPENMP) {
                true => Some(Self::OpenMp(module)),
                false => module.is_named(&BLAS).then_some(Self::Blas),
            }
        })
    }

    /// Whether the workers have nothing to do, though they may spin, as `OMP_WAIT_POLICY=active`
    /// asks. The caller must be the program's only thread, so that nobody else can give them work.
    pub fn is_idle(&self) -> bool {
        let Self::OpenMp(runtime) = self else {
            return false;
        };
        ask(runtime, c"omp_get_level") == Some(0) && ask(runtime, c"omp_get_num_teams") == Some(1)
    }
}

/// Calls one of an OpenMP runtime's queries, which take nothing and return an `int`.
fn ask(runtime: &Module, query: &CStr) -> Option<c_int> {
    type Query = unsafe extern "C" fn() -> c_int;
    let path = CString::new(runtime.path.as_os_str().as_bytes()).ok()?;
    // SAFETY: nothing is loaded, the library stays open during the call, and the OpenMP standard
    // gives the function's type.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let library = std::ptr::NonNull::new(library)?.as_ptr();
        let found = libc::dlsym(library, query.as_ptr());
        let answer = std::mem::transmute::<*mut c_void, Option<Query>>(found).map(|it| it());
        libc::dlclose(library);
        answer
    }
}
