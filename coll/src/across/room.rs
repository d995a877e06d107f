//! The two-level forms of the broadcast and the scatter in [`crate::room`].

use oxmpi_datatype::Buffer;

use super::Levels;
use crate::movement::Pace;
use crate::room::{self, Fitted, Opening, Scatter};
use crate::{Blocks, Exchange};

/// A broadcast on two levels.
pub async fn bcast_across(levels: &Levels<'_, impl Exchange>, data: &Buffer, root: usize) {
    if levels.is_flat() {
        return room::bcast(&levels.everyone, data, root).await;
    }
    let opening = Opening::of(data, levels.spans_hosts());
    if let Opening::Length(len) = pass(levels, opening, data, root).await {
        let fitted = Fitted::new(&levels.everyone, root, len, data);
        super::bcast(levels, &fitted.buffer, root, Pace::Free).await;
    }
}

/// As [`Opening::pass`], through every level.
async fn pass(
    levels: &Levels<'_, impl Exchange>,
    mut opening: Opening,
    data: &Buffer,
    root: usize,
) -> Opening {
    if let Some(leaders) = levels.leaders(root) {
        opening = (opening.pass(&leaders, data, levels.hosts.host_of(root))).await;
    }
    match levels.groups() {
        Some(groups) => Box::pin(pass(&groups, opening, data, levels.leader(root))).await,
        None => opening.pass(&levels.host, data, levels.leader(root)).await,
    }
}

impl<X: Exchange> Scatter for Levels<'_, X> {
    fn everyone(&self) -> &impl Exchange {
        &self.everyone
    }

    fn may_relay(&self) -> bool {
        match self.spans_hosts() {
            true => super::may_relay(self.everyone.size()),
            false => self.everyone.may_relay(),
        }
    }

    fn scatter(
        &self,
        send: &Blocks,
        receive: Option<&Buffer>,
        root: usize,
    ) -> impl Future<Output = ()> {
        super::scatter(self, send, receive, root)
    }
}
