//! Loading MX, starting it and stopping it.

use std::ffi::{CStr, c_char};

use oxmpi_env::{Overwrite, process};
use oxmpi_transport::Fault;
use oxmpi_transport_tagged::{CallError, Library, installed};
use parking_lot::Mutex;

use crate::ffi::{Api, Code, Handle, MX_ALREADY_INITIALIZED, MX_API, MX_SUCCESS};

oxmpi_env::settings! {
    /// The file name or path of MX's libmyriexpress.
    MX_LIBRARY: Option<String> = "";
}

const FILES: [&str; 2] = ["libmyriexpress.so", "libopen-mx.so.0"];

/// We have our own transport within a process and a host. MX's releases differ on the name of the
/// second variable.
const TURNED_OFF: [&str; 3] = ["MX_DISABLE_SELF", "MX_DISABLE_SHARED", "MX_DISABLE_SHMEM"];

/// MX is started once for a process. This counts those who need it, the application included.
static USERS: Mutex<usize> = Mutex::new(0);

/// One reference to the started MX library. Its endpoint closes it, even if that fails to open.
pub struct Session {
    pub api: Api,
    is_open: bool,
}

impl Session {
    /// An installation's mock is used only if `may_mock`.
    pub fn open(may_mock: bool) -> Result<Self, Fault> {
        let mock = may_mock.then(|| installed::mock(FILES[0])).flatten();
        let usual: Vec<_> = FILES.into_iter().chain(mock.as_deref()).collect();
        let chosen = MX_LIBRARY.get()?;
        // SAFETY: these are MX's files, and a test compares the declarations with its header.
        let api = unsafe { Api::load(Library::open(chosen.as_deref(), &usual)?) }?;
        let is_open = false;
        let mut session = Self { api, is_open };
        let mut users = USERS.lock();
        if *users == 0 {
            let is_applications = session.start()?;
            *users += usize::from(is_applications);
        }
        *users += 1;
        session.is_open = true;
        Ok(session)
    }

    /// Says whether the application had started MX already.
    fn start(&self) -> Result<bool, Fault> {
        for name in TURNED_OFF {
            process::put(name, Some("1"), Overwrite::Yes)?;
        }
        // SAFETY: the symbol is a variable that holds a handler. It must be set first, or a host
        // with no card would end the process in the init.
        let code = unsafe {
            let returns: *const Handle = self.api.library.symbol("MX_ERRORS_RETURN")?;
            (self.api.mx_set_error_handler)(*returns);
            (self.api.mx__init_api)(MX_API)
        };
        if code != MX_ALREADY_INITIALIZED {
            self.check("mx_init", code)?;
        }
        Ok(code == MX_ALREADY_INITIALIZED)
    }

    pub fn check(&self, call: &'static str, code: Code) -> Result<(), CallError> {
        match code {
            MX_SUCCESS => Ok(()),
            _ => Err(describe(call, self.api.mx_strerror, code)),
        }
    }

    /// The error of an operation that `call` started, and that ended with `status`.
    pub fn failure(&self, call: &'static str, status: Code) -> CallError {
        describe(call, self.api.mx_strstatus, status)
    }

    /// Gives up the reference. Its endpoint must have been closed.
    pub fn close(&mut self) -> Result<(), CallError> {
        if !std::mem::take(&mut self.is_open) {
            return Ok(());
        }
        let mut users = USERS.lock();
        *users -= 1;
        match *users {
            // SAFETY: we started MX, and nobody uses it now.
            0 => self.check("mx_finalize", unsafe { (self.api.mx_finalize)() }),
            _ => Ok(()),
        }
    }
}

fn describe(
    call: &'static str,
    words: unsafe extern "C" fn(Code) -> *const c_char,
    code: Code,
) -> CallError {
    // SAFETY: both of MX's functions give a constant string for any code.
    let words = unsafe { CStr::from_ptr(words(code)) };
    CallError::new(call, words.to_string_lossy())
}
