//! Throng's client as a C library. It plays any game, by the schema that the server sends.
//!
//! `include/throng.h` is generated from this crate, and `docs/clients.md` shows its use.
//!
//! # Safety
//!
//! Each pointer that is passed in is null or valid, and text ends with a NUL. A client is used by one thread at a time,
//! and not after it is closed.

#![allow(clippy::missing_safety_doc)]

mod any_game;
mod boundary;
mod controls;
mod glide;
mod scene;
mod session;
mod types;

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::time::Duration;

use boundary::{Failure, guarded, optional_text, required, text};
use session::Credentials;
pub use session::ThrongClient;
pub use types::*;

/// Raised whenever a function or a struct changes.
pub const THRONG_ABI_VERSION: u32 = 1;

/// Runs a call on a client. One that a panic has left half changed takes no more.
fn with(
    client: Option<&mut ThrongClient>,
    call: impl FnOnce(&mut ThrongClient) -> Result<(), Failure>,
) -> ThrongResult {
    guarded(|| {
        let client = required(client, "client")?;
        if std::mem::replace(&mut client.is_in_call, true) {
            return Err(Failure(ThrongResult::Broken, "an earlier call broke this client: close it".into()));
        }
        let outcome = call(client);
        client.is_in_call = false;
        outcome
    })
}

/// The `THRONG_ABI_VERSION` of this library, to compare with the header's.
#[unsafe(no_mangle)]
pub extern "C" fn throng_abi_version() -> u32 {
    THRONG_ABI_VERSION
}

/// Why this thread's last call to fail did. The text lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn throng_error() -> *const c_char {
    boundary::last_error()
}

/// Makes a client, which has sent nothing yet. On failure `*client` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn throng_open(
    options: Option<&ThrongOptions>,
    client: Option<&mut MaybeUninit<*mut ThrongClient>>,
) -> ThrongResult {
    guarded(|| {
        let client = required(client, "client")?.write(std::ptr::null_mut());
        let options = required(options, "options")?;
        // SAFETY: The caller's text is null or valid.
        let (url, trust, schema) = unsafe {
            let schema = optional_text(options.schema_fingerprint, "schema_fingerprint")?;
            (text(options.url, "url")?, optional_text(options.trust, "trust")?, schema)
        };
        *client = Box::into_raw(Box::new(ThrongClient::new(url, trust, schema, options.websocket_only)?));
        Ok(())
    })
}

/// Gives up the player's seat, which may take up to two seconds, and frees the client. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn throng_close(client: *mut ThrongClient) {
    if !client.is_null() {
        guarded(|| {
            // SAFETY: `throng_open` made it from a box, and the caller gives it up.
            unsafe { Box::from_raw(client) }.leave();
            Ok(())
        });
    }
}

/// Starts to make an account and sign in to it. Later frames give the outcome.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn throng_register(
    client: Option<&mut ThrongClient>,
    name: *const c_char,
    password: *const c_char,
) -> ThrongResult {
    // SAFETY: The caller's text is null or valid.
    with(client, |client| client.sign_in(unsafe { Credentials::New(text(name, "name")?, text(password, "password")?) }))
}

/// Starts to sign in to an account. Later frames give the outcome.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn throng_login(
    client: Option<&mut ThrongClient>,
    name: *const c_char,
    password: *const c_char,
) -> ThrongResult {
    with(client, |client| {
        // SAFETY: The caller's text is null or valid.
        client.sign_in(unsafe { Credentials::Known(text(name, "name")?, text(password, "password")?) })
    })
}

/// Starts to sign in as the guest who has `key`, which an earlier frame gave, or with null as a new one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn throng_guest(client: Option<&mut ThrongClient>, key: *const c_char) -> ThrongResult {
    // SAFETY: The caller's text is null or valid.
    with(client, |client| client.sign_in(Credentials::Guest(unsafe { optional_text(key, "key") }?)))
}

/// Starts to sign in with a token: an earlier frame's, or one that any of the lobby's routes gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn throng_use_token(client: Option<&mut ThrongClient>, token: *const c_char) -> ThrongResult {
    // SAFETY: The caller's text is null or valid.
    with(client, |client| client.sign_in(Credentials::Token(unsafe { text(token, "token") }?)))
}

/// Joins a zone, or moves to another, as soon as the player is signed in. A null `zone` is where they last were.
/// Players who give the same `party`, which may be null, are kept together.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn throng_join(
    client: Option<&mut ThrongClient>,
    zone: *const c_char,
    party: *const c_char,
) -> ThrongResult {
    with(client, |client| {
        // SAFETY: The caller's text is null or valid.
        let (zone, party) = unsafe { (optional_text(zone, "zone")?, optional_text(party, "party")?) };
        client.join(zone, party);
        Ok(())
    })
}

