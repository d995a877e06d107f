//! Requests whose buffers are checked when they are completed.

use std::sync::Arc;

use oxmpi_ch3::{Envelope, Outcome};
use oxmpi_check::TypeHash;
use oxmpi_datatype::Buffer;
use oxmpi_engine::operation::{Check, Request};
use oxmpi_process::{Error, Result, ensure};
use parking_lot::Mutex;

use super::Comm;
use crate::checked::Watch;

/// The checks of one pending operation.
pub struct Watched {
    /// The buffer of a receive, whose type signature the message must have.
    into: Option<Buffer>,
    comm: Option<Arc<Comm>>,
    stage: Mutex<Stage>,
}

enum Stage {
    Watching(Watch),
    /// The program has been told that the operation is complete, and may use the buffers again.
    Over(Option<Error>),
}

impl Watched {
    /// Wraps `inner`, so that completing it ends `watch` and checks the type signature of `into`.
    pub fn request(
        inner: Request,
        watch: Watch,
        into: Option<Buffer>,
        comm: Option<Arc<Comm>>,
    ) -> Result<Request> {
        let watched = Self {
            into,
            comm,
            stage: Mutex::new(Stage::Watching(watch)),
        };
        inner.checked_by(Arc::new(watched))
    }
}

impl Check for Watched {
    fn description(&self) -> Option<String> {
        match &*self.stage.lock() {
            Stage::Watching(watch) => Some(watch.description()),
            Stage::Over(_) => None,
        }
    }

    fn finish(&self, outcome: Option<Outcome>) -> Option<Error> {
        let stage = std::mem::replace(&mut *self.stage.lock(), Stage::Over(None));
        let finding = match stage {
            Stage::Over(finding) => finding,
            Stage::Watching(watch) => {
                let verified = (outcome.zip(self.into.as_ref()))
                    .map_or(Ok(()), |(outcome, into)| {
                        verify(&outcome, into, self.comm.as_deref())
                    });
                let finding = watch.end().and(verified).err();
                finding.map(|error| self.comm.clone().into_iter().fold(error, Error::on))
            }
        };
        *self.stage.lock() = Stage::Over(finding.clone());
        finding
    }
}

/// Compares a message's type signature with the start of its receive's.
pub fn verify(outcome: &Outcome, into: &Buffer, comm: Option<&Comm>) -> Result<()> {
    if !outcome.is_receive || outcome.cancelled || outcome.len > outcome.room {
        return Ok(());
    }
    let (Envelope { source, tag, .. }, len) = (outcome.envelope, outcome.len);
    let (given, expected) = (TypeHash::from_bits(outcome.label), TypeHash::of(into, len));
    // A message of raw bytes fits any datatype, but must not end inside an element of a noncontiguous
    // one.
    let is_whole = into.whole_elements_in(len) == len;
    ensure!(
        given.fits(expected) && is_whole,
        Type,
        "the type signatures differ: {} sent {} by {} (tag {tag}{}), and the receive takes them as {}",
        comm.map_or_else(
            || format!("rank {source}"),
            |it| it.peer_title(source as usize)
        ),
        given.describe(len),
        given.sender(),
        comm.map_or_else(String::new, |it| format!(", on {}", it.title())),
        expected.describe(len)
    );
    Ok(())
}
