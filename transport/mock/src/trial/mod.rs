//! What the tests of the mocked transports share.
//!
//! With `OXMPI_TEST_SDK_INCLUDE`, which `cargo xtask test --sdk` sets, the vendor's own library is
//! under test and the settings name it already.

mod faults;
mod program;

use std::ffi::{CString, c_char};
use std::path::{Path, PathBuf};

use libloading::Library;
use parking_lot::{Mutex, MutexGuard};

pub use program::Program;

fn sdk_headers() -> Option<PathBuf> {
    std::env::var_os("OXMPI_TEST_SDK_INCLUDE").map(PathBuf::from)
}

/// Whether a vendor's own library is under test.
pub fn has_sdk() -> bool {
    sdk_headers().is_some()
}

/// The folder of the SDK's headers, or else those of the mock of the crate in `folder`.
pub fn headers(folder: &str) -> PathBuf {
    sdk_headers().unwrap_or_else(|| Path::new(folder).join("mock/include"))
}

/// Where cargo has put a mock that the running test depends on.
pub fn built(file: &str) -> PathBuf {
    (std::env::current_exe().expect("the test has a path")).with_file_name(file)
}

/// A mock in this process. Tests take turns with it, since its controls are global.
pub struct Mock {
    library: Library,
    variable: &'static str,
    replaced: Option<std::ffi::OsString>,
    _turn: MutexGuard<'static, ()>,
}

impl Mock {
    /// Loads the mock called `file`, and has the setting `variable` name it.
    pub fn load(file: &str, variable: &'static str) -> Self {
        let mock = Self::unless_sdk(file, variable);
        // SAFETY: the tests that use the environment take turns.
        unsafe { std::env::set_var(variable, built(file)) };
        mock
    }

    /// As [`Self::load`], but the setting is left alone if an SDK is under test.
    pub fn unless_sdk(file: &str, variable: &'static str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        let replaced = std::env::var_os(variable);
        if !has_sdk() {
            // SAFETY: the tests that use the environment take turns.
            unsafe { std::env::set_var(variable, built(file)) };
        }
        // SAFETY: it is one of our mocks.
        let library = unsafe { Library::new(built(file)) }.expect("the mock has been built");
        Self {
            library,
            variable,
            replaced,
            _turn,
        }
    }

    /// Makes every use of `call` fail, in place of whatever did.
    pub fn fail(&self, call: &str) {
        let call = CString::new(call).expect("it is a name");
        // SAFETY: that is its type, and it only reads the string.
        unsafe {
            let fail = self
                .library
                .get::<unsafe extern "C" fn(*const c_char)>(b"oxmpi_mock_fail");
            fail.expect("every mock has it")(call.as_ptr());
        }
    }

    /// How many of the mock's objects exist.
    pub fn live(&self) -> usize {
        // SAFETY: that is its type.
        let live = unsafe {
            self.library
                .get::<extern "C" fn() -> usize>(b"oxmpi_mock_live")
        };
        live.expect("every mock has it")()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.fail("");
        if let Some(value) = &self.replaced {
            // SAFETY: it is still this test's turn.
            unsafe { std::env::set_var(self.variable, value) };
        }
    }
}