/// Says whether the player agrees to be served by other players' machines, which then learn their address.
#[unsafe(no_mangle)]
pub extern "C" fn throng_set_consent(client: Option<&mut ThrongClient>, consents: bool) -> ThrongResult {
    with(client, |client| {
        client.consents = consents;
        Ok(())
    })
}

/// Does the networking, and fills `frame` with what to draw. Call it on every frame, with a `wait_ms` of 0 so that it
/// does not block. All that `frame` points to lasts until the client's next update, or its close. If the call
/// fails, use no pointer of this frame or the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn throng_update(
    client: Option<&mut ThrongClient>,
    wait_ms: u32,
    frame: *mut ThrongFrame,
) -> ThrongResult {
    with(client, |client| {
        let frame = required(NonNull::new(frame), "frame")?;
        // SAFETY: It is not null, so it is valid. It need not be initialised.
        unsafe { frame.write(client.update(Duration::from_millis(wait_ms.into()))) };
        Ok(())
    })
}

/// Finds a field by name, once a frame has a `schema`. `part` is "body", "event" or "action".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn throng_field(
    client: Option<&mut ThrongClient>,
    part: *const c_char,
    name: *const c_char,
    index: *mut u32,
) -> ThrongResult {
    with(client, |client| {
        let index = required(NonNull::new(index), "index")?;
        // SAFETY: The caller's text is null or valid, and `index` is not null.
        unsafe { index.write(any_game::find_field(client.schemas()?, &text(part, "part")?, &text(name, "name")?)?) };
        Ok(())
    })
}

/// Holds the controls of movement and aim until the next call. A jump that ends within a tick is still sent.
#[unsafe(no_mangle)]
pub extern "C" fn throng_steer(client: Option<&mut ThrongClient>, steer: Option<&ThrongSteer>) -> ThrongResult {
    with(client, |client| client.controls.steer(required(steer, "steer")?))
}

/// Holds a field of the game's action at a value, once a frame has a `schema`. A number is clamped to its range. A flag
/// that is set and cleared within a tick is still sent.
#[unsafe(no_mangle)]
pub extern "C" fn throng_act(client: Option<&mut ThrongClient>, field: u32, value: f64) -> ThrongResult {
    with(client, |client| {
        let fields = client.schemas()?.action.fields;
        client.controls.act(fields, field as usize, value)
    })
}

/// Sends one of the game's commands, as JSON of at most 16 KiB, once a frame has a `schema`. It arrives once and in
/// order, unless the seat is lost first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn throng_send(client: Option<&mut ThrongClient>, json: *const c_char) -> ThrongResult {
    // SAFETY: The caller's text is null or valid.
    with(client, |client| client.send(&unsafe { text(json, "json") }?))
}

/// Sends a request of chat, friends or parties as JSON, such as `{"say": {"channel": "zone", "text": "Hello"}}`, once a
/// frame has a `schema`. The answer is social news.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn throng_talk(client: Option<&mut ThrongClient>, json: *const c_char) -> ThrongResult {
    // SAFETY: The caller's text is null or valid.
    with(client, |client| client.talk(&unsafe { text(json, "json") }?))
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn a_panic_becomes_an_error_and_its_client_takes_no_more_calls() {
        // SAFETY: The text is this thread's, and is copied before anything else can fail.
        let error = || unsafe { CStr::from_ptr(throng_error()) }.to_str().unwrap().to_owned();
        let mut client = ThrongClient::new("http://127.0.0.1:1".into(), None, None, false).unwrap();
        assert_eq!(with(Some(&mut client), |_| panic!("a bug")), ThrongResult::Broken);
        assert!(error().contains("a bug"));
        assert_eq!(throng_set_consent(Some(&mut client), true), ThrongResult::Broken);
        assert!(error().contains("close it") && !client.consents);
    }

    #[test]
    #[cfg(unix)]
    fn a_lobby_that_hangs_up_does_not_kill_a_program_that_heeds_sigpipe() {
        use std::io::{ErrorKind, IoSlice, Write};
        use std::net::{Shutdown, TcpListener, TcpStream};

        let lobby = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut stream = TcpStream::connect(lobby.local_addr().unwrap()).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        // SAFETY: It installs no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let players = throng_client::Players::<any_game::AnyGame>::new(Default::default()).unwrap();
        let writing = players.runtime().spawn(async move { stream.write_vectored(&[IoSlice::new(b"GET")]) });
        assert_eq!(players.block_on(writing).unwrap().unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}
