//! Each rank asks the next for its square.

use oxmpi_transport_udp::{Endpoint, Error, Handlers, Options, launcher};

const ASK: u8 = 0;
const ANSWER: u8 = 1;

fn main() -> Result<(), Error> {
    let launcher = launcher()?;
    let (rank, size) = (launcher.rank(), launcher.size());
    let square = rank.pow(2) as u32;
    let handlers = Handlers::<Option<u32>>::default()
        .with(ASK, move |_, _, token| {
            token.reply_short(ANSWER, &[square]).unwrap()
        })
        .with(ANSWER, |answer, message, _| {
            *answer = Some(message.arguments()[0])
        });
    let options = Options {
        shared_memory: false,
        interface: Some("lo".into()),
        ..Options::default()
    };
    let mut endpoint = Endpoint::join(launcher, handlers, None, &options)?;
    endpoint.request_short((rank + 1) % size, ASK, &[])?;
    endpoint.wait_until(Option::is_some)?;
    println!("rank {rank} got {:?}", endpoint.state());
    endpoint.finish().map(drop)
}
