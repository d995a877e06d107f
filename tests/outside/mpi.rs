//! The ranks share a struct each, and add up its fields. With an argument, they deadlock instead.

#[derive(Clone, Copy, oxmpi::Element)]
#[repr(C)]
struct Sample {
    rank: u64,
    half: f64,
}

fn main() {
    oxmpi::launch(4, |world| {
        if std::env::args().len() > 1 {
            world.recv_one::<u8>(oxmpi::Any, 0)?;
        }
        let all = world.allgather_one(Sample {
            rank: world.rank() as u64,
            half: 0.5,
        })?;
        let sum: f64 = all.iter().map(|it| it.rank as f64 + it.half).sum();
        println!("rank {} has sum {sum}", world.rank());
        Ok(())
    });
}
