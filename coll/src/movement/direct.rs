//! Patterns in which every block goes straight to its destination.

use std::collections::VecDeque;

use oxmpi_datatype::Buffer;

use crate::Exchange;
use crate::exchange::{Pending, wait_all};
use crate::shape::wrap;
use crate::tuning::{OVERSUBSCRIBED_CACHE_PARTS, OVERSUBSCRIBED_WINDOW, RECEIVES_AHEAD, WINDOW};

/// Exchanges blocks with the ranks from `first` to `circle - 1` steps away, a window of peers at a
/// time. Between groups of different sizes, `circle` is the larger size. Each closure is called
/// once for each peer, and `None` means no message.
#[inline]
pub async fn pairwise<B: Into<Option<Buffer>>>(
    x: &impl Exchange,
    first: usize,
    circle: usize,
    outgoing: impl Fn(usize) -> B,
    incoming: impl Fn(usize) -> B,
) {
    let mut pending = Pending::new();
    let (window, most_bytes) = if x.oversubscribed() {
        (
            OVERSUBSCRIBED_WINDOW,
            x.core_cache().div_ceil(OVERSUBSCRIBED_CACHE_PARTS).max(1),
        )
    } else {
        (WINDOW.on(x), usize::MAX)
    };
    let post = |step| {
        let from = wrap(x.rank() + circle - step, circle);
        let into: Buffer = (from < x.size()).then(|| incoming(from).into())??;
        Some((into.len(), x.receive(from, &into)))
    };
    // The receives of the steps after this window.
    let mut ahead = VecDeque::new();
    // It is safe for ranks to end their windows at different steps, since each takes the steps in
    // order.
    let mut steps = first..first;
    while steps.end < circle {
        steps.start = steps.end;
        let mut bytes = 0;
        while steps.end < circle && steps.len() < window && bytes < most_bytes {
            if let Some((len, receive)) = ahead.pop_front().unwrap_or_else(|| post(steps.end)) {
                bytes += len;
                pending.push(receive);
            }
            steps.end += 1;
        }
        for step in steps.end + ahead.len()..circle.min(steps.end + RECEIVES_AHEAD) {
            ahead.push_back(post(step));
        }
        for step in steps.clone() {
            let to = wrap(x.rank() + step, circle);
            if to < x.size()
                && let Some(data) = outgoing(to).into()
            {
                pending.push(x.send(to, &data));
            }
        }
        wait_all(x, &mut pending).await;
    }
}

/// Receives a block from every rank but `except`.
pub async fn collect(x: &impl Exchange, except: Option<usize>, block: impl Fn(usize) -> Buffer) {
    let mut pending = Pending::new();
    pending.extend(others(x.size(), except).map(|from| x.receive(from, &block(from))));
    wait_all(x, &mut pending).await;
}

/// Sends a block to every rank but `except`.
pub async fn distribute(x: &impl Exchange, except: Option<usize>, block: impl Fn(usize) -> Buffer) {
    let mut pending = Pending::new();
    pending.extend(others(x.size(), except).map(|to| x.send(to, &block(to))));
    wait_all(x, &mut pending).await;
}

fn others(size: usize, except: Option<usize>) -> impl Iterator<Item = usize> {
    (0..size).filter(move |&rank| Some(rank) != except)
}

pub async fn sparse(x: &impl Exchange, sends: &[(usize, Buffer)], receives: &[(usize, Buffer)]) {
    let mut pending = Pending::new();
    pending.extend(receives.iter().map(|(from, into)| x.receive(*from, into)));
    pending.extend(sends.iter().map(|(to, data)| x.send(*to, data)));
    wait_all(x, &mut pending).await;
}
