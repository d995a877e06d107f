use std::rc::Rc;
use std::thread;

use oxmpi::{Comm, Multiple, Request, World};

fn share_a_funneled_communicator(comm: &Comm) {
    thread::scope(|threads| drop(threads.spawn(|| comm.barrier()))); //~ E0277 cannot be shared between threads
}

fn move_a_funneled_communicator(comm: Comm) {
    thread::spawn(move || comm.barrier()); //~ E0277 cannot be sent between threads
}

fn move_a_funneled_request(request: Request<'static, ()>) {
    thread::spawn(move || request.wait()); //~ E0277 cannot be sent between threads
}

fn finalize_on_another_thread(world: World<Multiple>) {
    thread::spawn(move || world.finalize()); //~ E0277 cannot be sent between threads
}

fn reduce_with_a_closure_that_stays_on_its_thread(comm: &Comm, step: Rc<u8>) {
    comm.allreduce_one(1, move |a: u8, b: u8| a + b + *step); //~ E0277 between threads
}

fn all_this_is_allowed(world: &World<Multiple>, comm: Comm<Multiple>, request: Request<'static, (), Multiple>) {
    thread::scope(|threads| drop(threads.spawn(|| world.barrier())));
    thread::spawn(move || (comm.barrier(), request.wait()));
}
