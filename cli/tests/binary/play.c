// Plays the arena through the C library. Its arguments are the URLs of an open square 50 m wide, and of the whole game.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "arena.h"
#include "throng.h"

#define PASSWORD "correct horse"
#define CHECK(holds) \
  if (!(holds)) exit((fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #holds, throng_error()), 1))
#define OK(call) CHECK((call) == THRONG_RESULT_OK)
#define REFUSED(call, result, cause) CHECK((call) == (result) && strstr(throng_error(), cause))
// Runs frames for both people.
#define UNTIL(holds) \
  for (time_t deadline = time(NULL) + 60; update(&ada), update(&bea), !(holds);) CHECK(time(NULL) < deadline && #holds)

typedef struct {
  ThrongClient *client;
  ThrongFrame frame;
  // Enters less leaves.
  size_t known;
} Person;

static Person ada, bea;

// What the manual tells those who bind by hand.
_Static_assert(sizeof(ThrongResult) == 4 && sizeof(ThrongState) == 4 && sizeof(ThrongNewsKind) == 4, "enums");

static void arrive(Person *person, ThrongOptions options) {
  throng_close(person->client);
  *person = (Person){0};
  OK(throng_open(&options, &person->client));
}

static void update(Person *person) {
  if (!person->client) return;
  OK(throng_update(person->client, 0, &person->frame));
  for (size_t at = 0; at < person->frame.news_count; at++) {
    ThrongNewsKind kind = person->frame.news[at].kind;
    CHECK(!person->frame.news[at].fields == !person->frame.news[at].field_count);
    person->known += (kind == THRONG_NEWS_KIND_ENTER) - (kind == THRONG_NEWS_KIND_LEAVE);
  }
  CHECK(person->known == person->frame.body_count && !person->frame.bodies == !person->known);
  nanosleep(&(struct timespec){.tv_nsec = 8000000}, NULL);
}

static const ThrongNews *news(const Person *person, ThrongNewsKind kind, uint64_t id) {
  for (size_t at = 0; at < person->frame.news_count; at++) {
    if (person->frame.news[at].kind == kind && person->frame.news[at].id == id) return &person->frame.news[at];
  }
  return NULL;
}

static bool says(const Person *person, ThrongNewsKind kind, const char *text) {
  for (size_t at = 0; at < person->frame.news_count; at++) {
    if (person->frame.news[at].kind == kind && strstr(person->frame.news[at].text, text)) return true;
  }
  return false;
}

static const ThrongBody *seen(const Person *person, const char *name) {
  for (size_t at = 0; at < person->frame.body_count; at++) {
    if (strcmp(person->frame.bodies[at].name, name) == 0) return &person->frame.bodies[at];
  }
  return NULL;
}

static double apart(const double *a, const double *b) { return hypot(a[0] - b[0], a[1] - b[1]); }

static void bad_arguments_are_named(const char *url) {
  ThrongClient *client;
  CHECK(throng_abi_version() == THRONG_ABI_VERSION);
  REFUSED(throng_open(NULL, &client), THRONG_RESULT_INVALID, "`options` is null");
  REFUSED(throng_open(&(ThrongOptions){.url = "nowhere"}, &client), THRONG_RESULT_INVALID, "not a server's address");
  CHECK(client == NULL);
  REFUSED(throng_join(NULL, NULL, NULL), THRONG_RESULT_INVALID, "`client` is null");

  OK(throng_open(&(ThrongOptions){.url = url}, &client));
  REFUSED(throng_login(client, "\xff", PASSWORD), THRONG_RESULT_INVALID, "`name` is not UTF-8");
  REFUSED(throng_update(client, 0, NULL), THRONG_RESULT_INVALID, "`frame` is null");
  REFUSED(throng_steer(client, &(ThrongSteer){.yaw = NAN}), THRONG_RESULT_INVALID, "not finite");
  REFUSED(throng_act(client, 0, 1), THRONG_RESULT_NOT_NOW, "schema is not known");
  throng_close(client);
}

static void both_join(const char *url) {
  arrive(&ada, (ThrongOptions){.url = url, .schema_fingerprint = GAME_SCHEMA_FINGERPRINT});
  arrive(&bea, (ThrongOptions){.url = url, .websocket_only = true});
  OK(throng_login(ada.client, "Ada", PASSWORD));
  OK(throng_register(bea.client, "Bea", PASSWORD));
  UNTIL(ada.frame.state == THRONG_STATE_SIGNED_OUT && bea.frame.state == THRONG_STATE_SIGNED_IN);
  CHECK(strstr(ada.frame.problem, "401"));

  OK(throng_register(ada.client, "Ada", PASSWORD));
  OK(throng_join(ada.client, NULL, NULL));
  UNTIL(news(&ada, THRONG_NEWS_KIND_ZONE, 0));
  CHECK(ada.frame.state == THRONG_STATE_PLAYING && strcmp(ada.frame.zone->name, "crowd") == 0);
  CHECK(fabs(ada.frame.zone->size[0] - 50) < 0.01 && ada.frame.bodies[0].fields[GAME_BODY_HEALTH] == 100);

  OK(throng_join(bea.client, "nowhere", NULL));
  UNTIL(bea.frame.state == THRONG_STATE_CLOSED);
  CHECK(strstr(bea.frame.problem, "no zone"));
  OK(throng_join(bea.client, "crowd", NULL));
  UNTIL(seen(&bea, "Ada") && seen(&ada, "Bea"));
}

static void ada_walks_and_bea_sees_it(void) {
  uint32_t yaw;
  OK(throng_field(bea.client, "body", "yaw", &yaw));
  REFUSED(throng_field(bea.client, "body", "wings", &yaw), THRONG_RESULT_INVALID, "no field \"wings\"");
  CHECK(yaw == GAME_BODY_YAW && seen(&bea, "Ada")->fields[GAME_BODY_KIND] == GAME_CHOICE_BODY_KIND_PLAYER);

  const double start[] = {ada.frame.bodies[0].position[0], ada.frame.bodies[0].position[1]};
  ThrongSteer steer = {.forward = 1, .yaw = atan2(25 - start[1], 25 - start[0])};
  OK(throng_steer(ada.client, &steer));
  UNTIL(apart(seen(&bea, "Ada")->position, start) > 3);
  steer.forward = 0;
  OK(throng_steer(ada.client, &steer));
  UNTIL(apart(seen(&bea, "Ada")->position, ada.frame.bodies[0].position) < 0.1);
  UNTIL(cos(seen(&bea, "Ada")->fields[yaw] - steer.yaw) > 0.999);
  CHECK(ada.frame.rtt_ms > 0);
}

static void ada_acts(void) {
  // A tap that no tick falls within.
  OK(throng_act(ada.client, GAME_ACTION_FIRE, 1));
  OK(throng_act(ada.client, GAME_ACTION_FIRE, 0));
  UNTIL(news(&bea, THRONG_NEWS_KIND_EVENT, ada.frame.bodies[0].id));

  REFUSED(throng_act(ada.client, GAME_ACTION_WEAPON, 99), THRONG_RESULT_INVALID, "`weapon` cannot be 99");
  REFUSED(throng_act(ada.client, 64, 0), THRONG_RESULT_INVALID, "no field 64");
  OK(throng_act(ada.client, GAME_ACTION_WIELD, 1));
  OK(throng_act(ada.client, GAME_ACTION_WEAPON, GAME_CHOICE_ACTION_WEAPON_SCATTER));
  UNTIL(seen(&bea, "Ada")->changed >> GAME_BODY_WEAPON & 1);
  CHECK(seen(&bea, "Ada")->fields[GAME_BODY_WEAPON] == GAME_CHOICE_BODY_WEAPON_SCATTER);

  REFUSED(throng_send(ada.client, "{"), THRONG_RESULT_INVALID, "not JSON");
  OK(throng_send(ada.client, "{\"type\": \"fly\"}"));
  UNTIL(says(&ada, THRONG_NEWS_KIND_REJECTED, "fly"));
}

static void ada_speaks(void) {
  REFUSED(throng_talk(ada.client, "{\"shout\": 1}"), THRONG_RESULT_INVALID, "not a request");
  OK(throng_talk(ada.client, "{\"say\": {\"channel\": \"zone\", \"text\": \"Grüß dich\"}}"));
  UNTIL(says(&bea, THRONG_NEWS_KIND_SOCIAL, "Grüß dich"));
}

static void ada_comes_back(const char *url) {
  char *token = strdup(ada.frame.token);
  uint64_t id = ada.frame.bodies[0].id;
  arrive(&ada, (ThrongOptions){.url = url, .schema_fingerprint = "0badf00d"});
  UNTIL(news(&bea, THRONG_NEWS_KIND_LEAVE, id));

  OK(throng_use_token(ada.client, token));
  OK(throng_join(ada.client, NULL, NULL));
  UNTIL(ada.frame.state == THRONG_STATE_OTHER_SCHEMA || ada.frame.body_count > 0);
  CHECK(ada.frame.body_count == 0 && strstr(ada.frame.problem, "another schema"));
  free(token);

  arrive(&ada, (ThrongOptions){.url = url});
  OK(throng_login(ada.client, "Ada", PASSWORD));
  OK(throng_join(ada.client, NULL, NULL));
  UNTIL(ada.frame.state == THRONG_STATE_PLAYING);
  CHECK(ada.frame.bodies[0].id == id);
  CHECK(ada.frame.bodies[0].fields[GAME_BODY_WEAPON] == GAME_CHOICE_BODY_WEAPON_SCATTER);
}

static void a_guest_returns_and_is_told_of_items_and_the_board(const char *url) {
  throng_close(bea.client);
  bea.client = NULL;
  arrive(&ada, (ThrongOptions){.url = url});
  OK(throng_guest(ada.client, NULL));
  UNTIL(ada.frame.state == THRONG_STATE_SIGNED_IN);
  char *key = strdup(ada.frame.guest_key);
  OK(throng_guest(ada.client, key));
  UNTIL(ada.frame.state == THRONG_STATE_SIGNED_IN);
  CHECK(key[0] && strcmp(ada.frame.guest_key, key) == 0);
  free(key);

  OK(throng_join(ada.client, NULL, NULL));
  UNTIL(says(&ada, THRONG_NEWS_KIND_INVENTORY, "{\""));
  UNTIL(ada.frame.state == THRONG_STATE_PLAYING);
  CHECK(ada.frame.zone->solid_count > 0 && ada.frame.zone->solids[0].max[2] > 0);
  OK(throng_send(ada.client, "{\"type\": \"watch\"}"));
  UNTIL(says(&ada, THRONG_NEWS_KIND_NOTICE, "\"board\""));
}

int main(int count, char **arguments) {
  CHECK(count == 3);
  const char *square = arguments[1], *game = arguments[2];
  bad_arguments_are_named(square);
  both_join(square);
  ada_walks_and_bea_sees_it();
  ada_acts();
  ada_speaks();
  ada_comes_back(square);
  a_guest_returns_and_is_told_of_items_and_the_board(game);
  throng_close(ada.client);
  return 0;
}
