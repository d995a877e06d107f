//! Groups the ranks that are in the same state, so that a large job's report is as short as a small
//! one's.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::lines::{self, Detail, Lines, PLACEHOLDER};
use super::{JobState, plain, ranks};
use crate::rank_state::{Rank, RankState};

/// Detail is dropped until the groups fit in this many lines.
const MOST_LINES: usize = 40;
/// In a job this small, each peer is given by its number.
const FEW_RANKS: usize = 3;

/// How the ranks of a group all refer to a peer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Relation {
    Same(Rank),
    /// The peer is this many ranks further on, modulo the world's size.
    Ahead(usize),
}

struct Member<'a> {
    rank: Rank,
    host: &'a str,
    lines: Lines,
}

impl Member<'_> {
    fn relation(&self, job: &JobState, place: usize, is_relative: bool) -> Relation {
        let (own, (peer, _)) = (self.rank, self.lines.peers[place]);
        if !is_relative || own.world != peer.world {
            return Relation::Same(peer);
        }
        let size = job.size_of(own.world);
        Relation::Ahead((peer.rank + size - own.rank) % size)
    }
}

/// The lines for all the ranks, each after a line end.
pub fn describe(job: &JobState, has_hints: bool) -> String {
    let height = |group: &(usize, String)| group.1.matches('\n').count();
    let mut groups = Vec::new();
    for detail in [Detail::Numbers, Detail::Peers, Detail::Needs, Detail::Calls] {
        groups = at(job, detail, has_hints);
        if groups.iter().map(height).sum::<usize>() <= MOST_LINES {
            break;
        }
    }
    let (mut text, mut lines, mut unshown) = (String::new(), 0, 0);
    for group in &groups {
        lines += height(group);
        match lines <= MOST_LINES {
            true => text += &group.1,
            false => unshown += group.0,
        }
    }
    if unshown > 0 {
        text += &format!("\n  and {unshown} more ranks");
    }
    text
}

/// Each group's size and text, in the order of their first ranks.
fn at(job: &JobState, detail: Detail, has_hints: bool) -> Vec<(usize, String)> {
    let mut alike: HashMap<_, Vec<_>> = HashMap::new();
    for RankState { rank, host, state } in job.states {
        let mut lines = lines::of(job, state, detail, has_hints);
        // A relation holds within one world.
        let world = (!lines.peers.is_empty()).then_some(rank.world);
        let key = (std::mem::take(&mut lines.text), world);
        alike.entry(key).or_default().push(Member {
            rank: *rank,
            host,
            lines,
        });
    }
    let has_hosts = job.states.iter().any(|it| it.host != job.states[0].host);
    let mut texts = BTreeMap::new();
    for ((text, _), members) in &alike {
        for (relations, group) in split(job, members) {
            let first = group[0];
            let mut head = ranks::list(group.iter().map(|it| it.rank));
            if has_hosts && group.iter().all(|it| it.host == first.host) {
                head += &format!(" on {}", plain(first.host));
            }
            let peers =
                (relations.iter().enumerate()).map(|(place, &it)| peer(job, &group, place, it));
            let pieces = text.split(PLACEHOLDER).zip(peers.chain([String::new()]));
            let body: String = pieces
                .map(|(piece, peer)| piece.to_owned() + &peer)
                .collect();
            texts.insert(first.rank, (group.len(), format!("\n  {head}: {body}")));
        }
    }
    texts.into_values().collect()
}

/// Splits ranks that have the same text by their peers. Each placeholder is read as an absolute or
/// a relative rank, whichever gives fewer groups.
fn split<'a>(
    job: &JobState,
    members: &'a [Member],
) -> BTreeMap<Vec<Relation>, Vec<&'a Member<'a>>> {
    let kinds = |place, is_relative| {
        let relation = |it: &Member| it.relation(job, place, is_relative);
        members.iter().map(relation).collect::<HashSet<_>>().len()
    };
    let places = 0..members[0].lines.peers.len();
    let is_large = job.states.len() > FEW_RANKS;
    let is_relative = |place| is_large && kinds(place, true) < kinds(place, false);
    let ways: Vec<_> = places.map(|place| (place, is_relative(place))).collect();
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for member in members {
        let relations = ways
            .iter()
            .map(|&(place, is_relative)| member.relation(job, place, is_relative));
        groups.entry(relations.collect()).or_default().push(member);
    }
    groups
}

/// The text that replaces one placeholder in a group's text.
fn peer(job: &JobState, group: &[&Member], place: usize, relation: Relation) -> String {
    let (first, number) = group[0].lines.peers[place];
    let peers = || group.iter().map(|it| (it.rank, it.lines.peers[place]));
    match relation {
        Relation::Ahead(0) if group.len() > 1 => "its own rank".into(),
        Relation::Ahead(ahead) if group.len() > 1 => {
            let size = job.size_of(first.world);
            let offset = if 2 * ahead <= size {
                ahead as isize
            } else {
                ahead as isize - size as isize
            };
            let wraps =
                peers().any(|(own, (peer, _))| peer.rank as isize - own.rank as isize != offset);
            match wraps {
                true => format!("rank{offset:+} (mod {size})"),
                false => format!("rank{offset:+}"),
            }
        }
        _ => {
            let (name, is_shared) = (first.to_string(), peers().all(|(_, it)| it.1 == number));
            match number.filter(|&it| is_shared && it as usize != first.rank) {
                Some(number) => format!("{name} (rank {number} of the communicator)"),
                None => name,
            }
        }
    }
}
