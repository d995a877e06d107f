//! The commands of PMI-1 and PMI-2.

use super::{Event, Query, Server, Stage, Wait};
use crate::wire::Message;
use crate::wire::Version::{One, Two};
use crate::{Error, Limits, Result};

impl Server {
    pub(super) fn handle(&mut self, rank: usize, request: &Message) -> Result<()> {
        let (version, command) = (self.peer(rank)?.version, request.command());
        let mut reply = Message::new(&version.reply_to(command));
        if let (Two, Some(thread)) = (version, request.get("thrid")) {
            reply = reply.with_bytes("thrid", thread);
        }
        let key = || request.parse::<String>("key");
        let service_field = if version == One { "service" } else { "name" };
        let service = || request.require(service_field).map(Vec::from);
        match (version, command) {
            (One, "initack") => {
                self.send(rank, &reply)?;
                for (key, value) in [("size", self.job.hosts.len()), ("rank", rank), ("debug", 0)] {
                    self.send(rank, &Message::new("set").with(key, value))?;
                }
                Ok(())
            }
            (One, "init") => self.init(rank, request, reply),
            (Two, "fullinit") => {
                reply = (reply.with("pmi-version", 2).with("pmi-subversion", 0))
                    .with("rank", rank)
                    .with("size", self.job.hosts.len())
                    .with("appnum", self.peer(rank)?.appnum)
                    .with("debugged", "FALSE")
                    .with("pmiverbose", "FALSE");
                if let Some(parent) = &self.job.parent {
                    reply = reply.with("spawner-jobid", parent);
                }
                self.reply(rank, reply)
            }
            (One, "get_maxes") => {
                let maxes = reply
                    .with("kvsname_max", Limits::USUAL.name)
                    .with("keylen_max", Limits::USUAL.key)
                    .with("vallen_max", Limits::USUAL.value);
                self.reply(rank, maxes)
            }
            (One, "get_appnum") => {
                let appnum = self.peer(rank)?.appnum;
                self.reply(rank, reply.with("appnum", appnum))
            }
            (One, "get_my_kvsname") => self.reply(rank, reply.with("kvsname", &self.job.name)),
            (Two, "job-getid") => self.reply(rank, reply.with("jobid", &self.job.name)),
            (One, "get_universe_size") => {
                let size = self.job.universe_size.map_or(-1, |size| size as i64);
                self.reply(rank, reply.with("size", size))
            }
            (Two, "info-getjobattr") if key()? == "universeSize" => {
                let size = self.job.universe_size.map(|size| size.to_string().into());
                self.reply_if_found(rank, reply, size)
            }
            (One, "put" | "get") if request.text("kvsname") != Some(&self.job.name) => {
                self.refuse(rank, reply, "unknown_kvsname")
            }
            (One, "put") | (Two, "kvs-put") => self.put(rank, request, reply),
            (One, "get") | (Two, "kvs-get" | "info-getjobattr") => {
                self.reply_if_found(rank, reply, self.value(&key()?))
            }
            (One, "barrier_in") | (Two, "kvs-fence") => {
                self.wait(rank, Wait::Barrier(reply), Event::Barrier)
            }
            (Two, "info-putnodeattr") => {
                let (key, value) = (key()?, request.require("value")?);
                let wants = |wait: &Wait| matches!(wait, Wait::NodeAttribute(_, k) if *k == key);
                for (waiter, reply) in self.take_waits(wants) {
                    self.reply_if_found(waiter, reply, Some(value.into()))?;
                }
                self.node_attributes.insert(key, value.into());
                self.reply(rank, reply)
            }
            (Two, "info-getnodeattr") => match self.node_attributes.get(&key()?).cloned() {
                None if request.text("wait") == Some("TRUE") => {
                    self.peer(rank)?.wait = Some(Wait::NodeAttribute(reply, key()?));
                    Ok(())
                }
                value => self.reply_if_found(rank, reply, value),
            },
            (One, "publish_name") | (Two, "name-publish") => {
                let query = Query::Publish(service()?, request.require("port")?.into());
                self.query(rank, query, reply)
            }
            (One, "unpublish_name") | (Two, "name-unpublish") => {
                self.query(rank, Query::Unpublish(service()?), reply)
            }
            (One, "lookup_name") | (Two, "name-lookup") => {
                self.query(rank, Query::Lookup(service()?), reply)
            }
            (_, "spawn") => self.spawn(rank, request, reply),
            (_, "finalize") => self.finalize(rank, reply),
            _ => Err(Error::Protocol(format!(
                "{command:?} is not a known command"
            ))),
        }
    }

    fn init(&mut self, rank: usize, request: &Message, reply: Message) -> Result<()> {
        let reply = |major, minor| {
            reply
                .with("pmi_version", major)
                .with("pmi_subversion", minor)
        };
        // Slurm's PMI-2 library reads this reply by position, with `rc` first.
        let (version, reply) = match request.parse("pmi_version")? {
            1 => (One, reply(1, 1)),
            2 => (Two, reply(2, 0)),
            _ => return self.refuse(rank, reply(1, 1), "unknown_version"),
        };
        self.events.push_back((rank, Event::Joined));
        self.reply(rank, reply)?;
        let peer = self.peer(rank)?;
        (peer.stage, peer.version) = (Stage::Joined, version);
        Ok(())
    }

    fn reply_if_found(
        &mut self,
        rank: usize,
        reply: Message,
        value: Option<Vec<u8>>,
    ) -> Result<()> {
        let reply = match (value, self.peer(rank)?.version) {
            (Some(value), One) => reply.with_bytes("value", value),
            (Some(value), Two) => reply.with("found", "TRUE").with_bytes("value", value),
            (None, One) => return self.refuse(rank, reply, "key_not_found"),
            (None, Two) => reply.with("found", "FALSE"),
        };
        self.reply(rank, reply)
    }
}
