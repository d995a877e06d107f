//! The PMI-1 commands.

use super::{Event, Query, Server, Stage, Wait, unknown};
use crate::wire::{Message, Version};
use crate::{Limits, Result};

impl Server {
    pub(super) fn handle_pmi1(&mut self, rank: usize, request: &Message) -> Result<()> {
        let reply = Message::new;
        let service = || request.require("service").map(Vec::from);
        match request.command() {
            "initack" => {
                self.send(rank, &reply("initack"))?;
                [("size", self.job.hosts.len()), ("rank", rank), ("debug", 0)]
                    .into_iter()
                    .try_for_each(|(key, value)| self.send(rank, &reply("set").with(key, value)))
            }
            "init" => self.init(rank, request),
            "get_maxes" => {
                let maxes = reply("maxes")
                    .with("kvsname_max", Limits::USUAL.name)
                    .with("keylen_max", Limits::USUAL.key)
                    .with("vallen_max", Limits::USUAL.value);
                self.reply(rank, maxes)
            }
            "get_appnum" => {
                let appnum = self.peer(rank)?.appnum;
                self.reply(rank, reply("appnum").with("appnum", appnum))
            }
            "get_my_kvsname" => {
                self.reply(rank, reply("my_kvsname").with("kvsname", &self.job.name))
            }
            "get_universe_size" => {
                let size = self.job.universe_size.map_or(-1, |size| size as i64);
                self.reply(rank, reply("universe_size").with("size", size))
            }
            command @ ("put" | "get") if request.text("kvsname") != Some(&self.job.name) => {
                self.refuse(rank, reply(&format!("{command}_result")), "unknown_kvsname")
            }
            "put" => self.put(rank, request, reply("put_result")),
            "get" => match self.value(&request.parse::<String>("key")?) {
                Some(value) => self.reply_found(rank, reply("get_result"), &["value"], &value),
                None => self.refuse(rank, reply("get_result"), "key_not_found"),
            },
            "barrier_in" => self.wait(rank, Wait::Barrier(reply("barrier_out")), Event::Barrier),
            "publish_name" => {
                let query = Query::Publish(service()?, request.require("port")?.into());
                self.query(rank, query, reply("publish_result"))
            }
            "unpublish_name" => self.query(
                rank,
                Query::Unpublish(service()?),
                reply("unpublish_result"),
            ),
            "lookup_name" => self.query(rank, Query::Lookup(service()?), reply("lookup_result")),
            "spawn" => self.spawn(rank, request, reply("spawn_result")),
            "finalize" => self.finalize(rank, reply("finalize_ack")),
            _ => Err(unknown(request)),
        }
    }

    fn init(&mut self, rank: usize, request: &Message) -> Result<()> {
        let reply = |major, minor| {
            let reply = Message::new("response_to_init").with("pmi_version", major);
            reply.with("pmi_subversion", minor)
        };
        // Slurm's PMI-2 library reads this reply by position, with `rc` first.
        let (version, reply) = match request.parse("pmi_version")? {
            1 => (Version::One, reply(1, 1)),
            2 => (Version::Two, reply(2, 0)),
            _ => return self.refuse(rank, reply(1, 1), "unknown_version"),
        };
        self.events.push_back((rank, Event::Joined));
        self.reply(rank, reply)?;
        let peer = self.peer(rank)?;
        (peer.stage, peer.version) = (Stage::Joined, version);
        Ok(())
    }
}
