//! Labelling the ranks' output and choosing where it goes.

use std::collections::HashMap;
use std::io;

use oxmpi_sys::limits::explain_descriptors;

use super::stdio::{Target, Writer};
use crate::options::Output;
use crate::pattern::{Origin, Pattern};
use crate::protocol::{RankId, Stream};

pub struct Console {
    pub writer: Writer,
    options: Output,
    /// Who has left a line unfinished on each target.
    unfinished: HashMap<Target, Option<RankId>>,
}

impl Console {
    pub fn new(writer: Writer, options: Output) -> Self {
        Self {
            writer,
            options,
            unfinished: HashMap::new(),
        }
    }

    /// Prints a message of mpiexec's own.
    pub fn say(&mut self, text: &str) -> io::Result<()> {
        let line = format!("mpiexec: {}\n", explain_descriptors(text.into()));
        self.write(Target::Own(Stream::Err), None, "", line.into())
    }

    pub fn print(&mut self, origin: &Origin, stream: Stream, bytes: Vec<u8>) -> io::Result<()> {
        let options = &self.options;
        if let Some(ranks) = &options.ranks
            && !ranks.contains(&origin.id.rank)
        {
            return Ok(());
        }
        let file = match stream {
            Stream::Out => &options.out_file,
            Stream::Err => &options.err_file,
        };
        let expand = |pattern: &Option<Pattern>| pattern.as_ref().map(|it| it.expand(origin));
        let target = expand(file).map_or(Target::Own(stream), Target::File);
        let prefix = expand(&options.prefix);
        self.write(target, Some(origin.id), &prefix.unwrap_or_default(), bytes)
    }

    fn write(
        &mut self,
        target: Target,
        who: Option<RankId>,
        prefix: &str,
        mut bytes: Vec<u8>,
    ) -> io::Result<()> {
        let earlier = self.unfinished.remove(&target);
        if !bytes.ends_with(b"\n") {
            self.unfinished.insert(target.clone(), who);
        }
        if !prefix.is_empty() {
            let lines = bytes.split_inclusive(|&byte| byte == b'\n');
            let skipped = usize::from(earlier == Some(who));
            let pieces = lines
                .flat_map(|line| [prefix.as_bytes(), line])
                .skip(skipped);
            bytes = pieces.collect::<Vec<_>>().concat();
        }
        // Two ranks never share a line.
        if earlier.is_some_and(|earlier| earlier != who) {
            bytes.insert(0, b'\n');
        }
        self.writer.write(target, bytes)
    }
}
