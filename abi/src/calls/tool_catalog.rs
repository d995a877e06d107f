//! Opening the tools interface; its enumerations and categories.

use oxmpi_runtime::tools::category::Category;
use oxmpi_runtime::tools::{self, Refusal, Result, at, control, event, performance};

use crate::prelude::*;
use crate::tools::{Enumeration, TextSpace, check_open, give, give_text, index_of};

pub fn t_init_thread<A: Abi>(required: c_int) -> Result<c_int> {
    tools::init(super::init::level_of::<A>(required)?);
    Ok(required)
}

pub fn t_finalize<A: Abi>() -> Result<()> {
    tools::finalize()
}

pub fn t_enum_get_info<A: Abi>(
    enumtype: usize,
    num: Option<Out<c_int>>,
    name: TextSpace,
) -> Result<()> {
    let enumeration = Enumeration::get(enumtype)?;
    give(num, enumeration.words.len());
    give_text(name, enumeration.name)
}

pub fn t_enum_get_item<A: Abi>(
    enumtype: usize,
    index: c_int,
    value: Option<Out<c_int>>,
    name: TextSpace,
) -> Result<()> {
    let word = at(Enumeration::get(enumtype)?.words, index)?;
    give(value, index);
    give_text(name, word)
}

/// The kinds of thing that a category lists.
#[derive(Clone, Copy)]
enum Member {
    Control,
    Performance,
    Event,
    Category,
}

fn category(index: c_int) -> Result<Category> {
    check_open()?;
    at(Category::ALL, index).copied()
}

fn members(category: Category, kind: Member) -> Vec<usize> {
    let labels: Vec<_> = match kind {
        Member::Control => control::all().iter().map(|it| &it.label).collect(),
        Member::Performance => performance::all().iter().map(|it| &it.label).collect(),
        Member::Event => event::all().iter().map(|it| &it.label).collect(),
        Member::Category => return category.children().iter().map(|it| *it as usize).collect(),
    };
    (0..labels.len())
        .filter(|&index| labels[index].category == category)
        .collect()
}

pub fn t_category_get_num<A: Abi>() -> Result<usize> {
    check_open()?;
    Ok(Category::ALL.len())
}

/// Nothing is added or removed while a process runs.
pub fn t_category_changed<A: Abi>() -> Result<c_int> {
    check_open()?;
    Ok(0)
}

pub fn t_category_get_index<A: Abi>(name: Text) -> Result<usize> {
    index_of(name, Category::ALL.iter().map(|it| it.name()))
}

pub fn t_category_get_info<A: Abi>(
    cat_index: c_int,
    name: TextSpace,
    desc: TextSpace,
    num_cvars: Option<Out<c_int>>,
    num_pvars: Option<Out<c_int>>,
    num_categories: Option<Out<c_int>>,
) -> Result<()> {
    let category = category(cat_index)?;
    give(num_cvars, members(category, Member::Control).len());
    give(num_pvars, members(category, Member::Performance).len());
    give(num_categories, members(category, Member::Category).len());
    give_text(name, category.name())?;
    give_text(desc, category.about())
}

pub fn t_category_get_num_events<A: Abi>(cat_index: c_int) -> Result<usize> {
    Ok(members(category(cat_index)?, Member::Event).len())
}

macro_rules! listings {
    ($($body:ident: $kind:ident,)+) => {
        $(pub fn $body<A: Abi>(cat_index: c_int, len: c_int, indices: OutArray<c_int>) -> Result<()> {
            let members = members(category(cat_index)?, Member::$kind);
            let len = usize::try_from(len).map_err(|_| Refusal::Invalid)?;
            Ok(indices.set(members.into_iter().take(len))?)
        })+
    };
}

listings! {
    t_category_get_cvars: Control,
    t_category_get_pvars: Performance,
    t_category_get_events: Event,
    t_category_get_categories: Category,
}
