//! Passing data along a tree.

use std::ops::Range;

use oxmpi_datatype::Buffer;

use crate::Exchange;
use crate::exchange::{Pending, receive, send, wait_all};
use crate::shape::Tree;

/// Receives what this subtree needs, then passes on what each child's needs, largest first.
#[inline]
pub async fn down_tree(x: &impl Exchange, tree: Tree, needed_by: impl Fn(Range<usize>) -> Buffer) {
    if let Some(parent) = tree.parent() {
        receive(x, parent, &needed_by(tree.subtree())).await;
    }
    let mut pending = Pending::new();
    for (child, places) in tree.children().rev() {
        pending.push(x.send(child, &needed_by(places)));
    }
    wait_all(x, &mut pending).await;
}

/// Receives what each child's subtree holds, then passes on what this whole subtree does.
#[inline]
pub async fn toward_root(x: &impl Exchange, tree: Tree, held_by: impl Fn(Range<usize>) -> Buffer) {
    let mut pending = Pending::new();
    for (child, places) in tree.children() {
        pending.push(x.receive(child, &held_by(places)));
    }
    wait_all(x, &mut pending).await;
    if let Some(parent) = tree.parent() {
        send(x, parent, &held_by(tree.subtree())).await;
    }
}
