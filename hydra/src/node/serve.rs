//! Carrying PMI between this host's ranks and their servers.

use std::io::Write;
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use oxmpi_pmi::server::{Event, Server};
use oxmpi_pmi::wire::{Message, Version};
use oxmpi_sys::{handoff, namespace};

use super::Node;
use super::fence::Member;
use crate::link::now;
use crate::os::set_nonblocking;
use crate::poller::Source;
use crate::protocol::{RankId, Up, WorldId};

impl Node {
    pub(super) fn read_pmi(&mut self, key: usize) {
        let Some(rank) = self.ranks.get(key) else {
            return;
        };
        let Some(socket) = &rank.pmi else {
            return;
        };
        let id = rank.id;
        match now(handoff::receive(socket.as_fd(), &mut self.buffer)) {
            Ok(None) => {}
            Ok(Some((count @ 1.., channel))) => {
                if let Some(channel) = channel
                    && set_nonblocking(&channel).is_ok()
                    && self.poller.watch(&channel, Source::Sockets(key)).is_ok()
                {
                    rank.sockets = Some(channel);
                }
                self.poller.requeue(Source::Pmi(key));
                self.receive_pmi(id, &Vec::from(&self.buffer[..count]));
            }
            _ => self.hang_up(key),
        }
    }

    /// Makes a socket for a rank that is in another network namespace.
    pub(super) fn provide_socket(&mut self, key: usize) {
        if let Some(rank) = self.ranks.get(key)
            && let Some(channel) = &rank.sockets
        {
            match now(namespace::serve(channel.as_fd())) {
                Ok(Some(())) => self.poller.requeue(Source::Sockets(key)),
                Ok(None) => {}
                Err(_) => rank.sockets = None,
            }
        }
    }

    /// Closes a rank's socket. A singleton is not our child, so this is the only sign that it has ended.
    fn hang_up(&mut self, key: usize) {
        if let Some(rank) = self.ranks.get(key)
            && let Some(socket) = rank.pmi.take()
            && rank.is_singleton
        {
            // Our stdin is the same socket, so closing this copy would not remove it from the poller.
            let _ = self.poller.forget(&socket);
            let pid = rank.pid;
            self.end_rank(pid, 0);
        }
    }

    fn receive_pmi(&mut self, id: RankId, bytes: &[u8]) {
        let blame = || format!("cannot serve {id}");
        self.with_server(id.world, |server| {
            server.receive(id.rank, bytes).with_context(blame)
        });
    }

    /// Makes each new connection to a world's port the PMI socket of the rank that it names, unless
    /// that rank has one.
    pub(super) fn admit_ranks(&mut self, world: WorldId) -> Result<()> {
        let state = self.worlds.get_mut(&world);
        let Some(listener) = state.and_then(|state| state.listener.as_mut()) else {
            return Ok(());
        };
        for (stream, line) in listener.admit(&mut self.poller, self.ranks.len())? {
            let mut rest = line.clone();
            if let Ok(Some(greeting)) = Message::decode(&mut rest, Version::One)
                && (greeting.command() == "initack" && rest.is_empty())
                && let Ok(rank) = greeting.parse("pmiid")
                && let Some(key) = self.ranks.key(RankId { world, rank })
                && let Some(owner) = self.ranks.get(key).filter(|owner| owner.pmi.is_none())
            {
                stream.set_nodelay(true)?;
                self.poller.watch(&stream, Source::Pmi(key))?;
                owner.pmi = Some(stream.into());
                self.receive_pmi(RankId { world, rank }, &line);
            }
        }
        Ok(())
    }

    /// Calls the server of `world`, if that world still lives here, and does what it then asks.
    pub(super) fn with_server(
        &mut self,
        world: WorldId,
        call: impl FnOnce(&mut Server) -> Result<()>,
    ) {
        if let Some(Err(error)) = self.worlds.get_mut(&world).map(|w| call(&mut w.server)) {
            self.outbox.push_back(Up::Failed(format!("{error:#}")));
        }
        while let Some(state) = self.worlds.get_mut(&world)
            && let Some((rank, event)) = state.server.next_event()
        {
            let id = RankId { world, rank };
            match event {
                Event::Send(bytes) => self.send_pmi(id, &bytes),
                Event::Joined if state.joined => {}
                Event::Joined => {
                    state.joined = true;
                    self.outbox.push_back(Up::Joined(world));
                }
                Event::Barrier => {
                    let values = state.server.take_new_values();
                    state.fence.arrive(Member::Rank(rank), values);
                    self.check_fence(world);
                }
                Event::Query(query) => self.outbox.push_back(Up::Query(id, query)),
                Event::Report(report) => self.outbox.push_back(Up::Report(id, report)),
                Event::Abort(status, message) => {
                    if let Some(key) = self.ranks.key(id) {
                        self.drain_output(key);
                    }
                    self.outbox.push_back(Up::Abort(id, status, message));
                }
            }
        }
    }

    /// A rank reads each reply before its next request, so a reply always fits in the socket.
    /// One that breaks this rule, or has gone, loses its connection.
    fn send_pmi(&mut self, id: RankId, bytes: &[u8]) {
        if let Some(key) = self.ranks.key(id)
            && let Some(socket) = self.ranks.get(key).and_then(|rank| rank.pmi.as_mut())
            && socket.write_all(bytes).is_err()
        {
            self.hang_up(key);
        }
    }
}
