//! How a test controls a mock, and how a mock checks that its caller follows the API's rules.

use std::ffi::{CStr, c_char, c_int};
use std::fmt::Arguments;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

struct Sabotage {
    call: String,
    spared: usize,
}

impl Sabotage {
    fn parse(text: &str) -> Self {
        let (call, spared) = text.split_once(':').unwrap_or((text, "0"));
        Self {
            call: call.to_owned(),
            spared: spared.parse().expect("a count follows the colon"),
        }
    }
}

static SABOTAGE: LazyLock<Mutex<Sabotage>> = LazyLock::new(|| {
    let text = std::env::var("OXMPI_TEST_MOCK_FAIL").unwrap_or_default();
    Mutex::new(Sabotage::parse(&text))
});

static LIVE: AtomicUsize = AtomicUsize::new(0);

/// Whether this use of `call` must fail.
pub fn is_sabotaged(call: &str) -> bool {
    let mut sabotage = SABOTAGE.lock();
    if sabotage.call != call {
        return false;
    }
    let is_due = sabotage.spared == 0;
    sabotage.spared = sabotage.spared.saturating_sub(1);
    is_due
}

/// # Safety
/// `what` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn oxmpi_mock_fail(what: *const c_char) {
    // SAFETY: the caller guarantees that.
    let what = unsafe { CStr::from_ptr(what) };
    *SABOTAGE.lock() = Sabotage::parse(&what.to_string_lossy());
}

#[unsafe(no_mangle)]
extern "C" fn oxmpi_mock_live() -> usize {
    LIVE.load(Ordering::Relaxed)
}

/// Counts live objects: it is a field of each object that the caller must release.
pub struct Live(());

impl Default for Live {
    fn default() -> Self {
        LIVE.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        LIVE.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Ends the process, saying what the caller did.
pub fn break_rule(what: Arguments) -> ! {
    eprintln!("mock: a rule of the library was broken: {what}");
    std::process::abort()
}

/// Ends the process with a message, unless the condition holds.
#[macro_export]
macro_rules! require {
    ($holds:expr, $($what:tt)+) => {
        if !$holds {
            $crate::break_rule(format_args!($($what)+))
        }
    };
}

/// Installs a handler for SIGILL, as vendors' libraries do, unless `variable` holds `value`.
pub fn take_signal_unless(variable: &str, value: &str) {
    const SIGILL: c_int = 4;
    unsafe extern "C" {
        fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    }
    extern "C" fn handler(_: c_int) {
        std::process::abort();
    }
    if std::env::var_os(variable).is_none_or(|it| it != value) {
        // SAFETY: the handler only aborts, which is safe in a signal handler.
        unsafe { signal(SIGILL, handler) };
    }
}
