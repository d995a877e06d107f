//! The data of one access, as the file has it.

use std::sync::Arc;

use oxmpi_runtime::comm::lend;
use oxmpi_runtime::datatype::Datatype;
use oxmpi_runtime::layout::{Buffer, Layout};
use oxmpi_runtime::p2p::Data;
use oxmpi_runtime::{Handle, Result, ensure, error};

use super::foreign::Foreign;
use super::{Batch, Conversion, Encoding, Representation};
use crate::Direction;
use crate::scratch::Scratch;

/// The most items in a call of a user's function, whose count may be an `int`.
const BATCH_ITEMS: usize = i32::MAX as usize;

/// The bytes that move to or from the file: the user's own, or a converted copy.
#[derive(Default)]
pub struct Image {
    bytes: Buffer,
    copy: Option<Box<Converted>>,
}

struct Converted {
    direction: Direction,
    stored: Scratch,
    foreign: Arc<Foreign>,
    converter: Converter,
}

enum Converter {
    External32 {
        memory: Buffer,
        layout: Layout,
    },
    User {
        conversion: Arc<dyn Conversion>,
        address: usize,
        datatype: Handle<Datatype>,
    },
}

impl Image {
    /// Checks `data`, and converts it if it is to be written.
    pub fn new(representation: &Representation, direction: Direction, data: Data) -> Result<Self> {
        let memory = data.buffer()?;
        if representation.is_native() || memory.is_empty() {
            return Ok(Self::unconverted(memory));
        }
        let (base, count, datatype) = data.parts();
        let foreign = representation.foreign(datatype)?;
        let len = (count as usize).checked_mul(foreign.amount.stored);
        let len =
            len.ok_or_else(|| error!(Count, "{count} elements are more than a file holds"))?;
        let converter = match &representation.encoding {
            Encoding::User(conversion) if conversion.converts(direction) => Converter::User {
                conversion: conversion.clone(),
                address: base.expose_provenance(),
                datatype,
            },
            Encoding::External32 => Converter::External32 {
                memory,
                layout: datatype.with(|datatype| datatype.layout().clone())?,
            },
            _ => {
                let native = memory.len();
                ensure!(
                    len == native,
                    Conversion,
                    "the data has {native} bytes in memory and {len} in the file, and its data representation \
                     has no conversion function"
                );
                return Ok(Self::unconverted(memory));
            }
        };
        let mut copy = Box::new(Converted {
            direction,
            stored: Scratch::new(len)?,
            foreign,
            converter,
        });
        if direction == Direction::Write {
            copy.convert(len)?;
        }
        Ok(Self {
            // SAFETY: the copy lives as long as the image, and is next used by `finish`.
            bytes: unsafe { lend(&mut copy.stored) },
            copy: Some(copy),
        })
    }

    fn unconverted(bytes: Buffer) -> Self {
        Self { bytes, copy: None }
    }

    /// Valid until the image is finished or dropped.
    pub fn bytes(&self) -> &Buffer {
        &self.bytes
    }

    /// Ends an access that moved the first `moved` bytes. Gives how many they are in memory.
    pub fn finish(self, moved: usize) -> Result<usize> {
        let Some(mut copy) = self.copy else {
            return Ok(moved);
        };
        let whole = copy.foreign.prefix(moved, |amount| amount.stored);
        if copy.direction == Direction::Read {
            copy.convert(whole.stored)?;
        }
        Ok(whole.native)
    }
}

impl Converted {
    /// Converts the items in the first `len` stored bytes.
    fn convert(&mut self, len: usize) -> Result<()> {
        let (foreign, stored) = (&self.foreign, &mut *self.stored);
        let total = foreign.prefix(len, |amount| amount.stored);
        match &self.converter {
            Converter::External32 { memory, layout } if self.direction == Direction::Write => {
                layout.pack_external(memory, stored);
            }
            Converter::External32 { memory, layout } => {
                let each = foreign.amount;
                let (whole, last) = stored.split_at(len - len % each.stored);
                let native = whole.len() / each.stored * each.native;
                layout.unpack_external(whole, &memory.slice(0..native));
                if native < total.native {
                    // The file ends inside an element, and only whole ones can be unpacked.
                    let mut element = Scratch::new(each.native)?;
                    // SAFETY: the buffer is used by this call alone.
                    layout.unpack_external(&last[..each.stored], &unsafe { lend(&mut element) });
                    memory.write(native, &element[..total.native - native]);
                }
            }
            Converter::User {
                conversion,
                address,
                datatype,
            } => {
                for position in (0..total.items).step_by(BATCH_ITEMS) {
                    let items = BATCH_ITEMS.min(total.items - position);
                    let [start, end] = [position, position + items]
                        .map(|items| foreign.prefix(items, |amount| amount.items).stored);
                    let batch = Batch {
                        memory: std::ptr::with_exposed_provenance_mut(*address),
                        datatype: *datatype,
                        position,
                        items,
                        bytes: &mut stored[start..end],
                    };
                    conversion.convert(self.direction, batch)?;
                }
            }
        }
        Ok(())
    }
}
