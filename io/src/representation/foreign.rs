//! A datatype rebuilt from predefined ones of other sizes (MPI 5.0, section 15.5.1).
//!
//! Displacements that count elements scale with them, and those in bytes stay. Nothing is aligned.

use std::sync::Arc;

use oxmpi_runtime::datatype::{Contents, Datatype, Recipe};
use oxmpi_runtime::layout::Layout;
use oxmpi_runtime::{Handle, Result, ensure};
use rustc_hash::FxHashMap;

/// The length of some data, in each unit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    /// Values of predefined datatypes.
    pub items: usize,
    /// Packed bytes in memory.
    pub native: usize,
    /// Bytes in the file.
    pub stored: usize,
}

impl Amount {
    fn add(&mut self, times: usize, each: Amount) {
        self.items += times * each.items;
        self.native += times * each.native;
        self.stored += times * each.stored;
    }
}

/// A datatype as a file has it.
pub struct Foreign {
    pub layout: Layout,
    pub amount: Amount,
    /// The parts that hold data, in packed order, each with its number of repeats.
    parts: Vec<(usize, Arc<Foreign>)>,
}

/// Gives the bytes that a predefined datatype takes in the file.
type Sizes<'a> = &'a dyn Fn(Handle<Datatype>) -> Result<usize>;

/// Remembers what it has built, since parts may be shared at every level.
struct Builder<'a> {
    sizes: Sizes<'a>,
    predefined: FxHashMap<u32, Arc<Foreign>>,
    derived: FxHashMap<*const Contents, Arc<Foreign>>,
}

/// A datatype, once its handle has gone.
enum Source {
    Predefined(Handle<Datatype>),
    Derived(Arc<Contents>),
}

impl Source {
    fn of(datatype: Handle<Datatype>) -> Result<Self> {
        let contents = datatype.with(|datatype| datatype.contents())?;
        let contents = contents.filter(|contents| contents.part_count() > 0 || is_struct(contents));
        Ok(contents.map_or(Self::Predefined(datatype), Self::Derived))
    }

    fn parts(contents: &Contents) -> Result<Vec<Self>> {
        let part = |copy| {
            let source = Self::of(copy)?;
            if matches!(source, Self::Derived(_)) {
                Datatype::free(copy)?;
            }
            Ok(source)
        };
        contents.parts()?.into_iter().map(part).collect()
    }
}

fn is_struct(contents: &Contents) -> bool {
    matches!(contents.recipe, Recipe::Struct { .. })
}

impl Builder<'_> {
    fn build(&mut self, mut source: Source) -> Result<Arc<Foreign>> {
        loop {
            match source {
                Source::Predefined(datatype) => return self.predefined(datatype),
                // A chain of duplicates has no limit on its length, so it must not recurse.
                Source::Derived(contents) if contents.recipe == Recipe::Dup => {
                    source = Source::parts(&contents)?.swap_remove(0);
                }
                Source::Derived(contents) => return self.derived(&contents),
            }
        }
    }

    fn predefined(&mut self, datatype: Handle<Datatype>) -> Result<Arc<Foreign>> {
        if let Some(built) = self.predefined.get(&datatype.index()) {
            return Ok(built.clone());
        }
        let mut layout = datatype.with(|datatype| datatype.layout().clone())?;
        let mut amount = Amount::default();
        // The bound markers hold nothing, and stay as they are.
        if layout.size() > 0 {
            amount = Amount {
                items: 1,
                native: layout.size(),
                stored: (self.sizes)(datatype)?,
            };
            ensure!(
                amount.stored > 0,
                Conversion,
                "the data representation's extent function gives a predefined datatype no bytes"
            );
            layout = Layout::contiguous(amount.stored, &Layout::bytes())?;
        }
        let built = Arc::new(Foreign {
            layout,
            amount,
            parts: Vec::new(),
        });
        self.predefined.insert(datatype.index(), built.clone());
        Ok(built)
    }

    fn derived(&mut self, contents: &Arc<Contents>) -> Result<Arc<Foreign>> {
        if let Some(built) = self.derived.get(&Arc::as_ptr(contents)) {
            return Ok(built.clone());
        }
        let mut olds = Vec::new();
        for part in Source::parts(contents)? {
            olds.push(self.build(part)?);
        }
        let layout = contents.layout_over(olds.iter().map(|old| old.layout.clone()))?;
        let (mut amount, mut parts) = (Amount::default(), Vec::new());
        for (index, old) in olds.into_iter().enumerate() {
            if old.amount.items > 0 {
                let repeats = match &contents.recipe {
                    Recipe::Struct { blocks, .. } => blocks[index],
                    _ => layout.size() / old.amount.stored,
                };
                amount.add(repeats, old.amount);
                parts.push((repeats, old));
            }
        }
        let built = Arc::new(Foreign {
            layout,
            amount,
            parts,
        });
        self.derived.insert(Arc::as_ptr(contents), built.clone());
        Ok(built)
    }
}

impl Foreign {
    pub fn of(datatype: Handle<Datatype>, sizes: Sizes) -> Result<Arc<Self>> {
        let mut builder = Builder {
            sizes,
            predefined: FxHashMap::default(),
            derived: FxHashMap::default(),
        };
        builder.build(Source::of(datatype)?)
    }

    /// The most whole items at the start of an array of these that are within `limit`, which
    /// counts in the unit that `unit` picks.
    pub fn prefix(&self, limit: usize, unit: fn(Amount) -> usize) -> Amount {
        let mut total = Amount::default();
        let whole = limit.checked_div(unit(self.amount)).unwrap_or(0);
        total.add(whole, self.amount);
        let mut parts = self.parts.iter();
        while let Some((repeats, part)) = parts.next() {
            let whole = ((limit - unit(total)) / unit(part.amount)).min(*repeats);
            total.add(whole, part.amount);
            if whole < *repeats {
                parts = part.parts.iter();
            }
        }
        total
    }
}
