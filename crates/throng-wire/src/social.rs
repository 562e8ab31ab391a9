//! Chat, friends and parties: what a client asks, and what it is told.
//!
//! These travel as JSON on a [`Stream`] of their own, in packets that go only between a client and its node.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::bits::{Reader, Writer};
use crate::hosted::TALK;
use crate::stream::{Segment, Stream};
use crate::{EntityId, Malformed};

/// The longest [`Request`].
pub const REQUEST_BYTES_MAX: usize = 8 << 10;
/// The longest [`News`].
pub const NEWS_BYTES_MAX: usize = 256 << 10;
/// Leaves room for a small snapshot in the same UDP packet.
const CHUNK_BYTES_MAX: usize = 600;

/// Replaces the content of `packet` with the stream's next segment, and says whether it had anything to say.
pub fn write_packet(stream: &mut Stream, now: Duration, patience: Duration, packet: &mut Vec<u8>) -> bool {
    stream.retry_after(now, patience);
    let has_news = stream.has_news();
    if has_news {
        packet.clear();
        packet.push(TALK);
        stream.write(&mut Writer::new(packet), now, CHUNK_BYTES_MAX);
    }
    has_news
}

/// Reads what follows such a packet's first byte.
pub fn read_segment(bytes: &[u8]) -> Result<Segment<'_>, Malformed> {
    let mut reader = Reader::new(bytes);
    let segment = Segment::read(&mut reader);
    reader.check().map(|()| segment)
}

/// Who hears a line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "channel", rename_all = "snake_case")]
pub enum Channel {
    /// The players within earshot who may see the speaker's avatar.
    Near,
    /// Everyone in the speaker's instance.
    Zone,
    /// The speaker's party, wherever they are.
    Party,
    /// One player, wherever they are.
    Whisper {
        /// Their name.
        to: String,
    },
}

/// A line of chat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// The speaker's account, and so their avatar.
    pub from: EntityId,
    /// The speaker's name.
    pub name: String,
    /// Who hears it.
    #[serde(flatten)]
    pub channel: Channel,
    /// Plain text, never markup.
    pub text: String,
}

/// Something that a player does to their [`Contacts`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "action", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Change {
    /// Asks a player to be friends. If they have asked too, this accepts.
    AskFriend { name: String },
    /// Accepts a player's request.
    AcceptFriend { name: String },
    /// Ends a friendship, declines a request or takes one back.
    RemoveFriend { name: String },
    /// Hides a player's lines, requests and invitations. They are not told.
    Mute { name: String },
    /// Undoes that.
    Unmute { name: String },
    /// Leaves any party for a new one, whose code cannot be guessed.
    CreateParty,
    /// Leaves any other party for the one with this code, which is made if there is none.
    JoinParty { code: String },
    /// Invites a player to one's party, which is made if there is none. Any member may.
    Invite { name: String },
    /// Leaves any party for the one that this player invited to.
    AcceptInvitation { name: String },
    /// Drops this player's invitation.
    DeclineInvitation { name: String },
    /// If the leader leaves, the longest-standing member leads.
    LeaveParty,
    /// For the leader: removes a member, and changes the party's code.
    Kick { name: String },
    /// For the leader: hands the lead to a member.
    Promote { name: String },
}

impl Change {
    /// The other player's, if it concerns one.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::CreateParty | Self::JoinParty { .. } | Self::LeaveParty => None,
            Self::AskFriend { name }
            | Self::AcceptFriend { name }
            | Self::RemoveFriend { name }
            | Self::Mute { name }
            | Self::Unmute { name }
            | Self::Invite { name }
            | Self::AcceptInvitation { name }
            | Self::DeclineInvitation { name }
            | Self::Kick { name }
            | Self::Promote { name } => Some(name),
        }
    }
}

/// From a client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Answered by the [`News::Line`] itself.
    Say {
        /// Who is to hear it.
        #[serde(flatten)]
        channel: Channel,
        /// What they hear.
        text: String,
    },
    /// Answered by [`News::Contacts`], if it changed them.
    Change(Change),
}

/// From the server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    /// Somebody spoke, who may be this player.
    Line(Line),
    /// The whole of them: on each connection, and whenever they change.
    Contacts(Box<Contacts>),
    /// A friend came, went or changed zone.
    Presence(Friend),
    /// Why a request was not carried out, fit to show as text.
    Refused(String),
}

/// Another player.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Person {
    /// Their account, and so their avatar.
    #[cfg_attr(feature = "openapi", schema(value_type = u64))]
    pub id: EntityId,
    /// Their name.
    pub name: String,
}

/// A friend, and where they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Friend {
    /// Their account, and so their avatar.
    #[cfg_attr(feature = "openapi", schema(value_type = u64))]
    pub id: EntityId,
    /// Their name.
    pub name: String,
    /// The zone in which they have a seat, or null while they are offline.
    pub zone: Option<String>,
}

/// Players who share an instance whenever they are in the same zone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Party {
    /// Whoever has it can join without an invitation.
    pub code: String,
    /// The first is the leader.
    pub members: Vec<Person>,
}

/// A player's ties to others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Contacts {
    /// Their friends.
    pub friends: Vec<Friend>,
    /// Who has asked to be their friend.
    pub requests: Vec<Person>,
    /// Whom they have asked.
    pub asked: Vec<Person>,
    /// Whom they have muted.
    pub muted: Vec<Person>,
    /// Their party.
    pub party: Option<Party>,
    /// Who has invited them to a party.
    pub invitations: Vec<Person>,
    /// While an operator has muted them: until when, in milliseconds since 1970.
    pub silenced_until: Option<u64>,
}
