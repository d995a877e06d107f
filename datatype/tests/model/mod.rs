//! Random datatypes, and their type maps written out entry by entry.

use oxmpi_datatype::{Distribution, Layout, Order, Primitive, Slab, Spread};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

#[derive(Clone, Copy, Debug)]
pub enum Entry {
    Data(isize, Primitive),
    Lower(isize),
    Upper(isize),
    /// A place that the bounds must reach: the end of a struct's padding.
    Padding(isize),
}

impl Entry {
    fn moved(self, by: isize) -> Entry {
        match self {
            Entry::Data(at, primitive) => Entry::Data(at + by, primitive),
            Entry::Lower(at) => Entry::Lower(at + by),
            Entry::Upper(at) => Entry::Upper(at + by),
            Entry::Padding(at) => Entry::Padding(at + by),
        }
    }

    fn span(self) -> (Option<isize>, Option<isize>) {
        match self {
            Entry::Data(at, primitive) => (Some(at), Some(at + primitive.size() as isize)),
            Entry::Lower(at) => (Some(at), None),
            Entry::Upper(at) | Entry::Padding(at) => (None, Some(at)),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Map(pub Vec<Entry>);

impl Map {
    pub fn bounds(&self) -> (isize, isize) {
        let spans = |keep: fn(&&Entry) -> bool| self.0.iter().filter(keep).map(|e| e.span());
        let lowest = |keep| spans(keep).filter_map(|span| span.0).min();
        let highest = |keep| spans(keep).filter_map(|span| span.1).max();
        (
            lowest(|e| matches!(e, Entry::Lower(_)))
                .or(lowest(|_| true))
                .unwrap_or(0),
            highest(|e| matches!(e, Entry::Upper(_)))
                .or(highest(|_| true))
                .unwrap_or(0),
        )
    }

    fn extent(&self) -> isize {
        let (lower, upper) = self.bounds();
        upper - lower
    }

    fn data(&self) -> impl Iterator<Item = (isize, Primitive)> + use<> {
        self.0.clone().into_iter().filter_map(|entry| match entry {
            Entry::Data(at, primitive) => Some((at, primitive)),
            _ => None,
        })
    }

    pub fn basic_elements(&self) -> impl Iterator<Item = Primitive> + use<> {
        self.data().map(|(_, primitive)| primitive)
    }

    /// The offset of each packed byte.
    pub fn bytes(&self) -> Vec<isize> {
        self.data()
            .flat_map(|(at, primitive)| at..at + primitive.size() as isize)
            .collect()
    }

    fn at(&self, offsets: impl Iterator<Item = isize>) -> Map {
        Map(offsets
            .flat_map(|by| self.0.iter().map(move |entry| entry.moved(by)))
            .collect())
    }

    pub fn repeated(&self, count: usize, stride: isize) -> Map {
        self.at((0..count as isize).map(|n| n * stride))
    }

    pub fn contiguous(&self, count: usize) -> Map {
        self.repeated(count, self.extent())
    }

    pub fn joined(blocks: impl IntoIterator<Item = (usize, isize, Map)>) -> Map {
        let entries = |(count, at, map): (_, _, Map)| map.contiguous(count).at([at].into_iter()).0;
        Map(blocks.into_iter().flat_map(entries).collect())
    }

    fn padded(mut self) -> Map {
        let alignment = self
            .basic_elements()
            .map(Primitive::alignment)
            .max()
            .unwrap_or(1) as isize;
        if self.data().count() > 0 && !self.0.iter().any(|entry| matches!(entry, Entry::Upper(_))) {
            self.0.push(Entry::Padding(
                self.bounds().1 + (-self.extent()).rem_euclid(alignment),
            ));
        }
        self
    }

    fn resized(&self, lb: isize, extent: isize) -> Map {
        let data = self
            .data()
            .map(|(at, primitive)| Entry::Data(at, primitive));
        Map(data
            .chain([Entry::Lower(lb), Entry::Upper(lb + extent)])
            .collect())
    }

    /// The elements of an array whose index in each dimension passes `keep`.
    fn array(&self, sizes: &[usize], order: Order, keep: impl Fn(usize, usize) -> bool) -> Map {
        let (total, extent) = (sizes.iter().product::<usize>(), self.extent());
        let kept = |&cell: &usize| {
            (0..sizes.len()).all(|d| {
                let faster = if order == Order::C {
                    &sizes[d + 1..]
                } else {
                    &sizes[..d]
                };
                keep(d, cell / faster.iter().product::<usize>() % sizes[d])
            })
        };
        let offsets = (0..total).filter(kept).map(|cell| cell as isize * extent);
        self.at(offsets).resized(0, total as isize * extent)
    }
}

#[derive(Clone, Debug)]
pub enum Recipe {
    Primitive(Primitive),
    Lower,
    Upper,
    Contiguous(usize, Box<Recipe>),
    Vector(usize, usize, isize, Box<Recipe>),
    Indexed(Vec<(usize, isize)>, Box<Recipe>),
    Struct(Vec<(usize, isize, Recipe)>),
    Resized(isize, isize, Box<Recipe>),
    Subarray(Vec<Slab>, Order, Box<Recipe>),
    Darray(usize, Vec<Spread>, Order, Box<Recipe>),
}

impl Recipe {
    pub fn layout(&self) -> Layout {
        match self {
            Recipe::Primitive(primitive) => Ok(Layout::primitive(*primitive)),
            Recipe::Lower => Ok(Layout::lower_marker()),
            Recipe::Upper => Ok(Layout::upper_marker()),
            Recipe::Contiguous(count, old) => Layout::contiguous(*count, &old.layout()),
            Recipe::Vector(count, block, stride, old) => {
                Layout::hvector(*count, *block, *stride, &old.layout())
            }
            Recipe::Indexed(blocks, old) => Layout::hindexed(blocks.iter().copied(), &old.layout()),
            Recipe::Struct(fields) => {
                let layouts: Vec<_> = fields.iter().map(|field| field.2.layout()).collect();
                Layout::structure(
                    fields
                        .iter()
                        .zip(&layouts)
                        .map(|(f, layout)| (f.0, f.1, layout)),
                )
            }
            Recipe::Resized(lb, extent, old) => Layout::resized(*lb, *extent, &old.layout()),
            Recipe::Subarray(slabs, order, old) => Layout::subarray(slabs, *order, &old.layout()),
            Recipe::Darray(rank, spreads, order, old) => {
                Layout::darray(*rank, spreads, *order, &old.layout())
            }
        }
        .unwrap()
    }

    pub fn map(&self) -> Map {
        match self {
            Recipe::Primitive(primitive) => Map(match primitive.pair() {
                None => vec![Entry::Data(0, *primitive)],
                Some((value, index)) => {
                    let stride = primitive.stride() as isize;
                    vec![
                        Entry::Data(0, value),
                        Entry::Data(stride / 2, index),
                        Entry::Padding(stride),
                    ]
                }
            }),
            Recipe::Lower => Map(vec![Entry::Lower(0)]),
            Recipe::Upper => Map(vec![Entry::Upper(0)]),
            Recipe::Contiguous(count, old) => old.map().contiguous(*count),
            Recipe::Vector(count, block, stride, old) => {
                old.map().contiguous(*block).repeated(*count, *stride)
            }
            Recipe::Indexed(blocks, old) => {
                Map::joined(blocks.iter().map(|b| (b.0, b.1, old.map())))
            }
            Recipe::Struct(fields) => {
                Map::joined(fields.iter().map(|f| (f.0, f.1, f.2.map()))).padded()
            }
            Recipe::Resized(lb, extent, old) => old.map().resized(*lb, *extent),
            Recipe::Subarray(slabs, order, old) => {
                let sizes: Vec<_> = slabs.iter().map(|slab| slab.size).collect();
                old.map().array(&sizes, *order, |d, index| {
                    index.wrapping_sub(slabs[d].start) < slabs[d].len
                })
            }
            Recipe::Darray(rank, spreads, order, old) => {
                let sizes: Vec<_> = spreads.iter().map(|spread| spread.size).collect();
                old.map().array(&sizes, *order, |d, index| {
                    let Spread {
                        size,
                        distribution,
                        block,
                        processes,
                    } = spreads[d];
                    let owner = match distribution {
                        Distribution::Block => index / block.unwrap_or(size.div_ceil(processes)),
                        Distribution::Cyclic => index / block.unwrap_or(1) % processes,
                        Distribution::None => 0,
                    };
                    let later: usize = spreads[d + 1..].iter().map(|s| s.processes).product();
                    owner == rank / later % processes
                })
            }
        }
    }
}

fn spreads() -> impl Strategy<Value = Spread> {
    (1..9usize, 1..4usize, 1..4usize, 0..5usize).prop_map(|(size, processes, block, kind)| {
        let (distribution, block) = [
            (Distribution::Block, None),
            (
                Distribution::Block,
                Some(block.max(size.div_ceil(processes))),
            ),
            (Distribution::Cyclic, None),
            (Distribution::Cyclic, Some(block)),
            (Distribution::None, Some(block)),
        ][kind];
        Spread {
            size,
            distribution,
            block,
            processes,
        }
    })
}

pub fn recipes() -> impl Strategy<Value = Recipe> {
    let leaf = prop_oneof![
        8 => select(Primitive::ALL).prop_map(Recipe::Primitive),
        12 => Just(Recipe::Primitive(Primitive::I32)),
        1 => Just(Recipe::Lower),
        1 => Just(Recipe::Upper),
    ];
    let nested = leaf.prop_recursive(4, 64, 2, |inner| {
        let old = || inner.clone().prop_map(Box::new);
        // Small multiples of four make runs touch and strides repeat.
        let offset = || prop_oneof![(-2..12isize).prop_map(|n| 4 * n), -300..900isize];
        let count = || prop_oneof![1 => 0..5usize, 2 => 1..3usize];
        let order = || select(&[Order::C, Order::Fortran][..]);
        let slab = (0..3usize, 1..4usize, 0..2usize).prop_map(|(start, len, rest)| Slab {
            size: start + len + rest,
            start,
            len,
        });
        prop_oneof![
            (count(), old()).prop_map(|(count, old)| Recipe::Contiguous(count, old)),
            (0..12usize, count(), offset(), old())
                .prop_map(|(n, block, stride, old)| Recipe::Vector(n, block, stride, old)),
            (vec((count(), offset()), 0..7), old()).prop_map(|(b, old)| Recipe::Indexed(b, old)),
            vec((count(), offset(), inner.clone()), 0..5).prop_map(Recipe::Struct),
            (offset(), offset(), old())
                .prop_map(|(lb, extent, old)| Recipe::Resized(lb, extent, old)),
            (vec(slab, 1..4), order(), old())
                .prop_map(|(s, order, old)| Recipe::Subarray(s, order, old)),
            (any::<usize>(), vec(spreads(), 1..3), order(), old()).prop_map(
                |(rank, s, order, old)| {
                    let processes: usize = s.iter().map(|spread| spread.processes).product();
                    Recipe::Darray(rank % processes, s, order, old)
                }
            ),
        ]
    });
    nested.prop_filter("small enough to write out", |recipe| {
        let layout = recipe.layout();
        layout.size() < 4000 && layout.extent().abs() + layout.true_extent() < 20_000
    })
}
