//! Fortran's array sections as buffers (MPI 5.0, section 19.1.12).
//!
//! A count and a datatype describe the section's elements as if those were packed together.

use oxmpi_datatype::{Buffer, Layout};
use oxmpi_process::{Result, ensure};
use parking_lot::Mutex;

use super::{Datatype, Named, Recipe, Unit};
use crate::Handle;

/// One dimension of a section.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// How many steps it has.
    pub len: usize,
    /// The bytes from one step to the next.
    pub stride: isize,
}

/// Where the elements of a section lie, measured from its first.
pub struct Section {
    /// The bytes in each unbroken piece.
    piece: usize,
    /// How the pieces repeat, the fastest first.
    axes: Vec<Axis>,
}

/// The datatypes that are steps on the way to another.
#[derive(Default)]
struct Temporaries(Vec<Handle<Datatype>>);

impl Temporaries {
    fn add(&mut self, recipe: Recipe, parts: &[Handle<Datatype>]) -> Result<Handle<Datatype>> {
        let made = Datatype::create(recipe, parts, true)?;
        self.0.push(made);
        Ok(made)
    }

    fn repeat(&mut self, axis: Axis, part: Handle<Datatype>) -> Result<Handle<Datatype>> {
        let recipe = Recipe::Vector {
            count: axis.len,
            block: 1,
            stride: axis.stride,
            unit: Unit::Bytes,
        };
        self.add(recipe, &[part])
    }
}

impl Drop for Temporaries {
    fn drop(&mut self) {
        for &datatype in &self.0 {
            let freed = Datatype::free(datatype);
            debug_assert!(freed.is_ok(), "nobody else knows the handle");
        }
    }
}

impl Section {
    /// The section whose elements have `element` bytes each. Neither they nor an axis may be empty.
    pub fn new(element: usize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut section = Self {
            piece: element,
            axes: Vec::new(),
        };
        for axis in axes.into_iter().filter(|axis| axis.len != 1) {
            match section.axes.last_mut() {
                None if axis.stride == section.piece as isize => section.piece *= axis.len,
                Some(last) if axis.stride == last.stride * last.len as isize => {
                    last.len *= axis.len
                }
                _ => section.axes.push(axis),
            }
        }
        section
    }

    fn size(&self) -> usize {
        (self.axes.iter()).fold(self.piece, |size, axis| size * axis.len)
    }

    /// Where the byte at this packed position lies.
    fn place(&self, position: usize) -> isize {
        let (mut pieces, mut place) = (position / self.piece, (position % self.piece) as isize);
        for axis in &self.axes {
            place += (pieces % axis.len) as isize * axis.stride;
            pieces /= axis.len;
        }
        place
    }

    /// A committed datatype, of which one element lies where `count` of `datatype` do in the
    /// section. With several `partitions`, the next elements are the next `count` each.
    pub fn datatype(
        &self,
        count: usize,
        datatype: Handle<Datatype>,
        partitions: usize,
    ) -> Result<Handle<Datatype>> {
        let old = datatype.get()?;
        ensure!(
            old.is_committed(),
            Type,
            "the datatype has not been committed"
        );
        let layout = old.layout();
        self.check_reach(count.saturating_mul(partitions), layout)?;

        let mut temporaries = Temporaries::default();
        let extent = layout.extent();
        let is_compact = layout.true_lb() >= 0 && layout.true_lb() + layout.true_extent() <= extent;
        let whole = if count == 0 || partitions == 0 || layout.size() == 0 {
            temporaries.add(Recipe::Contiguous { count: 0 }, &[datatype])?
        } else if is_compact && self.piece.is_multiple_of(extent as usize) {
            self.by_pieces(count, datatype, extent as usize, &mut temporaries)?
        } else {
            self.by_runs(count, layout, &mut temporaries)?
        };
        let extent = match partitions {
            0 | 1 => 0,
            _ => self.partition_stride(count as isize * extent)?,
        };
        let result = Datatype::create(Recipe::Resized { lb: 0, extent }, &[whole], true)?;
        result.get()?.commit();
        Ok(result)
    }

    fn check_reach(&self, count: usize, layout: &Layout) -> Result<()> {
        if count == 0 || layout.size() == 0 {
            return Ok(());
        }
        let last = (count as i128 - 1) * layout.extent() as i128;
        let start = layout.true_lb() as i128 + last.min(0);
        let end = (layout.true_lb() + layout.true_extent()) as i128 + last.max(0);
        let size = self.size();
        ensure!(
            start >= 0 && end <= size as i128,
            Count,
            "the count and datatype reach bytes {start} to {end} of an array section that has {size} bytes"
        );
        Ok(())
    }

