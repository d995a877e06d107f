//! Data representations of the user's.

use std::sync::Arc;

use oxmpi_io::{Batch, Conversion, Direction};

use crate::prelude::*;

/// `MPI_Datarep_conversion_function`, with a count of type `N`.
type Convert<A, N> = unsafe extern "C-unwind" fn(
    *mut c_void,
    CDatatype<A>,
    N,
    *mut c_void,
    i64,
    *mut c_void,
) -> c_int;

struct Functions<A: Abi, N> {
    read: Option<Convert<A, N>>,
    write: Option<Convert<A, N>>,
    extent: DatarepExtentFunction<A>,
    extra_state: usize,
}

fn check<A: Abi>(function: &str, code: c_int) -> Result<()> {
    ensure!(
        code == A::SUCCESS,
        Conversion,
        "the {function} function of the data representation returned {code}"
    );
    Ok(())
}

impl<A: Abi, N> Functions<A, N> {
    fn converter(&self, direction: Direction) -> Option<Convert<A, N>> {
        match direction {
            Direction::Read => self.read,
            Direction::Write => self.write,
        }
    }
}

impl<A: Abi, N: From<c_int>> Conversion for Functions<A, N> {
    fn extent(&self, datatype: Handle<Datatype>) -> Result<usize> {
        let (mut extent, state) = (0, self.extra_state as *mut c_void);
        // SAFETY: the program gave this function to be called in this way.
        let code = unsafe { (self.extent)(datatype.into_c(), &mut extent, state) };
        check::<A>("extent", code)?;
        ensure!(
            extent != A::UNDEFINED as isize,
            ValueTooLarge,
            "the extent function of the data representation gave MPI_UNDEFINED"
        );
        usize::try_from(extent).map_err(|_| error!(Conversion, "an extent in the file is {extent}"))
    }

    fn converts(&self, direction: Direction) -> bool {
        self.converter(direction).is_some()
    }

    fn convert(&self, direction: Direction, batch: Batch) -> Result<()> {
        let Some(convert) = self.converter(direction) else {
            return Ok(());
        };
        // SAFETY: the program gave this function to be called so, and the bytes hold the items.
        let code = unsafe {
            convert(
                batch.memory.cast(),
                batch.datatype.into_c(),
                N::from(batch.items as c_int),
                batch.bytes.as_mut_ptr().cast(),
                batch.position as i64,
                self.extra_state as *mut c_void,
            )
        };
        check::<A>("conversion", code)
    }
}

pub fn register_datarep<A: Abi, N: From<c_int> + 'static>(
    datarep: Text,
    read: Option<Convert<A, N>>,
    write: Option<Convert<A, N>>,
    extent: Option<DatarepExtentFunction<A>>,
    extra_state: *mut c_void,
) -> Result<()> {
    let functions = Functions {
        read,
        write,
        extent: extent.ok_or_else(|| error!(Arg, "dtype_file_extent_fn is a null pointer"))?,
        extra_state: extra_state as usize,
    };
    let name = datarep.get()?;
    let (len, most) = (name.len(), A::MAX_DATAREP_STRING - 1);
    ensure!(
        (1..=most).contains(&len),
        Arg,
        "datarep has {len} bytes, and must have from 1 to {most}"
    );
    oxmpi_io::register(name, Arc::new(functions))
}
