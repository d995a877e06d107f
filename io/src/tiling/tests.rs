//! Views against a model that lists the place of every byte.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        ..Config::default()
    }
}

/// An ascending filetype, with the offset of each of its bytes.
#[derive(Clone, Debug)]
pub struct Model {
    pub layout: Layout,
    bytes: Vec<usize>,
    extent: usize,
}

impl Model {
    fn new(layout: Layout, bytes: Vec<usize>, padding: usize) -> Self {
        let extent = bytes[bytes.len() - 1] + 1 + padding;
        Self {
            layout: Layout::resized(0, extent as isize, &layout).unwrap(),
            bytes,
            extent,
        }
    }

    pub fn place(&self, byte: usize) -> u64 {
        let (tile, byte) = (byte / self.bytes.len(), byte % self.bytes.len());
        (tile * self.extent + self.bytes[byte]) as u64
    }

    fn vector(self, count: usize, block: usize, gap: usize, padding: usize) -> Self {
        let stride = block * self.extent + gap;
        let layout = Layout::hvector(count, block, stride as isize, &self.layout).unwrap();
        let block = Vec::from_iter((0..block * self.bytes.len()).map(|n| self.place(n) as usize));
        let bytes = (0..count).flat_map(|n| block.iter().map(move |at| n * stride + at));
        Self::new(layout, bytes.collect(), padding)
    }

    /// Each field has a hole before it, and a count.
    fn structure(fields: Vec<(usize, usize, Self)>, padding: usize) -> Self {
        let (mut start, mut bytes, mut placed) = (0, Vec::new(), Vec::new());
        for (hole, count, field) in &fields {
            start += hole;
            placed.push((*count, start as isize, &field.layout));
            bytes.extend((0..count * field.bytes.len()).map(|n| start + field.place(n) as usize));
            start += count * field.extent;
        }
        Self::new(Layout::structure(placed).unwrap(), bytes, padding)
    }
}

pub fn models() -> impl Strategy<Value = Model> {
    let hole = || prop_oneof![Just(0usize), 0usize..9];
    let run = (1usize..9, hole()).prop_map(|(len, padding)| {
        let layout = Layout::contiguous(len, &Layout::bytes()).unwrap();
        Model::new(layout, (0..len).collect(), padding)
    });
    run.prop_recursive(3, 12, 4, move |inner| {
        let fields = prop::collection::vec((hole(), 1usize..3, inner.clone()), 1..5);
        prop_oneof![
            (inner, 1usize..12, 1usize..3, hole(), hole()).prop_map(
                |(old, count, block, gap, padding)| old.vector(count, block, gap, padding)
            ),
            (fields, hole()).prop_map(|(fields, padding)| Model::structure(fields, padding)),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_byte_lies_where_the_model_has_it(
        model in models(),
        displacement in prop_oneof![0u64..100, Just(5 << 40)],
        start in 0usize..3000,
        len in 1usize..1500,
        probe in 0u64..12000,
    ) {
        let tiling = Tiling::new(displacement, model.layout.clone(), true).unwrap();
        let stream = start..start + len;
        let places = Vec::from_iter(stream.clone().map(|byte| displacement + model.place(byte)));
        let mut blocks = Vec::new();
        tiling.strided_blocks(stream.clone(), &mut blocks);
        prop_assert_eq!(&Vec::from_iter(runs(&blocks).flatten()), &places);

        let reach = tiling.reach(stream.clone()).unwrap();
        prop_assert!(reach.ascends);
        prop_assert_eq!(reach.span, places[0]..places[len - 1] + 1);

        let offset = displacement + probe;
        let before = places.partition_point(|&place| place < offset);
        prop_assert_eq!(tiling.cut(stream, offset), start + before);
        let held = (0..).take_while(|&byte| model.place(byte) < probe).count();
        prop_assert_eq!(tiling.len_within(offset), held);
    }
}

fn blocks(blocks: &[(usize, isize)]) -> Layout {
    Layout::hindexed(blocks.iter().copied(), &Layout::bytes()).unwrap()
}

#[test]
fn refusals_say_what_is_wrong_with_the_view() {
    let refusal = |layout, may_write| Tiling::new(0, layout, may_write).err().unwrap();
    let far = Tiling::new(1 << 62, blocks(&[(1, 0), (1, 1 << 61)]), true).unwrap();
    let empty = Tiling::new(0, blocks(&[]), true).unwrap();
    let errors = [
        refusal(blocks(&[(4, -4)]), false),
        refusal(blocks(&[(4, 8), (4, 0)]), false),
        refusal(blocks(&[(12, 0), (4, 4)]), true),
        far.reach(0..4).unwrap_err(),
        empty.reach(0..1).unwrap_err(),
    ];
    insta::assert_snapshot!(errors.map(|error| format!("{error:?}")).join("\n"), @r"
    Io: the displacements of the filetype must not be negative or decrease
    Io: the displacements of the filetype must not be negative or decrease
    Io: parts of the filetype overlap, and the file is open for writing
    Arg: the access would reach from byte 4611686018427387904 to byte 9223372036854775810, and a file's bytes are 0 to 2^63 - 1
    Io: the view's filetype holds no data, so no byte of the file can be accessed
    ");
}

#[test]
fn overlapping_blocks_and_interleaved_tiles_do_not_ascend() {
    let overlapping = Tiling::new(0, blocks(&[(12, 0), (4, 4)]), false).unwrap();
    assert!(!overlapping.reach(0..16).unwrap().ascends);

    let column = Layout::resized(0, 1, &blocks(&[(1, 0), (1, 10)])).unwrap();
    let columns = Tiling::new(0, column, true).unwrap();
    assert!(columns.reach(2..4).unwrap().ascends);
    let both = columns.reach(0..4).unwrap();
    assert_eq!((both.ascends, both.span), (false, 0..12));
}