    /// Partitions lie evenly only if each is some whole steps of the last axis.
    fn partition_stride(&self, bytes: isize) -> Result<isize> {
        let Some(last) = self.axes.last() else {
            return Ok(bytes);
        };
        let step = (self.size() / last.len) as isize;
        ensure!(
            bytes % step == 0,
            Buffer,
            "a partition has {bytes} bytes, which is not a multiple of the {step} in each step of the \
             array section's last dimension"
        );
        Ok(bytes / step * last.stride)
    }

    /// For a datatype that never straddles two pieces. Its size does not grow with the count.
    fn by_pieces(
        &self,
        count: usize,
        datatype: Handle<Datatype>,
        extent: usize,
        temporaries: &mut Temporaries,
    ) -> Result<Handle<Datatype>> {
        let within = Axis {
            len: self.piece / extent,
            stride: extent as isize,
        };
        // Each digit of the count, in the mixed radix of the axes, is a run of whole slices.
        let (mut slice, mut in_slice) = (datatype, 1);
        let (mut parts, mut offsets) = (Vec::new(), Vec::new());
        for axis in [within].iter().chain(&self.axes) {
            let in_axis = in_slice * axis.len;
            let len = count % in_axis / in_slice;
            if len > 0 {
                parts.push(temporaries.repeat(Axis { len, ..*axis }, slice)?);
                offsets.push(self.place(count / in_axis * in_axis * extent));
            }
            (slice, in_slice) = (temporaries.repeat(*axis, slice)?, in_axis);
        }
        if count == in_slice {
            return Ok(slice);
        }
        parts.reverse();
        offsets.reverse();
        let blocks = vec![1; parts.len()];
        temporaries.add(Recipe::Struct { blocks, offsets }, &parts)
    }

    /// For any datatype: lists its runs, cut where the pieces end.
    fn by_runs(
        &self,
        count: usize,
        layout: &Layout,
        temporaries: &mut Temporaries,
    ) -> Result<Handle<Datatype>> {
        let (mut blocks, mut offsets) = (Vec::new(), Vec::new());
        layout.strided_blocks(0..count * layout.size(), &mut |block| {
            for run in 0..block.count {
                let mut position = (block.offset + run as isize * block.stride) as usize;
                let end = position + block.len;
                while position < end {
                    let len = (end - position).min(self.piece - position % self.piece);
                    blocks.push(len);
                    offsets.push(self.place(position));
                    position += len;
                }
            }
        });
        // Accumulations and data representations need to know what the bytes hold.
        let suits = |named: &Named| {
            let item = named.layout();
            item.uniform().is_some()
                && item.uniform() == layout.uniform()
                && item.is_dense()
                && blocks.iter().all(|len| len % item.size() == 0)
        };
        let item = Named::ALL.iter().copied().find(suits);
        let item = item.unwrap_or(Named::Byte);
        let size = item.layout().size();
        blocks.iter_mut().for_each(|len| *len /= size);
        let recipe = Recipe::Indexed {
            blocks,
            offsets,
            unit: Unit::Bytes,
        };
        temporaries.add(recipe, &[item.handle()])
    }

    /// A packed copy of the section whose first element is at `base`.
    ///
    /// # Safety
    /// The section must be valid for reading whenever the stage is loaded, as it is here, and for
    /// writing whenever it is stored.
    pub unsafe fn stage(&self, base: *mut u8, is_written: bool) -> Result<Stage> {
        let mut temporaries = Temporaries::default();
        let bytes = self.by_pieces(self.size(), Named::Byte.handle(), 1, &mut temporaries)?;
        // SAFETY: the caller vouches for the memory.
        let section = unsafe { Buffer::new(base, 1, bytes.get()?.layout()) };
        let stage = Stage {
            copies: Mutex::new(Copies {
                working: vec![0; self.size().div_ceil(size_of::<u128>())],
                original: is_written.then(Vec::new),
            }),
            section,
            piece: self.piece,
        };
        stage.load();
        Ok(stage)
    }
}

/// A packed copy of a section, for a call whose buffer one datatype cannot describe.
pub struct Stage {
    section: Buffer,
    piece: usize,
    copies: Mutex<Copies>,
}

struct Copies {
    /// What the call is given. The type aligns it for any element.
    working: Vec<u128>,
    /// What that held at first, if the call may write it.
    original: Option<Vec<u8>>,
}

