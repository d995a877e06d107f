//! Groups.

use oxmpi_runtime::group::{self, Likeness};

use super::info::non_negative;
use crate::prelude::*;

pub fn group_size<A: Abi>(group: CGroup<A>) -> Result<usize> {
    Ok(group.get()?.size())
}

pub fn group_rank<A: Abi>(group: CGroup<A>) -> Result<c_int> {
    Ok(or_undefined::<A>(group.get()?.own_rank()?))
}

pub fn group_translate_ranks<A: Abi>(
    group1: CGroup<A>,
    n: c_int,
    ranks1: Array<c_int>,
    group2: CGroup<A>,
    ranks2: OutArray<c_int>,
) -> Result<()> {
    let (from, to) = (group1.get()?, group2.get()?);
    let translate = |&rank: &c_int| {
        if rank == A::PROC_NULL {
            return Ok(rank);
        }
        let process = from.process(from.check_rank(rank)?);
        Ok(or_undefined::<A>(to.rank_of(process)))
    };
    // Read all the ranks before writing any: some programs pass one array as both.
    let ranks = ranks1.get(non_negative("n", n)?)?.iter().map(translate);
    ranks2.set(ranks.collect::<Result<Vec<c_int>>>()?)
}

pub fn group_compare<A: Abi>(group1: CGroup<A>, group2: CGroup<A>) -> Result<c_int> {
    Ok(match group1.get()?.compare(&*group2.get()?) {
        Likeness::Identical => A::IDENT,
        Likeness::Similar => A::SIMILAR,
        Likeness::Unequal => A::UNEQUAL,
    })
}

pub fn group_union<A: Abi>(group1: CGroup<A>, group2: CGroup<A>) -> Result<Handle<Group>> {
    handle_of(group1.get()?.union(&*group2.get()?))
}

pub fn group_intersection<A: Abi>(group1: CGroup<A>, group2: CGroup<A>) -> Result<Handle<Group>> {
    handle_of(group1.get()?.intersection(&*group2.get()?))
}

pub fn group_difference<A: Abi>(group1: CGroup<A>, group2: CGroup<A>) -> Result<Handle<Group>> {
    handle_of(group1.get()?.difference(&*group2.get()?))
}

pub fn group_incl<A: Abi>(
    group: CGroup<A>,
    n: c_int,
    ranks: Array<c_int>,
) -> Result<Handle<Group>> {
    let group = group.get()?;
    handle_of(group.include(ranks.get(non_negative("n", n)?)?)?)
}

pub fn group_excl<A: Abi>(
    group: CGroup<A>,
    n: c_int,
    ranks: Array<c_int>,
) -> Result<Handle<Group>> {
    let group = group.get()?;
    let excluded = group.include(ranks.get(non_negative("n", n)?)?)?;
    handle_of(group.difference(&excluded))
}

pub fn group_range_incl<A: Abi>(
    group: CGroup<A>,
    n: c_int,
    ranges: Array<[c_int; 3]>,
) -> Result<Handle<Group>> {
    let group = group.get()?;
    let included = group.include_ranges(ranges.get(non_negative("n", n)?)?)?;
    handle_of(included)
}

pub fn group_range_excl<A: Abi>(
    group: CGroup<A>,
    n: c_int,
    ranges: Array<[c_int; 3]>,
) -> Result<Handle<Group>> {
    let group = group.get()?;
    let excluded = group.include_ranges(ranges.get(non_negative("n", n)?)?)?;
    handle_of(group.difference(&excluded))
}

pub fn group_free<A: Abi>(group: CGroup<A>) -> Result<()> {
    let handle = group.handle()?;
    // Any constructor may return the empty group, so it has to be accepted here.
    if handle != group::EMPTY {
        handle.remove()?;
    }
    Ok(())
}

fn handle_of(group: Group) -> Result<Handle<Group>> {
    match group.size() {
        0 => Ok(group::EMPTY),
        _ => Handle::new(group),
    }
}

pub(super) fn or_undefined<A: Abi>(rank: Option<usize>) -> c_int {
    rank.map_or(A::UNDEFINED, IntoC::into_c)
}
