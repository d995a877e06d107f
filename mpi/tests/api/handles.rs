//! Safe code that uses the lower crates can make up handles. That must not harm the safe API's objects.

use oxmpi::{Selection, Window, launch};
use oxmpi_runtime::datatype::Datatype;
use oxmpi_runtime::op::Op;
use oxmpi_runtime::{Handle, Object};

/// The handles of every object of a kind that is not predefined.
fn live<T: Object>() -> Vec<Handle<T>> {
    let handles = (T::PREDEFINED..T::PREDEFINED + 100).map(Handle::from_index);
    handles.filter(|handle| handle.get().is_ok()).collect()
}

#[test]
fn datatypes_cannot_be_freed() {
    launch(1, |world| {
        let column = Selection::<u8>::strided(0, 2, 2)?;
        assert_eq!(world.allgather_one((1_u8, 2_u128))?, [(1, 2)]);
        let handles = live::<Datatype>();
        assert!(!handles.is_empty());
        for handle in handles {
            let refusal = Datatype::free(handle).unwrap_err().to_string();
            assert!(refusal.contains("belongs to the Rust API"), "{refusal}");
            assert!(handle.remove().is_err());
        }
        assert_eq!(world.allgather_one((3_u8, 4_u128))?, [(3, 4)]);
        assert_eq!(column.of(&[5, 6, 7])?.to_vec()?, [5, 7]);
        Ok(())
    });
}

#[test]
fn a_closures_operation_cannot_be_freed() {
    launch(2, |world| {
        let add = |a: usize, b: usize| {
            let handles = live::<Op>();
            assert!(handles.len() == 1 && handles[0].remove().is_err());
            a + b
        };
        assert_eq!(world.allreduce_one(1, add)?, 2);
        assert!(live::<Op>().is_empty());
        Ok(())
    });
}

#[test]
fn a_window_has_no_handle_to_unlock_it_through() {
    launch(1, |world| {
        let window = Window::<u8>::new(world, 1)?;
        assert!(live::<oxmpi_rma::Window>().is_empty());
        Ok(window.free()?)
    });
}
