//! The vector instructions that this CPU has.

use std::sync::LazyLock;

/// An instruction set for which loops are compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) enum Width {
    /// SSE2 or NEON.
    Baseline,
    Avx2,
    /// AVX-512 F, BW, DQ and VL.
    Avx512,
}

impl Width {
    pub(crate) const ALL: [Width; 3] = [Width::Baseline, Width::Avx2, Width::Avx512];

    /// The widest set that this CPU runs.
    #[inline(always)]
    pub(crate) fn best() -> Width {
        static BEST: LazyLock<Width> = LazyLock::new(Width::detect);
        *BEST
    }

    fn detect() -> Width {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            let avx512 = is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512dq")
                && is_x86_feature_detected!("avx512vl");
            return if avx512 { Width::Avx512 } else { Width::Avx2 };
        }
        Width::Baseline
    }
}
