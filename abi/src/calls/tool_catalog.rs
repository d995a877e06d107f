//! Opening the tools interface; its enumerations and categories.

use oxmpi_runtime::tools::category::Category;
use oxmpi_runtime::tools::{self, Refusal, Result, at, control, event, performance};

use crate::prelude::*;
use crate::tools::{Enumeration, check_open, give, give_text, index_of};

pub fn t_init_thread<A: Abi>(required: c_int, provided: Out<c_int>) -> Result<()> {
    tools::init(super::init::level_of::<A>(required)?);
    provided.set(required);
    Ok(())
}

pub fn t_finalize<A: Abi>() -> Result<()> {
    tools::finalize()
}

pub fn t_enum_get_info<A: Abi>(
    enumtype: usize,
    num: Option<Out<c_int>>,
    name: OutText,
    name_len: Option<Out<c_int>>,
) -> Result<()> {
    let enumeration = Enumeration::get(enumtype)?;
    give(num, enumeration.words.len());
    give_text(name, name_len, enumeration.name)
}

pub fn t_enum_get_item<A: Abi>(
    enumtype: usize,
    index: c_int,
    value: Option<Out<c_int>>,
    name: OutText,
    name_len: Option<Out<c_int>>,
) -> Result<()> {
    let word = at(Enumeration::get(enumtype)?.words, index)?;
    give(value, index);
    give_text(name, name_len, word)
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

pub fn t_category_get_num<A: Abi>(num_cat: Out<c_int>) -> Result<()> {
    check_open()?;
    num_cat.set(Category::ALL.len());
    Ok(())
}

/// Nothing is added or removed while a process runs.
pub fn t_category_changed<A: Abi>(update_number: Out<c_int>) -> Result<()> {
    check_open()?;
    update_number.set(0);
    Ok(())
}

pub fn t_category_get_index<A: Abi>(name: Text, cat_index: Out<c_int>) -> Result<()> {
    cat_index.set(index_of(name, Category::ALL.iter().map(|it| it.name()))?);
    Ok(())
}

pub fn t_category_get_info<A: Abi>(
    cat_index: c_int,
    name: OutText,
    name_len: Option<Out<c_int>>,
    desc: OutText,
    desc_len: Option<Out<c_int>>,
    num_cvars: Option<Out<c_int>>,
    num_pvars: Option<Out<c_int>>,
    num_categories: Option<Out<c_int>>,
) -> Result<()> {
    let category = category(cat_index)?;
    give(num_cvars, members(category, Member::Control).len());
    give(num_pvars, members(category, Member::Performance).len());
    give(num_categories, members(category, Member::Category).len());
    give_text(name, name_len, category.name())?;
    give_text(desc, desc_len, category.about())
}

pub fn t_category_get_num_events<A: Abi>(cat_index: c_int, num_events: Out<c_int>) -> Result<()> {
    num_events.set(members(category(cat_index)?, Member::Event).len());
    Ok(())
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
