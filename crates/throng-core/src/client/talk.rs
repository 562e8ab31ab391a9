//! The client's end of chat, friends and parties.

use std::time::Duration;

use throng_wire::Malformed;
use throng_wire::social::{NEWS_BYTES_MAX, REQUEST_BYTES_MAX, read_segment, write_packet};

use super::{COMMAND_BYTES_QUEUED_MAX, COMMAND_RETRY, Client, HAPPENINGS_MAX, Happening, Path, Status};
use crate::Game;
use crate::social::{Change, Channel, Contacts, News, Request};

/// A request that cannot be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the request is longer than 8 KiB, or 256 KiB of requests are waiting")]
pub struct Unsayable;

impl<G: Game> Client<G> {
    /// Says a line. It comes back as a [`News::Line`], or else the cause does as a [`News::Refused`].
    pub fn say(&mut self, channel: Channel, text: &str) -> Result<(), Unsayable> {
        self.request(&Request::Say { channel, text: text.into() })
    }

    /// Changes the player's friends, party or mutes. A refusal comes as a [`News::Refused`].
    pub fn change(&mut self, change: Change) -> Result<(), Unsayable> {
        self.request(&Request::Change(change))
    }

    /// Queues a request, which arrives once and in order unless the seat is lost first.
    pub fn request(&mut self, request: &Request) -> Result<(), Unsayable> {
        let bytes = serde_json::to_vec(request).expect("a request is plain data");
        if bytes.len() > REQUEST_BYTES_MAX || self.session.talk.backlog() > COMMAND_BYTES_QUEUED_MAX {
            return Err(Unsayable);
        }
        self.session.talk.send(&bytes);
        Ok(())
    }

    /// The player's friends, party and mutes, as the server last told them.
    pub fn contacts(&self) -> &Contacts {
        &self.contacts
    }

    pub(super) fn handle_talk(&mut self, now: Duration, bytes: &[u8]) -> Result<(), Malformed> {
        if self.status != Status::Seated {
            return Ok(());
        }
        // While nobody polls, the news stays with the server.
        if self.happenings.len() < HAPPENINGS_MAX {
            self.session.talk.handle(read_segment(bytes)?, now, NEWS_BYTES_MAX);
        }
        while let Some(json) = self.session.talk.poll(NEWS_BYTES_MAX)? {
            let news = serde_json::from_slice(&json).map_err(|_| Malformed)?;
            match &news {
                News::Contacts(contacts) => self.contacts.clone_from(contacts),
                News::Presence(friend) => {
                    let known = self.contacts.friends.iter_mut().filter(|known| known.id == friend.id);
                    known.for_each(|known| known.clone_from(friend));
                }
                News::Line(_) | News::Refused(_) => {}
            }
            self.happenings.push_back(Happening::Social(news));
        }
        Ok(())
    }

    /// Always straight to the node, whatever path the play takes.
    pub(super) fn route_talk(&mut self, now: Duration, send: &mut impl FnMut(Path, &[u8])) {
        let mut packet = Vec::new();
        if write_packet(&mut self.session.talk, now, COMMAND_RETRY, &mut packet) {
            send(Path::Node, &packet);
        }
    }
}