impl Stage {
    /// The address of the copy, which never changes.
    pub fn address(&self) -> *mut u8 {
        self.copies.lock().working.as_mut_ptr().cast()
    }

    /// Copies the section in.
    pub fn load(&self) {
        let Copies { working, original } = &mut *self.copies.lock();
        let working = &mut bytemuck::cast_slice_mut(working)[..self.section.len()];
        self.section.read(0, working);
        if let Some(original) = original {
            working.clone_into(original);
        }
    }

    /// Copies out what the call changed. The rest may meanwhile have been written by others.
    pub fn store(&self) {
        let Copies { working, original } = &*self.copies.lock();
        let Some(original) = original else { return };
        let working: &[u8] = &bytemuck::cast_slice(working)[..original.len()];
        let grain = 1 << self.piece.trailing_zeros().min(3);
        let is_changed = |at: &usize| working[*at..at + grain] != original[*at..at + grain];
        let mut grains = (0..original.len()).step_by(grain);
        let mut merged = Vec::new();
        while let Some(start) = grains.find(is_changed) {
            let end = grains.find(|at| !is_changed(at)).unwrap_or(original.len());
            merged.resize(end - start, 0);
            self.section.read(start, &mut merged);
            let versions = working[start..end].iter().zip(&original[start..end]);
            for (byte, (new, old)) in merged.iter_mut().zip(versions) {
                *byte = if new == old { *byte } else { *new };
            }
            self.section.write(start, &merged);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every byte of a random section, and the section.
    fn random_section(random: &mut fastrand::Rng) -> (Vec<isize>, Section) {
        let element = 4 * random.usize(1..=3);
        let (mut places, mut span) = (Vec::from_iter(0..element as isize), element as isize);
        let mut axes = Vec::new();
        for _ in 0..random.usize(1..=3) {
            let (len, step) = (random.usize(1..=4), [-2, -1, 1, 1, 3][random.usize(..5)]);
            let stride = span * step;
            let steps = (0..len as isize).map(|index| index * stride);
            places = Vec::from_iter(steps.flat_map(|at| places.iter().map(move |it| it + at)));
            axes.push(Axis { len, stride });
            span *= len as isize * step.abs() + random.isize(0..2);
        }
        (places, Section::new(element, axes))
    }

    fn places(layout: &Layout, count: usize) -> Vec<isize> {
        let mut places = Vec::new();
        layout.strided_blocks(0..count * layout.size(), &mut |block| {
            let starts = (0..block.count as isize).map(|run| block.offset + run * block.stride);
            places.extend(starts.flat_map(|start| start..start + block.len as isize));
        });
        places
    }

    #[test]
    fn a_datatype_lies_in_a_section_as_in_its_packed_elements() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let (bytes, section) = random_section(&mut random);
            let block = random.usize(1..=3);
            let recipe = Recipe::Vector {
                count: random.usize(1..=2),
                block,
                stride: block as isize + random.isize(0..2),
                unit: Unit::Extents,
            };
            let old = Datatype::create(recipe, &[Named::Integer.handle()], false).unwrap();
            old.get().unwrap().commit();
            let layout = old.get().unwrap().layout().clone();
            let most = bytes.len() / layout.extent() as usize;
            assert!(section.datatype(most + 1, old, 1).is_err());

            let count = random.usize(..=most);
            let new = section.datatype(count, old, 1).unwrap();
            let wanted =
                Vec::from_iter(places(&layout, count).iter().map(|&at| bytes[at as usize]));
            assert_eq!(places(new.get().unwrap().layout(), 1), wanted);
            assert!(count == 0 || new.get().unwrap().layout().uniform() == layout.uniform());
            [old, new]
                .map(Datatype::free)
                .into_iter()
                .for_each(Result::unwrap);
        }
    }

    #[test]
    fn a_stage_stores_only_what_the_call_changed() {
        let mut memory = [1_u16, 2, 3, 4, 5, 6];
        let (base, axis) = (memory.as_mut_ptr(), Axis { len: 3, stride: 4 });
        // SAFETY: the section is every other element of `memory`, and the copy has three.
        unsafe {
            let stage = Section::new(2, [axis]).stage(base.cast(), true).unwrap();
            let copy = stage.address().cast::<[u16; 3]>();
            assert_eq!(*copy, [1, 3, 5]);
            (*copy)[1] = 30;
            base.add(4).write(50);
            stage.store();
        }
        assert_eq!(memory, [1, 2, 30, 4, 50, 6]);
    }
}
