//! Passes one rank's error to the others, so that a collective call can fail on all.

use oxmpi_coll::Collective;
use oxmpi_comm::comm::{Steps, lend};
use oxmpi_process::{Error, ErrorClass, Result};

/// Gives every rank the error of rank `root`, which passes it as `own`. The message says that it
/// came from that rank of the `object`. A class that is not among `classes` becomes the first.
///
/// # Safety
/// The future must not be leaked or dropped while it is pending.
pub async unsafe fn error_of<const BLOCKING: bool>(
    steps: &Steps<BLOCKING>,
    root: usize,
    own: Option<&Error>,
    object: &str,
    classes: &[ErrorClass],
) -> Result<Error> {
    let mut cause = own.map_or(Vec::new(), |error| error.to_string().into_bytes());
    let class = own.and_then(|error| classes.iter().position(|&it| it == error.class()));
    let mut head = [class.unwrap_or(0), cause.len()];
    // SAFETY: the caller polls the broadcast to its end, and only then is the array read.
    let data = unsafe { lend(&mut head) };
    steps.run(&Collective::bcast(data, root)).await?;
    let [class, len] = head;
    cause.resize(len, 0);
    // SAFETY: likewise.
    let data = unsafe { lend(&mut cause) };
    steps.run(&Collective::bcast(data, root)).await?;
    let cause = String::from_utf8_lossy(&cause);
    let message = format_args!("on rank {root} of the {object}, {cause}");
    Ok(Error::new(classes[class], message))
}
