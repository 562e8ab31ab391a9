// Throng's client. `docs/clients.md` explains it. Made by cbindgen from `crates/throng-ffi`: do not edit.

#ifndef THRONG_H
#define THRONG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Raised whenever a function or a struct changes.
#define THRONG_ABI_VERSION 1

// How a call went. After a failure `throng_error` gives the cause.
typedef enum ThrongResult {
  // It did what was asked.
  THRONG_RESULT_OK,
  // An argument is null, is not UTF-8, or makes no sense.
  THRONG_RESULT_INVALID,
  // The client is not in a state for this call.
  THRONG_RESULT_NOT_NOW,
  // The system refused a thread or a socket, or the library has a bug. Close the client.
  THRONG_RESULT_BROKEN,
} ThrongResult;

// How far a player has got.
typedef enum ThrongState {
  // Nobody has signed in. If somebody tried, the frame's `problem` says why not.
  THRONG_STATE_SIGNED_OUT,
  // The lobby has not answered yet.
  THRONG_STATE_SIGNING_IN,
  // The player has a token, and has not asked to join.
  THRONG_STATE_SIGNED_IN,
  // The zone is full. A player who is moving plays on in the old one.
  THRONG_STATE_QUEUED,
  // The player is getting a seat, or getting it back. The last bodies stay in the frame meanwhile.
  THRONG_STATE_JOINING,
  // The player is in a zone.
  THRONG_STATE_PLAYING,
  // The player is out, for the frame's `problem`. They may join or sign in again.
  THRONG_STATE_CLOSED,
  // The server's schema is not this client's, so nothing was read by it. The client needs an update.
  THRONG_STATE_OTHER_SCHEMA,
} ThrongState;

// What a piece of news is.
typedef enum ThrongNewsKind {
  // The player is in another zone, or the first.
  THRONG_NEWS_KIND_ZONE,
  // The body `id` is in this frame, and was not in the last.
  THRONG_NEWS_KIND_ENTER,
  // The body `id` emitted an event, which has `fields`.
  THRONG_NEWS_KIND_EVENT,
  // The body `id` was in the last frame, and is not in this.
  THRONG_NEWS_KIND_LEAVE,
  // The game sent a notice, whose JSON is the `text`.
  THRONG_NEWS_KIND_NOTICE,
  // The player's items changed. The `text` is a JSON object of counts.
  THRONG_NEWS_KIND_INVENTORY,
  // The server did not understand a command, or the client a notice. The `text` says why.
  THRONG_NEWS_KIND_REJECTED,
  // A line of chat, or news of friends and the party, whose JSON is the `text`.
  THRONG_NEWS_KIND_SOCIAL,
  // The operator has a line for the player to read, which is the `text`.
  THRONG_NEWS_KIND_ANNOUNCEMENT,
} ThrongNewsKind;

// One player's client, for any thread but one at a time. It copies what it is given, and owns all that it returns:
// free none of that. Text is UTF-8 and ends with a NUL. Lengths are in metres, with `x` east, `y` north and `z` up.
typedef struct ThrongClient ThrongClient;

// What a client is opened with.
typedef struct ThrongOptions {
  // The server, such as `https://play.example.com`.
  const char *url;
  // The fingerprint of the only certificate to accept, or null for those that the system trusts.
  const char *trust;
  // From the header that the game's `schema c` command writes. If it is null, find fields by `throng_field`.
  const char *schema_fingerprint;
  // Whether to use WebSocket without trying WebTransport first.
  bool websocket_only;
} ThrongOptions;

// A solid box of static geometry.
typedef struct ThrongSolid {
  // The corner with the least coordinates.
  double min[3];
  // The opposite corner.
  double max[3];
} ThrongSolid;

// The zone that the player is in.
typedef struct ThrongZone {
  // Its name in the lobby.
  const char *name;
  // Its name for people.
  const char *title;
  // Whatever else the game tells of it, as JSON.
  const char *details;
  // Which copy of the zone this is.
  uint32_t instance;
  // Ticks a second.
  uint32_t tick_rate;
  // It runs from 0 to these along `x` and `y`.
  double size[2];
  // Its static geometry.
  const struct ThrongSolid *solids;
  // How many boxes that is.
  size_t solid_count;
} ThrongZone;

// A body as it is drawn.
typedef struct ThrongBody {
  // Its id.
  uint64_t id;
  // Where it is.
  double position[3];
  // From its record, and empty until that has come.
  const char *name;
  // The rest of its record, as JSON.
  const char *details;
  // By their indices. A flag is 0 or 1, a choice is its number, an angle is in radians, and an id is exact.
  const double *fields;
  // How many there are.
  size_t field_count;
  // A bit for each field that differs from the last frame's. All are set as the body enters.
  uint64_t changed;
} ThrongBody;

