//! The data that crosses the boundary. Text is UTF-8, lengths are metres, and `z` is up.

use std::ffi::c_char;

/// How a call went. After a failure `throng_error` gives the cause.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThrongResult {
    /// It did what was asked.
    Ok,
    /// An argument is null, is not UTF-8, or makes no sense.
    Invalid,
    /// The client is not in a state for this call.
    NotNow,
    /// The system refused a thread or a socket, or the library has a bug. Close the client.
    Broken,
}

/// What a client is opened with.
#[repr(C)]
pub struct ThrongOptions {
    /// The server, such as `https://play.example.com`.
    pub url: *const c_char,
    /// The fingerprint of the only certificate to accept, or null for those that the system trusts.
    pub trust: *const c_char,
    /// From the header that the game's `schema c` command writes. If it is null, find fields by `throng_field`.
    pub schema_fingerprint: *const c_char,
    /// Whether to use WebSocket without trying WebTransport first.
    pub websocket_only: bool,
}

/// Movement and aim.
#[repr(C)]
pub struct ThrongSteer {
    /// From -1 (back) to 1.
    pub forward: f32,
    /// From -1 (left) to 1.
    pub strafe: f32,
    /// Which way forward is, in radians from `x` towards `y`.
    pub yaw: f32,
    /// How far up it looks, in radians.
    pub pitch: f32,
    /// Whether to jump.
    pub jump: bool,
}

/// How far a player has got.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThrongState {
    /// Nobody has signed in. If somebody tried, the frame's `problem` says why not.
    SignedOut,
    /// The lobby has not answered yet.
    SigningIn,
    /// The player has a token, and has not asked to join.
    SignedIn,
    /// The zone is full. A player who is moving plays on in the old one.
    Queued,
    /// The player is getting a seat, or getting it back. The last bodies stay in the frame meanwhile.
    Joining,
    /// The player is in a zone.
    Playing,
    /// The player is out, for the frame's `problem`. They may join or sign in again.
    Closed,
    /// The server's schema is not this client's, so nothing was read by it. The client needs an update.
    OtherSchema,
}

/// A body as it is drawn.
#[repr(C)]
pub struct ThrongBody {
    /// Its id.
    pub id: u64,
    /// Where it is.
    pub position: [f64; 3],
    /// From its record, and empty until that has come.
    pub name: *const c_char,
    /// The rest of its record, as JSON.
    pub details: *const c_char,
    /// By their indices. A flag is 0 or 1, a choice is its number, an angle is in radians, and an id is exact.
    pub fields: *const f64,
    /// How many there are.
    pub field_count: usize,
    /// A bit for each field that differs from the last frame's. All are set as the body enters.
    pub changed: u64,
}

/// A solid box of static geometry.
#[repr(C)]
pub struct ThrongSolid {
    /// The corner with the least coordinates.
    pub min: [f64; 3],
    /// The opposite corner.
    pub max: [f64; 3],
}

/// The zone that the player is in.
#[repr(C)]
pub struct ThrongZone {
    /// Its name in the lobby.
    pub name: *const c_char,
    /// Its name for people.
    pub title: *const c_char,
    /// Whatever else the game tells of it, as JSON.
    pub details: *const c_char,
    /// Which copy of the zone this is.
    pub instance: u32,
    /// Ticks a second.
    pub tick_rate: u32,
    /// It runs from 0 to these along `x` and `y`.
    pub size: [f64; 2],
    /// Its static geometry.
    pub solids: *const ThrongSolid,
    /// How many boxes that is.
    pub solid_count: usize,
}

/// What a piece of news is.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThrongNewsKind {
    /// The player is in another zone, or the first.
    Zone,
    /// The body `id` is in this frame, and was not in the last.
    Enter,
    /// The body `id` emitted an event, which has `fields`.
    Event,
    /// The body `id` was in the last frame, and is not in this.
    Leave,
    /// The game sent a notice, whose JSON is the `text`.
    Notice,
    /// The player's items changed. The `text` is a JSON object of counts.
    Inventory,
    /// The server did not understand a command, or the client a notice. The `text` says why.
    Rejected,
    /// A line of chat, or news of friends and the party, whose JSON is the `text`.
    Social,
    /// The operator has a line for the player to read, which is the `text`.
    Announcement,
}

/// Something that happened since the last frame. What its kind does not use is 0 or empty.
#[repr(C)]
pub struct ThrongNews {
    /// What it is.
    pub kind: ThrongNewsKind,
    /// The body that it concerns.
    pub id: u64,
    /// An event's fields, like a body's.
    pub fields: *const f64,
    /// How many there are.
    pub field_count: usize,
    /// See the kind.
    pub text: *const c_char,
}

/// All that a game needs to draw one frame. No text in it is null, and an empty array is.
#[repr(C)]
pub struct ThrongFrame {
    /// How far the player has got.
    pub state: ThrongState,
    /// The last thing to have gone wrong with signing in, joining or the connection, or empty.
    pub problem: *const c_char,
    /// While queued, the player's place.
    pub queue_place: u64,
    /// The session's token, or empty. Keep it to sign in again, and to call the lobby's other routes.
    pub token: *const c_char,
    /// A guest's only way back in once the token has ended, or empty. Keep it as a password is kept.
    pub guest_key: *const c_char,
    /// The game's schema as JSON, or empty before the player has been in a zone.
    pub schema: *const c_char,
    /// The zone, or null.
    pub zone: *const ThrongZone,
    /// First the player's own avatar, predicted, and then the others as they were at `tick`.
    pub bodies: *const ThrongBody,
    /// How many there are: 0 outside a zone.
    pub body_count: usize,
    /// What happened, in order.
    pub news: *const ThrongNews,
    /// How many pieces there are.
    pub news_count: usize,
    /// The time that others are drawn at, a moment in the past.
    pub tick: f64,
    /// From a recent input to the snapshot that showed it.
    pub rtt_ms: f64,
}
