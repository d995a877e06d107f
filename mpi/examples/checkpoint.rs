//! Saves a simulation to one file, and restarts it on another number of ranks. The file holds the
//! particles in their own order, so it does not depend on who wrote it.
//!
//! `cargo run --release --example checkpoint` goes from 4 ranks to 3. To choose the counts:
//!
//! ```sh
//! mpiexec -n 5 checkpoint save FILE
//! mpiexec -n 2 checkpoint restart FILE
//! ```

use std::error::Error;
use std::ops::Range;
use std::path::{Path, PathBuf};

use oxmpi::{Comm, Element, File};

const PARTICLES: usize = 10_007;
const STEPS: u64 = 60;

/// Names the format and its version.
const MAGIC: [u8; 8] = *b"spring01";

#[derive(Clone, Copy, Default, Element)]
struct Header {
    magic: [u8; 8],
    step: u64,
    particles: usize,
}

#[derive(Clone, Copy, Debug, Default, Element, PartialEq)]
struct Particle {
    position: f64,
    velocity: f64,
}

/// One rank's part of the simulation.
struct State {
    step: u64,
    particles: Vec<Particle>,
}

fn share(world: &Comm) -> Range<usize> {
    PARTICLES * world.rank() / world.size()..PARTICLES * (world.rank() + 1) / world.size()
}

impl State {
    fn new(world: &Comm) -> Self {
        let at_rest = |number| Particle {
            position: number as f64,
            velocity: 0.0,
        };
        Self {
            step: 0,
            particles: share(world).map(at_rest).collect(),
        }
    }

    /// Each particle swings on a spring.
    fn run_until(mut self, step: u64) -> Self {
        while self.step < step {
            for particle in &mut self.particles {
                particle.velocity -= 0.1 * particle.position;
                particle.position += 0.1 * particle.velocity;
            }
            self.step += 1;
        }
        self
    }

    fn save(&self, world: &Comm, path: &Path) -> Result<(), Box<dyn Error>> {
        // The last checkpoint stays until this one is whole.
        let draft = path.with_added_extension("new");
        let mut file = File::create(world, &draft)?;
        if world.rank() == 0 {
            file.write(
                &Header {
                    magic: MAGIC,
                    step: self.step,
                    particles: PARTICLES,
                },
                0,
            )?;
        }
        file.set_element_view::<Particle>(size_of::<Header>() as u64)?;
        file.write_all(&self.particles, share(world).start as u64)?;
        file.sync()?;
        file.close()?;
        if world.rank() == 0 {
            std::fs::rename(draft, path)?;
        }
        Ok(())
    }

    fn load(world: &Comm, path: &Path) -> Result<Self, Box<dyn Error>> {
        let (mut file, mut header) = (File::open(world, path)?, Header::default());
        file.read_all(&mut header, 0)?;
        if (header.magic, header.particles) != (MAGIC, PARTICLES) {
            return Err("the file is no checkpoint of this simulation".into());
        }
        let mut particles = vec![Particle::default(); share(world).len()];
        file.set_element_view::<Particle>(size_of::<Header>() as u64)?;
        if file.read_all(&mut particles, share(world).start as u64)? < particles.len() {
            return Err("the checkpoint has been cut short".into());
        }
        Ok(Self {
            step: header.step,
            particles,
        })
    }
}

fn main() {
    let mut arguments = std::env::args_os().skip(1);
    let phase = arguments.next();
    let path = PathBuf::from(arguments.next().unwrap_or("springs.checkpoint".into()));
    let does = |name| phase.as_ref().is_none_or(|phase| phase == name);
    assert!(
        does("save") || does("restart"),
        "usage: checkpoint [save|restart [FILE]]"
    );

    if does("save") {
        oxmpi::launch(4, |world| {
            State::new(world).run_until(STEPS / 2).save(world, &path)
        });
    }
    if does("restart") {
        oxmpi::launch(3, |world| {
            let saved = State::load(world, &path)?;
            let step = saved.step;
            let (restarted, unbroken) =
                (saved.run_until(STEPS), State::new(world).run_until(STEPS));
            assert!(world.all(restarted.particles == unbroken.particles)?);
            if world.rank() == 0 {
                println!(
                    "{} ranks went on from step {step} to the same result",
                    world.size()
                );
                if phase.is_none() {
                    std::fs::remove_file(&path)?;
                }
            }
            Ok(())
        });
    }
}
