//! A thread's floating-point controls: its rounding, and its treatment of subnormal numbers.

use std::arch::asm;

/// The controls as some thread had them, but with no exception trapped. A thread that blocks signals
/// would die of a trap without running the program's handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatMode(u64);

impl FloatMode {
    /// Runs `action` under these controls. The calling thread then has its own again, less any traps.
    ///
    /// # Safety
    /// Rust assumes the default controls, so `action` must be code that tolerates these.
    pub unsafe fn apply_to<R>(self, action: impl FnOnce() -> R) -> R {
        let own = Self::current();
        // SAFETY: the caller's promise.
        unsafe { self.load() };
        let result = action();
        // SAFETY: the thread was running under these.
        unsafe { own.load() };
        result
    }
}

#[cfg(target_arch = "x86_64")]
impl FloatMode {
    const SSE_EXCEPTION_MASKS: u32 = 0x1f80;
    const X87_EXCEPTION_MASKS: u16 = 0x3f;

    /// The calling thread's controls.
    #[inline]
    pub fn current() -> Self {
        let (mut sse, mut x87) = (0_u32, 0_u16);
        // SAFETY: each instruction only stores a register in the variable that it is given.
        unsafe {
            asm!(
                "stmxcsr [{}]",
                "fnstcw [{}]",
                in(reg) &raw mut sse,
                in(reg) &raw mut x87,
                options(nostack, preserves_flags)
            );
        }
        let (sse, x87) = (
            sse | Self::SSE_EXCEPTION_MASKS,
            x87 | Self::X87_EXCEPTION_MASKS,
        );
        Self(u64::from(sse) | u64::from(x87) << 32)
    }

    unsafe fn load(self) {
        let (sse, x87) = (self.0 as u32, (self.0 >> 32) as u16);
        // SAFETY: both values were read from those registers, so no reserved bit is set.
        unsafe {
            asm!(
                "ldmxcsr [{}]",
                "fldcw [{}]",
                in(reg) &raw const sse,
                in(reg) &raw const x87,
                options(nostack)
            );
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl FloatMode {
    const TRAP_ENABLES: u64 = 0x9f00;

    /// The calling thread's controls.
    #[inline]
    pub fn current() -> Self {
        let controls: u64;
        // SAFETY: user code may always read this register.
        unsafe { asm!("mrs {}, fpcr", out(reg) controls, options(nostack, preserves_flags)) };
        Self(controls & !Self::TRAP_ENABLES)
    }

    unsafe fn load(self) {
        // SAFETY: user code may always write this register, and the value was read from it.
        unsafe { asm!("msr fpcr, {}", in(reg) self.0, options(nostack)) };
    }
}