// Something that happened since the last frame. What its kind does not use is 0 or empty.
typedef struct ThrongNews {
  // What it is.
  enum ThrongNewsKind kind;
  // The body that it concerns.
  uint64_t id;
  // An event's fields, like a body's.
  const double *fields;
  // How many there are.
  size_t field_count;
  // See the kind.
  const char *text;
} ThrongNews;

// All that a game needs to draw one frame. No text in it is null, and an empty array is.
typedef struct ThrongFrame {
  // How far the player has got.
  enum ThrongState state;
  // The last thing to have gone wrong with signing in, joining or the connection, or empty.
  const char *problem;
  // While queued, the player's place.
  uint64_t queue_place;
  // The session's token, or empty. Keep it to sign in again, and to call the lobby's other routes.
  const char *token;
  // A guest's only way back in once the token has ended, or empty. Keep it as a password is kept.
  const char *guest_key;
  // The game's schema as JSON, or empty before the player has been in a zone.
  const char *schema;
  // The zone, or null.
  const struct ThrongZone *zone;
  // First the player's own avatar, predicted, and then the others as they were at `tick`.
  const struct ThrongBody *bodies;
  // How many there are: 0 outside a zone.
  size_t body_count;
  // What happened, in order.
  const struct ThrongNews *news;
  // How many pieces there are.
  size_t news_count;
  // The time that others are drawn at, a moment in the past.
  double tick;
  // From a recent input to the snapshot that showed it.
  double rtt_ms;
} ThrongFrame;

// Movement and aim.
typedef struct ThrongSteer {
  // From -1 (back) to 1.
  float forward;
  // From -1 (left) to 1.
  float strafe;
  // Which way forward is, in radians from `x` towards `y`.
  float yaw;
  // How far up it looks, in radians.
  float pitch;
  // Whether to jump.
  bool jump;
} ThrongSteer;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The `THRONG_ABI_VERSION` of this library, to compare with the header's.
uint32_t throng_abi_version(void);

// Why this thread's last call to fail did. The text lasts until its next failure.
const char *throng_error(void);

// Makes a client, which has sent nothing yet. On failure `*client` is null.
enum ThrongResult throng_open(const struct ThrongOptions *options, struct ThrongClient **client);

// Gives up the player's seat, which may take up to two seconds, and frees the client. Null is ignored.
void throng_close(struct ThrongClient *client);

// Starts to make an account and sign in to it. Later frames give the outcome.
enum ThrongResult throng_register(struct ThrongClient *client, const char *name, const char *password);

// Starts to sign in to an account. Later frames give the outcome.
enum ThrongResult throng_login(struct ThrongClient *client, const char *name, const char *password);

// Starts to sign in as the guest who has `key`, which an earlier frame gave, or with null as a new one.
enum ThrongResult throng_guest(struct ThrongClient *client, const char *key);

// Starts to sign in with a token: an earlier frame's, or one that any of the lobby's routes gave.
enum ThrongResult throng_use_token(struct ThrongClient *client, const char *token);

// Joins a zone, or moves to another, as soon as the player is signed in. A null `zone` is where they last were.
// Players who give the same `party`, which may be null, are kept together.
enum ThrongResult throng_join(struct ThrongClient *client, const char *zone, const char *party);

// Says whether the player agrees to be served by other players' machines, which then learn their address.
enum ThrongResult throng_set_consent(struct ThrongClient *client, bool consents);

// Does the networking, and fills `frame` with what to draw. Call it on every frame, with a `wait_ms` of 0 so that it
// does not block. All that `frame` points to lasts until the client's next update, or its close. If the call
// fails, use no pointer of this frame or the last.
enum ThrongResult throng_update(struct ThrongClient *client, uint32_t wait_ms, struct ThrongFrame *frame);

// Finds a field by name, once a frame has a `schema`. `part` is "body", "event" or "action".
enum ThrongResult throng_field(struct ThrongClient *client, const char *part, const char *name, uint32_t *index);

// Holds the controls of movement and aim until the next call. A jump that ends within a tick is still sent.
enum ThrongResult throng_steer(struct ThrongClient *client, const struct ThrongSteer *steer);

// Holds a field of the game's action at a value, once a frame has a `schema`. A number is clamped to its range. A flag
// that is set and cleared within a tick is still sent.
enum ThrongResult throng_act(struct ThrongClient *client, uint32_t field, double value);

// Sends one of the game's commands, as JSON of at most 16 KiB, once a frame has a `schema`. It arrives once and in
// order, unless the seat is lost first.
enum ThrongResult throng_send(struct ThrongClient *client, const char *json);

// Sends a request of chat, friends or parties as JSON, such as `{"say": {"channel": "zone", "text": "Hello"}}`, once a
// frame has a `schema`. The answer is social news.
enum ThrongResult throng_talk(struct ThrongClient *client, const char *json);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* THRONG_H */
