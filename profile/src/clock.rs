//! Converts another host's clock to the launcher's.
//!
//! The launcher asks for the time now and then. An answer was given within its round trip, so it fixes
//! the offset to within half of that. Between good answers the offset is interpolated.

/// Clocks are taken to drift apart by at most one part in this many.
const DRIFT: u64 = 10_000;
/// Of answers that are this close in time, in nanoseconds, only the most precise is kept.
const NEAR: u64 = 500_000_000;
const MOST_FIXES: usize = 256;

#[derive(Clone, Copy)]
struct Fix {
    /// The host's time.
    at: u64,
    /// What to add to that.
    offset: i64,
    error: u64,
}

impl Fix {
    fn outdoes(&self, other: &Self) -> bool {
        let apart = self.at.abs_diff(other.at);
        self.error + if apart < NEAR { 0 } else { apart / DRIFT } <= other.error
    }
}

/// With no answers, it is the launcher's own clock.
#[derive(Default)]
pub struct Clock {
    fixes: Vec<Fix>,
    /// Whether some answer shows that the host's clock differs from the launcher's.
    is_other: bool,
}

impl Clock {
    /// Notes that the host's clock read `answer` between the launcher's times `asked` and `heard`.
    pub fn note(&mut self, asked: u64, answer: u64, heard: u64) {
        let fix = Fix {
            at: answer,
            offset: asked.midpoint(heard) as i64 - answer as i64,
            error: (heard - asked).div_ceil(2),
        };
        self.is_other |= !(asked..=heard).contains(&answer);
        while self.fixes.pop_if(|last| fix.outdoes(last)).is_some() {}
        if self.fixes.last().is_some_and(|last| last.outdoes(&fix)) {
            return;
        }
        if self.fixes.len() == MOST_FIXES {
            self.fixes = self.fixes.iter().step_by(2).copied().collect();
        }
        self.fixes.push(fix);
    }

    /// How far off the answers that are used may be.
    pub fn error(&self) -> u64 {
        let errors = self.fixes.iter().map(|fix| fix.error);
        errors.max().filter(|_| self.is_other).unwrap_or(0)
    }

    /// The launcher's time when the host's was `time`.
    pub fn align(&self, time: u64) -> u64 {
        if !self.is_other {
            return time;
        }
        let next = self.fixes.partition_point(|fix| fix.at <= time);
        let before = self.fixes[next.saturating_sub(1)];
        let after = self.fixes.get(next).filter(|after| after.at > before.at);
        let drift = after.map_or(0, |after| {
            let part = (time - before.at) as f64 / (after.at - before.at) as f64;
            (part * (after.offset - before.offset) as f64) as i64
        });
        time.saturating_add_signed(before.offset + drift)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn a_drifting_clock_is_followed_for_a_day_despite_slow_answers() {
        let theirs = |ours: u64| 777 * SECOND + ours + ours / 20_000;
        let mut clock = Clock::default();
        for second in (0..=86_400).step_by(30) {
            for (turn, (there, back)) in
                (0..).zip([(40_000_000, 9000), (11_000, 9000), (9000, 3_000_000)])
            {
                let asked = second * SECOND + turn * SECOND / 10;
                clock.note(asked, theirs(asked + there), asked + there + back);
            }
        }
        assert!(clock.fixes.len() <= MOST_FIXES);
        assert_eq!(clock.error(), 10_000);
        for ours in [SECOND, 1234 * SECOND, 86_399 * SECOND] {
            assert!(clock.align(theirs(ours)).abs_diff(ours) <= clock.error());
        }
    }

    #[test]
    fn the_launchers_own_clock_is_left_alone() {
        let mut clock = Clock::default();
        clock.note(1000, 1900, 2000);
        assert_eq!((clock.align(5000), clock.error()), (5000, 0));
    }
}
