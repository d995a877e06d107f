//! Reductions of unusual values and types.

use oxmpi::op::{Integer, Max, MaxLoc, Min, MinLoc, Number, Ordered, Sum};
use oxmpi::{Element, ErrorClass, Window, launch};

use crate::assert_fails;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Wide(u128);

impl Ordered for Wide {}
impl Integer for Wide {}

#[test]
fn a_u128_is_unsigned_however_it_is_wrapped() {
    launch(3, |world| {
        let mine = [1, u128::MAX, 1 << 127][world.rank()];
        assert_eq!(world.allreduce_one(mine, Max)?, u128::MAX);
        assert_eq!(world.allreduce_one(Wide(mine), Max)?, Wide(u128::MAX));
        assert_eq!(world.allreduce_one([Wide(mine); 2], Min)?, [Wide(1); 2]);

        let mut window = Window::<Wide>::new(world, 1)?;
        window.fence(|epoch| epoch.accumulate(&Wide(mine), 0, 0, Max))?;
        let old = window.lock(0, |epoch| epoch.compare_and_swap(Wide(0), Wide(1), 0, 0))?;
        assert_eq!(old, Wide(u128::MAX));
        Ok(())
    });
}

#[test]
fn fields_of_both_signs_have_no_predefined_operation() {
    #[derive(Clone, Copy, Debug, Element)]
    struct Mixed(u128, i128);
    impl Number for Mixed {}

    launch(1, |world| {
        let sum = world.allreduce_one(Mixed(1, 1), Sum);
        assert_fails(sum, ErrorClass::Op, "mixes basic types");
        Ok(())
    });
}

#[test]
fn a_nan_loses_on_every_rank_and_at_every_position() {
    launch(3, |world| {
        let me = world.rank();
        for len in [1, 3, 67, 100_003] {
            let value = |at: usize| [f64::NAN, 1.0, 2.0][(at + me) % 3];
            let (mine, mut all) = (Vec::from_iter((0..len).map(value)), vec![0.0; len]);
            world.allreduce(&mine, &mut all, Max)?;
            assert!(all.iter().all(|&it| it == 2.0));
            world.allreduce(&mine, &mut all, Min)?;
            assert!(all.iter().all(|&it| it == 1.0));
        }
        for turn in 0..3 {
            let mine = ([f32::NAN, 1.0, 2.0][(me + 3 - turn) % 3], me);
            assert_eq!(world.allreduce_one(mine, MinLoc)?, (1.0, (turn + 1) % 3));
            assert_eq!(world.allreduce_one(mine, MaxLoc)?, (2.0, (turn + 2) % 3));
            let zero = if me == turn { 0.0_f64 } else { -0.0 };
            assert!(world.allreduce_one(zero, Max)?.is_sign_positive());
            assert!(world.allreduce_one((zero, 0), MaxLoc)?.0.is_sign_positive());
        }
        let (value, index) = world.allreduce_one((f64::NAN, me), MaxLoc)?;
        assert!(value.is_nan() && index == 0);
        Ok(())
    });
}

#[derive(Clone, Copy, Element)]
#[repr(C, align(4096))]
struct Page(u64);

/// Its own alignment says nothing of the padding inside it.
#[derive(Clone, Copy, Element)]
#[repr(C, packed)]
struct Packed([Page; 1]);

#[test]
fn a_closure_reduces_elements_that_are_mostly_padding() {
    launch(3, |world| {
        let number = |it: Packed| { it.0 }[0].0;
        let add = |a, b| Packed([Page(number(a) + number(b))]);
        let (mine, upto) = (Packed([Page(7)]), 7 * (world.rank() as u64 + 1));
        for _ in 0..10 {
            assert_eq!(number(world.allreduce_one(mine, add)?), 21);
            assert_eq!(number(world.scan_one(mine, add)?), upto);
        }
        let pages =
            world.iallreduce_in_place(vec![Page(7); 100], |a: Page, b: Page| Page(a.0 + b.0))?;
        assert!(pages.wait()?.iter().all(|page| page.0 == 21));
        Ok(())
    });
}
