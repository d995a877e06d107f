//! Layouts and buffers against a model that spells out every entry of the type map.

mod model;

use model::{Entry, Map, Recipe, recipes};
use oxmpi_datatype::{Buffer, Error, Layout, MAX_DEPTH, Order, Primitive, Slab};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Memory with room for some elements, and the index of each packed byte in it.
struct Memory {
    bytes: Vec<u8>,
    places: Vec<usize>,
    buffer: Buffer,
}

fn noise(len: usize, salt: u64) -> Vec<u8> {
    (0..len as u64)
        .map(|n| ((n + salt).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
        .collect()
}

impl Memory {
    fn new(recipe: &Recipe, count: usize, salt: u64) -> Memory {
        let offsets = recipe.map().contiguous(count).bytes();
        let low = offsets.iter().min().unwrap_or(&0) - 70;
        let high = offsets.iter().max().unwrap_or(&0) + 70;
        let mut bytes = noise((high - low) as usize, salt);
        let base = bytes.as_mut_ptr().wrapping_offset(-low);
        // SAFETY: `bytes` covers every offset, never moves, and lives as long as the buffer.
        let buffer = unsafe { Buffer::new(base, count, &recipe.layout()) };
        Memory {
            bytes,
            places: offsets.iter().map(|at| (at - low) as usize).collect(),
            buffer,
        }
    }

    fn packed(&self) -> Vec<u8> {
        self.places.iter().map(|&at| self.bytes[at]).collect()
    }

    /// The memory as it must be once `data` is unpacked at `offset`.
    fn after(&self, offset: usize, data: &[u8]) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        self.places[offset..]
            .iter()
            .zip(data)
            .for_each(|(&at, &byte)| bytes[at] = byte);
        bytes
    }

    /// Data to unpack, which agrees with itself wherever the type map overlaps.
    fn incoming(&self) -> Vec<u8> {
        self.packed().iter().map(|byte| !byte).collect()
    }

    fn overlaps(&self) -> bool {
        let mut seen = vec![false; self.bytes.len()];
        self.places
            .iter()
            .any(|&at| std::mem::replace(&mut seen[at], true))
    }
}

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

fn check_copies(recipe: &Recipe, count: usize, cuts: [usize; 3]) {
    let memory = Memory::new(recipe, count, 0);
    let (packed, incoming) = (memory.packed(), memory.incoming());
    assert_eq!(memory.buffer.len(), packed.len());
    let mut cuts = cuts.map(|cut| cut % (packed.len() + 1));
    cuts.sort();
    let [start, middle, end] = cuts;
    for (window, offset, range) in [
        (memory.buffer.slice(start..end), middle - start, middle..end),
        (
            memory.buffer.slice(start..end).slice(0..middle - start),
            0,
            start..middle,
        ),
        (memory.buffer.clone(), 0, 0..packed.len()),
    ] {
        let mut out = vec![0; range.len()];
        window.read(offset, &mut out);
        assert_eq!(out, memory.packed()[range.clone()]);
        let expected = memory.after(range.start, &incoming[range.clone()]);
        window.write(offset, &incoming[range]);
        assert_eq!(memory.bytes, expected);
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn sizes_and_bounds_match_the_model(recipe in recipes()) {
        let (map, layout) = (recipe.map(), recipe.layout());
        let bytes = map.bytes();
        let true_lb = bytes.iter().copied().min().unwrap_or(0);
        let true_ub = bytes.iter().max().map_or(0, |last| last + 1);
        prop_assert_eq!(layout.size(), bytes.len());
        prop_assert_eq!((layout.lb(), layout.ub()), map.bounds());
        prop_assert_eq!((layout.true_lb(), layout.true_extent()), (true_lb, true_ub - true_lb));
        let dense = map.contiguous(2).bytes().windows(2).all(|pair| pair[1] == pair[0] + 1);
        prop_assert_eq!(layout.is_dense(), dense);
    }

    #[test]
    fn any_window_copies_its_bytes_and_no_others(recipe in recipes(), count in 0..12usize, cuts: [usize; 3]) {
        check_copies(&recipe, count, cuts);
    }

    #[test]
    fn a_described_layout_names_the_same_bytes(recipe in recipes(), count in 0..12usize) {
        let (memory, words) = (Memory::new(&recipe, count, 0), recipe.layout().describe());
        let low = recipe.map().contiguous(count).bytes().into_iter().min().unwrap_or(0) - 70;
        let mut packed = vec![0; memory.buffer.len()];
        // SAFETY: the words are a description, of elements that lie in the memory, which is only read.
        unsafe {
            prop_assert!(Layout::from_description(&words[..words.len() - 1]).is_none());
            let layout = Layout::from_description(&words).unwrap();
            let base = memory.bytes.as_ptr().cast_mut().wrapping_offset(-low);
            Buffer::new(base, count, &layout).read(0, &mut packed);
        }
        prop_assert_eq!(packed, memory.packed());
    }

    #[test]
    fn any_two_layouts_copy(from in recipes(), to in recipes(), count in 1..12usize) {
        let (from, to) = (Memory::new(&from, count, 1 << 40), Memory::new(&to, count, 0));
        if !to.overlaps() {
            let expected = to.after(0, &from.packed());
            to.buffer.copy_from(&from.buffer);
            prop_assert_eq!(&to.bytes, &expected);
        }
    }

    #[test]
    fn basic_elements_are_counted_both_ways(recipe in recipes()) {
        let layout = recipe.layout();
        let mut bytes = 0;
        for (index, element) in recipe.map().contiguous(2).basic_elements().enumerate() {
            prop_assert_eq!(layout.elements_in(bytes), Some(index));
            prop_assert_eq!(layout.bytes_of(index), Some(bytes));
            prop_assert!(element.size() == 1 || layout.elements_in(bytes + 1).is_none());
            bytes += element.size();
        }
    }

    #[test]
    fn external32_is_each_element_in_turn(recipe in recipes(), count in 0..4usize) {
        let (layout, memory) = (recipe.layout(), Memory::new(&recipe, count, 0));
        let (mut expected, mut restored) = (Vec::new(), memory.packed());
        let mut rest = &mut restored[..];
        for element in recipe.map().contiguous(count).basic_elements() {
            let native = rest.split_off_mut(..element.size()).unwrap();
            // SAFETY: `native` is not used while the buffer is.
            let data = unsafe { Buffer::from_bytes(native.as_mut_ptr(), native.len()) };
            let mut external = vec![0; element.external_size()];
            Layout::primitive(element).pack_external(&data, &mut external);
            Layout::primitive(element).unpack_external(&external, &data);
            expected.extend(external);
        }
        let mut out = vec![0; count * layout.external_size()];
        layout.pack_external(&memory.buffer, &mut out);
        prop_assert_eq!(&out, &expected);
        if !memory.overlaps() {
            let expected = memory.after(0, &restored);
            memory.buffer.write(0, &memory.incoming());
            layout.unpack_external(&out, &memory.buffer);
            prop_assert_eq!(&memory.bytes, &expected);
        }
    }
}

#[test]
fn every_run_length_copies_in_every_loop() {
    let byte = || Box::new(Recipe::Primitive(Primitive::Byte));
    for len in (1..135).chain([255, 256, 257, 2047, 2048, 2049]) {
        let apart = len as isize + 3;
        let column = Recipe::Vector(9, len, apart, byte());
        let listed = Recipe::Indexed([0, 1, 4, 2].map(|n| (len, n * apart)).into(), byte());
        let record = Recipe::Indexed(vec![(len, 0), (len + 1, apart), (1, 3 * apart)], byte());
        check_copies(&column, 3, [1, 5 * len + 1, 26 * len]);
        let long_column = Recipe::Vector(19, len, -apart, byte());
        check_copies(&long_column, 2, [1, 18 * len + 1, 37 * len]);
        check_copies(&listed, 3, [1, len + 1, 11 * len]);
        check_copies(&record, 40, [1, 3 * len, 70 * len]);
    }
}

#[test]
fn scattered_buffers_copy_through_several_stages() {
    let pair = Recipe::Primitive(Primitive::ShortInt);
    let column = Recipe::Vector(7, 3, 40, Box::new(Recipe::Primitive(Primitive::I32)));
    let (from, to) = (
        Memory::new(&pair, 5000, 1 << 40),
        Memory::new(&column, 400, 0),
    );
    let expected = to.after(0, &from.packed());
    to.buffer.copy_from(&from.buffer);
    assert_eq!(to.bytes, expected);
}

#[test]
fn external32_is_big_endian_and_narrows_long() {
    let check = |primitive, native: &[u8], external: &[u8]| {
        let layout = Layout::primitive(primitive);
        let mut memory = native.repeat(3000);
        // SAFETY: `memory` holds the elements and outlives the buffer.
        let data = unsafe { Buffer::new(memory.as_mut_ptr(), 3000, &layout) };
        let mut out = vec![0; 3000 * layout.external_size()];
        layout.pack_external(&data, &mut out);
        assert_eq!(out, external.repeat(3000));
        data.write(0, &vec![0x55; data.len()]);
        layout.unpack_external(&out, &data);
        assert_eq!(memory, native.repeat(3000));
    };
    check(Primitive::F64, &1.5f64.to_le_bytes(), &1.5f64.to_be_bytes());
    check(
        Primitive::Long,
        &(-500i64).to_le_bytes(),
        &(-500i32).to_be_bytes(),
    );
    check(
        Primitive::UnsignedLong,
        &0xf000_0001u64.to_le_bytes(),
        &[0xf0, 0, 0, 1],
    );
    check(Primitive::ComplexF16, &[1, 2, 3, 4], &[2, 1, 4, 3]);
    // Minus 6.5.
    #[cfg(target_arch = "x86_64")]
    check(
        Primitive::LongDouble,
        &(0xc001d0u128 << 56).to_le_bytes(),
        &(0xc001a0u128 << 104).to_be_bytes(),
    );
}

#[test]
fn absolute_addresses_need_no_base() {
    let (mut first, mut second) = ([1u8, 2], [3u8]);
    let address = |bytes: &mut [u8]| (bytes.len(), bytes.as_mut_ptr().expose_provenance() as isize);
    let layout = Layout::hindexed(
        [address(&mut second), address(&mut first)],
        &Layout::bytes(),
    );
    let mut out = [0; 3];
    // SAFETY: the layout names the two arrays, which outlive the buffer.
    unsafe { Buffer::new(std::ptr::null_mut(), 1, &layout.unwrap()) }.read(0, &mut out);
    assert_eq!(out, [3, 1, 2]);
}

#[test]
fn huge_counts_cost_nothing() {
    let (int, double) = (
        Layout::primitive(Primitive::I32),
        Layout::primitive(Primitive::F64),
    );
    let record = Layout::structure([(1, 0, &int), (1, 8, &double)]).unwrap();
    let layout = Layout::hvector(1 << 40, 1 << 10, 0, &record).unwrap();
    assert_eq!(layout.size(), 12 << 50);
    assert_eq!(layout.elements_in((12 << 49) + 4), Some((2 << 49) + 1));
    let mut memory = noise(16 << 10, 0);
    let mut out = [0; 8];
    // SAFETY: every block lies on the same 1024 records of `memory`.
    unsafe { Buffer::new(memory.as_mut_ptr(), 1, &layout) }.read(layout.size() - 8, &mut out);
    assert_eq!(out, memory[memory.len() - 8..]);
}

#[test]
fn what_does_not_fit_is_an_error() {
    let int = Layout::primitive(Primitive::I32);
    for layout in [
        Layout::contiguous(1 << 61, &int),
        Layout::hvector(usize::MAX, usize::MAX, 0, &int),
        Layout::hvector(3, 1, isize::MIN, &int),
        Layout::hindexed([(1, isize::MIN), (1, 0)], &int),
        Layout::structure([(1, isize::MAX - 3, &int)]),
        Layout::resized(1, isize::MAX, &int),
        Layout::subarray(
            &[Slab {
                size: 1 << 31,
                start: 0,
                len: 1,
            }; 2],
            Order::C,
            &int,
        ),
    ] {
        assert_eq!(layout.unwrap_err(), Error::Overflow);
    }
}

#[test]
fn the_deepest_type_works_on_a_thread_stack() {
    let (byte, char) = (Layout::bytes(), Layout::primitive(Primitive::Char));
    let mut layout = Layout::hvector(20, 1, 2, &byte).unwrap();
    let mut map = Map(vec![Entry::Data(0, Primitive::Byte)]).repeated(20, 2);
    let deepen = |old: &Layout| Layout::structure([(1, 0, &char), (1, 2, old)]);
    for _ in 1..MAX_DEPTH {
        layout = deepen(&layout).unwrap();
        map = Map::joined([
            (1, 0, Recipe::Primitive(Primitive::Char).map()),
            (1, 2, map),
        ]);
    }
    assert_eq!(deepen(&layout).unwrap_err(), Error::TooDeep);
    let mut memory = noise(layout.extent() as usize, 0);
    let mut out = vec![0; layout.size()];
    // SAFETY: `memory` spans the extent and outlives the buffer.
    layout.pack_external(
        &unsafe { Buffer::new(memory.as_mut_ptr(), 1, &layout) },
        &mut out,
    );
    assert!(map.bytes().iter().map(|&at| memory[at as usize]).eq(out));
}

#[test]
#[should_panic(expected = "outside a buffer")]
fn reading_past_the_end_panics() {
    Buffer::empty().read(0, &mut [0]);
}
