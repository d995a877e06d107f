//! A thread's floating-point controls: its rounding, its traps, and its treatment of subnormal numbers.

use std::arch::asm;

/// The controls as some thread had them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatMode(u64);

#[cfg(target_arch = "x86_64")]
impl FloatMode {
    /// The low bits of MXCSR record past exceptions, and control nothing.
    const EXCEPTION_FLAGS: u32 = 0x3f;

    /// The calling thread's controls.
    #[inline]
    pub fn current() -> Self {
        let (mut sse, mut x87) = (0_u32, 0_u16);
        // SAFETY: each instruction only stores a register in the variable that it is given.
        unsafe {
            asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut sse, in(reg) &raw mut x87, options(nostack, preserves_flags));
        }
        Self(u64::from(sse & !Self::EXCEPTION_FLAGS) | u64::from(x87) << 32)
    }

    /// Gives the calling thread these controls.
    ///
    /// # Safety
    /// Rust assumes the default controls, so the thread's code must tolerate these.
    pub unsafe fn adopt(self) {
        let (sse, x87) = (self.0 as u32, (self.0 >> 32) as u16);
        // SAFETY: both values were read from those registers, so no reserved bit is set. Old x87
        // exceptions are cleared first, or unmasking one would raise it.
        unsafe {
            asm!("ldmxcsr [{}]", "fnclex", "fldcw [{}]", in(reg) &raw const sse, in(reg) &raw const x87, options(nostack, readonly));
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl FloatMode {
    /// The calling thread's controls.
    #[inline]
    pub fn current() -> Self {
        let controls;
        // SAFETY: user code may always read this register.
        unsafe {
            asm!("mrs {}, fpcr", out(reg) controls, options(nostack, nomem, preserves_flags))
        };
        Self(controls)
    }

    /// Gives the calling thread these controls.
    ///
    /// # Safety
    /// Rust assumes the default controls, so the thread's code must tolerate these.
    pub unsafe fn adopt(self) {
        // SAFETY: user code may always write this register, and the value was read from it.
        unsafe { asm!("msr fpcr, {}", in(reg) self.0, options(nostack, nomem)) };
    }
}
