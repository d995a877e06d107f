//! The PMI-2 commands.

use super::{Event, Query, Server, Wait, unknown};
use crate::Result;
use crate::wire::Message;

impl Server {
    pub(super) fn handle_pmi2(&mut self, rank: usize, request: &Message) -> Result<()> {
        let mut reply = Message::new(&format!("{}-response", request.command()));
        if let Some(thread) = request.get("thrid") {
            reply = reply.with_bytes("thrid", thread);
        }
        let key = || request.parse::<String>("key");
        let name = || request.require("name").map(Vec::from);
        match request.command() {
            "fullinit" => {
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
            "job-getid" => self.reply(rank, reply.with("jobid", &self.job.name)),
            "kvs-put" => self.put(rank, request, reply),
            "kvs-fence" => self.wait(rank, Wait::Barrier(reply), Event::Barrier),
            "info-getjobattr" if key()? == "universeSize" => {
                let size = self.job.universe_size.map(|size| size.to_string().into());
                self.reply_if_found(rank, reply, size)
            }
            "kvs-get" | "info-getjobattr" => self.reply_if_found(rank, reply, self.value(&key()?)),
            "info-putnodeattr" => {
                let (key, value) = (key()?, request.require("value")?);
                let wants = |wait: &Wait| matches!(wait, Wait::NodeAttribute(_, k) if *k == key);
                for (waiter, reply) in self.take_waits(wants) {
                    self.reply_found(waiter, reply, &["value"], value)?;
                }
                self.node_attributes.insert(key, value.into());
                self.reply(rank, reply)
            }
            "info-getnodeattr" => match self.node_attributes.get(&key()?).cloned() {
                None if request.text("wait") == Some("TRUE") => {
                    self.peer(rank)?.wait = Some(Wait::NodeAttribute(reply, key()?));
                    Ok(())
                }
                value => self.reply_if_found(rank, reply, value),
            },
            "name-publish" => {
                let query = Query::Publish(name()?, request.require("port")?.into());
                self.query(rank, query, reply)
            }
            "name-unpublish" => self.query(rank, Query::Unpublish(name()?), reply),
            "name-lookup" => self.query(rank, Query::Lookup(name()?), reply),
            "spawn" => self.spawn(rank, request, reply),
            "finalize" => self.finalize(rank, reply),
            _ => Err(unknown(request)),
        }
    }

    fn reply_if_found(
        &mut self,
        rank: usize,
        reply: Message,
        value: Option<Vec<u8>>,
    ) -> Result<()> {
        match value {
            Some(value) => self.reply_found(rank, reply, &["value"], &value),
            None => self.reply(rank, reply.with("found", "FALSE")),
        }
    }
}
