use std::sync::Arc;

use oxmpi::op::Sum;
use oxmpi::{Comm, Result, Scope, Selection};

fn touch_an_owned_buffer(world: &Comm, mut data: Vec<u8>) -> Result<()> {
    let _request = world.irecv(data, 0, 0)?;
    data[0] = 1; //~ E0382 moved value: `data`
    Ok(())
}

fn borrow_without_a_scope_and_forget(world: &Comm) -> Result<()> {
    let mut data = [0_u8; 8];
    std::mem::forget(world.irecv(&mut data, 0, 0)?); //~ E0597 `data` does not live long enough
    Ok(())
}

fn borrow_through_a_view_without_a_scope(world: &Comm, column: &Selection<u8>) -> Result<()> {
    let data = [0_u8; 8];
    world.isend(column.of(&data)?, 0, 0)?; //~ E0597 `data` does not live long enough
    Ok(())
}

async fn borrow_in_a_future_that_may_be_leaked(world: &Comm) -> Result<()> {
    let mut data = [0_u8; 8];
    world.ibroadcast(&mut data, 0)?.await?; //~ E0597 `data` does not live long enough
    Ok(())
}

fn shorten_a_communicators_scope<'a>(world: &'a Scope<'static, 'static>) -> &'a Scope<'a, 'static> {
    world //~ error lifetime may not live long enough
}

fn give_a_buffer_that_moves_with_its_request(world: &Comm) -> Result<()> {
    world.isend([0_u8; 8], 0, 0).map(drop) //~ E0277 in place while it moves
}

fn receive_into_a_shared_buffer(world: &Comm, data: Arc<[u8]>) -> Result<()> {
    world.irecv(data, 0, 0).map(drop) //~ E0277 writable buffer
}

fn read_after_forgetting(world: &Comm, data: &mut [u8]) -> Result<u8> {
    world.scope(|scope| {
        std::mem::forget(scope.irecv(&mut *data, 0, 0)?);
        Ok(data[0]) //~ E0503 mutably borrowed
    })
}

fn write_while_sending(world: &Comm, data: &mut [u8]) -> Result<()> {
    world.scope(|scope| {
        drop(scope.isend(&*data, 0, 0)?);
        data[0] = 1; //~ E0506 because it is borrowed
        Ok(())
    })
}

fn receive_twice(world: &Comm, data: &mut [u8]) -> Result<()> {
    world.scope(|scope| {
        scope.irecv(&mut *data, 0, 0)?;
        scope.irecv(&mut *data, 0, 1)?; //~ E0499 more than once
        Ok(())
    })
}

fn free_inside_the_scope(world: &Comm) -> Result<()> {
    world.scope(|scope| {
        let mut data = vec![0_u8; 8];
        scope.irecv(&mut data, 0, 0)?; //~ E0597 `data` does not live long enough
        Ok(())
    })
}

fn let_a_request_out_of_its_scope(world: &Comm, data: &[u8]) -> Result<()> {
    let mut outside = None;
    world.scope(|scope| {
        outside = Some(scope.isend(data, 0, 0)?); //~ E0521 escapes outside of closure
        Ok(())
    })
}

fn touch_a_started_persistent_buffer(world: &Comm) -> Result<()> {
    let mut prepared = world.recv_init(vec![0_u8], 0, 0)?;
    let _request = prepared.start()?;
    prepared.data_mut()[0] = 1; //~ E0382 moved value: `prepared`
    Ok(())
}

fn shrink_a_buffer_under_its_view(column: &Selection<u8>, mut data: Vec<u8>) -> Result<()> {
    let view = column.of(&mut data)?;
    data.clear(); //~ E0499 more than once
    view.to_vec().map(drop)
}

fn reduce_with_a_closure_that_dies_first(world: &Comm) -> Result<()> {
    let modulus = 7;
    world.iallreduce_in_place(vec![1], |a: u8, b: u8| a * b % modulus)?; //~ E0373 may outlive
    Ok(())
}

fn alias_the_buffers_of_a_collective(world: &Comm, data: &mut [u8]) -> Result<()> {
    world.allreduce(&*data, data, Sum) //~ E0502 also borrowed as immutable
}
