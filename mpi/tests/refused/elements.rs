use oxmpi::op::{BitAnd, Max, Sum};
use oxmpi::{Comm, Element, Selection};

#[derive(Clone, Copy)]
enum Color {
    Red,
}

fn receive_what_not_all_bytes_suit(world: &Comm) {
    world.recv(&mut true, 0, 0); //~ E0277 might not be valid
    world.recv(&mut ['a'; 2], 0, 0); //~ E0277 might not be valid
    world.recv_vec::<Color>(0, 0); //~ E0277 `Color` is not an `Element`
    world.recv_one::<&'static u8>(0, 0); //~ E0277 is not an `Element`
    world.recv_one::<(u8, bool)>(0, 0); //~ E0277 `bool` is not an `Element`
    world.recv_one::<std::num::NonZeroU8>(0, 0); //~ E0277 is not an `Element`
    world.irecv(vec![String::new()], 0, 0); //~ E0277 `String` is not an `Element`
    world.broadcast(String::new().as_mut_str(), 0); //~ E0277 might not be valid
    world.recv_one::<Wrapper<bool>>(0, 0); //~ E0277 `bool` is not an `Element`
}

#[derive(Clone, Copy, Element)]
struct Wrapper<T>(T);

#[derive(Clone, Copy, Element)]
struct Flagged {
    mass: f64,
    is_alive: bool, //~ E0277 `bool` is not an `Element`
}

#[derive(Clone, Copy, Element)]
enum Kind { //~ error only a struct can be an `Element`
    Only,
}

#[derive(Clone, Copy, Element)]
union Either { //~ error only a struct can be an `Element`
    small: u8,
    large: u64,
}

#[derive(Clone, Copy)]
struct Claimed(bool);

impl Element for Claimed { //~ E0200 requires an `unsafe impl`
    fn datatype() -> oxmpi::__derive::Datatype {
        u8::datatype()
    }
}

struct Liar;

impl oxmpi::Buffer for Liar { //~ E0277 Sealed
    type Item = u8;

    fn items(&self) -> &[u8] {
        &[]
    }
}

fn reduce_with_the_wrong_operation(world: &Comm, column: &Selection<u8>) {
    world.allreduce_one(1.0_f64, BitAnd); //~ E0277 is not a reduction of `f64`
    world.allreduce_one((1_u8, 2.0), Max); //~ E0277 is not a reduction of `(u8, {float})`
    world.allreduce(&[1_u8], &mut [1_u64], Sum); //~ E0271 expected `u8`
    world.allreduce_in_place(&mut column.of(vec![0]).unwrap(), Sum); //~ E0277 Contiguous
}
