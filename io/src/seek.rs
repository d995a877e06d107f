//! Finding and moving the file pointers (MPI 5.0, sections 15.4.3 and 15.4.4).

use std::sync::atomic::Ordering::Relaxed;

use oxmpi_runtime::comm::Kind;
use oxmpi_runtime::{Result, ensure};

use crate::File;

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The pointer.
    Current,
    /// The end of the file.
    End,
}

impl File {
    /// The individual pointer, in etypes.
    pub fn position(&self) -> Result<u64> {
        self.mode.permit_random_access()?;
        Ok(self.pointer.load(Relaxed))
    }

    /// The shared pointer, in etypes.
    pub fn shared_position(&self) -> Result<u64> {
        self.check_open()?;
        self.mode.permit_random_access()?;
        self.shared.advance(0)
    }

    /// Moves the individual pointer.
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        let target = self.target(self.position()?, offset, whence)?;
        self.pointer.store(target, Relaxed);
        Ok(())
    }

    /// Moves the shared pointer. It is collective.
    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        self.together(Kind::FileControl, async |team| {
            let whence = self.mode.permit_random_access().and(whence);
            let whence = team.agree_on("the offset", offset as u64, whence).await?;
            let moved = team.on_leader(|| {
                let target = self.target(self.shared.advance(0)?, offset, whence)?;
                self.shared.set(target);
                Ok(())
            });
            team.agree(moved).await
        })
    }

    fn target(&self, current: u64, offset: i64, whence: Whence) -> Result<u64> {
        let from = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.view().end(self.size()?),
        };
        let target = i128::from(from) + i128::from(offset);
        ensure!(
            (0..=i64::MAX.into()).contains(&target),
            Arg,
            "the file pointer would move to offset {target}, which is negative or too large"
        );
        Ok(target as u64)
    }
}
