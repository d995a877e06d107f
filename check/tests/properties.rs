//! Type hashes and footprints agree with plain lists of every element and every byte.

use std::collections::BTreeSet;

use oxmpi_check::{Footprint, Regions, TypeHash};
use oxmpi_datatype::{Buffer, Layout, Primitive};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A layout, with the offset and type of each of its basic elements.
#[derive(Clone, Debug)]
struct Model {
    layout: Layout,
    elements: Vec<(isize, Primitive)>,
}

impl Model {
    fn primitive(primitive: Primitive) -> Self {
        let half = primitive.stride() as isize / 2;
        Self {
            layout: Layout::primitive(primitive),
            elements: match primitive.pair() {
                Some((value, index)) => vec![(0, value), (half, index)],
                None => vec![(0, primitive)],
            },
        }
    }

    fn structure(fields: &[(usize, isize, Self)]) -> Self {
        let layouts = fields
            .iter()
            .map(|(count, at, it)| (*count, *at, &it.layout));
        let elements = fields
            .iter()
            .flat_map(|(count, at, it)| it.array(*at, *count));
        Self {
            layout: Layout::structure(layouts).unwrap(),
            elements: elements.collect(),
        }
    }

    fn vector(&self, count: usize, stride: isize) -> Self {
        let blocks = (0..count as isize).flat_map(|block| self.array(block * stride, 1));
        Self {
            layout: Layout::hvector(count, 1, stride, &self.layout).unwrap(),
            elements: blocks.collect(),
        }
    }

    fn array(&self, at: isize, count: usize) -> Vec<(isize, Primitive)> {
        let starts = (0..count as isize).map(|index| at + index * self.layout.extent());
        let each = |start| self.elements.iter().map(move |&(at, it)| (start + at, it));
        starts.flat_map(each).collect()
    }

    /// The types in the first `bytes`, unless those end inside one.
    fn types(&self, mut bytes: usize) -> Option<Vec<Primitive>> {
        let (mut types, mut stream) = (Vec::new(), self.elements.iter().cycle());
        while bytes > 0 {
            let &(_, next) = stream.next()?;
            bytes = bytes.checked_sub(next.size())?;
            types.push(next);
        }
        Some(types)
    }

    fn buffer(&self, at: usize, count: usize) -> Buffer {
        // SAFETY: nothing reads or writes it.
        unsafe { Buffer::typed(std::ptr::without_provenance_mut(at), count, &self.layout) }
    }

    fn addresses(&self, at: usize, count: usize) -> Vec<usize> {
        let elements = self.array(at as isize, count).into_iter();
        (elements.flat_map(|(at, it)| at as usize..at as usize + it.size())).collect()
    }
}

fn model() -> impl Strategy<Value = Model> {
    use Primitive::*;
    let leaf = prop::sample::select(&[I32, I32, F32, TwoInt, FloatInt, ShortInt, I16, F64][..]);
    (leaf.prop_map(Model::primitive)).prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            vec((1..3usize, -8..60isize, inner.clone()), 1..4).prop_map(|it| Model::structure(&it)),
            (inner, 1..5usize, -40..80isize)
                .prop_map(|(it, count, stride)| it.vector(count, stride)),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn type_hashes_fit_just_when_the_types_are_the_same(sent in model(), taken in model(), count in 1..4usize) {
        let (data, into) = (sent.buffer(4096, count), taken.buffer(4096, 1 << 20));
        for bytes in [data.len(), 4, 6, 8, 12] {
            let expected = sent.types(bytes).is_some() && sent.types(bytes) == taken.types(bytes);
            let hash = TypeHash::from_bits(TypeHash::of(&data, bytes).sent_by("MPI_Isend").bits());
            prop_assert_eq!(hash.fits(TypeHash::of(&into, bytes)), expected, "{} bytes", bytes);
        }
    }

    #[test]
    fn a_type_hash_does_not_depend_on_how_the_type_was_built(built in model(), count in 1..40usize) {
        let fields = built.elements.iter().map(|&(_, it)| (1, 0, Model::primitive(it)));
        let flat = Model::structure(&fields.collect::<Vec<_>>());
        let bytes = count * built.layout.size();
        let hash = TypeHash::of_layout(&built.layout, bytes);
        prop_assert_eq!(hash, TypeHash::of_layout(&flat.layout, bytes));
        prop_assert!(hash.fits(TypeHash::of_layout(&Layout::bytes(), bytes)));
    }

    #[test]
    fn footprints_meet_just_when_they_share_a_byte(
        steps in vec((model(), 100_000..103_000usize, 0..3usize, prop::bool::weighted(0.3)), 1..40),
    ) {
        let (mut regions, mut pending) = (Regions::default(), Vec::<(usize, Footprint, BTreeSet<_>)>::new());
        for (owner, (model, at, count, retires)) in steps.into_iter().enumerate() {
            let (footprint, list) = (Footprint::of(&[model.buffer(at, count)]), model.addresses(at, count));
            let bytes: BTreeSet<_> = list.iter().copied().collect();
            prop_assert_eq!(footprint.repeat().is_some(), bytes.len() < list.len());
            for (_, other, theirs) in &pending {
                prop_assert_eq!(footprint.shared_with(other), bytes.intersection(theirs).next().copied());
            }
            match regions.find(&footprint) {
                Some(hit) => prop_assert!(bytes.contains(&hit.address)
                    && pending.iter().any(|it| it.0 == hit.owner && it.2.contains(&hit.address))),
                None => prop_assert!(pending.iter().all(|it| it.2.is_disjoint(&bytes))),
            }
            regions.insert(&footprint, owner);
            pending.push((owner, footprint, bytes));
            if retires {
                let (owner, footprint, _) = pending.swap_remove(at % pending.len());
                regions.remove(&footprint, owner);
            }
        }
    }
}

#[test]
fn a_type_that_doubles_at_every_level_is_hashed_at_once() {
    let [int, float] = [Primitive::I32, Primitive::F32].map(Layout::primitive);
    let nested = (0..50).fold(int.clone(), |inner, _| {
        Layout::structure([(1, 0, &inner), (1, 0, &float), (1, 0, &inner)]).unwrap()
    });
    let bytes = nested.size() - 4;
    assert!(!TypeHash::of_layout(&nested, bytes).fits(TypeHash::of_layout(&int, bytes)));
}
