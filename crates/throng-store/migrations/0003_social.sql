-- An account wants the other as a friend. They are friends when there is a row each way.
CREATE TABLE friendships (
    account BIGINT NOT NULL REFERENCES accounts ON DELETE CASCADE,
    other   BIGINT NOT NULL REFERENCES accounts ON DELETE CASCADE,
    PRIMARY KEY (account, other)
);
CREATE INDEX friendships_by_other ON friendships (other);

CREATE TABLE mutes (
    account BIGINT NOT NULL REFERENCES accounts ON DELETE CASCADE,
    other   BIGINT NOT NULL REFERENCES accounts ON DELETE CASCADE,
    PRIMARY KEY (account, other)
);
CREATE INDEX mutes_by_other ON mutes (other);

-- Accounts that an operator has muted.
CREATE TABLE silences (
    account    INTEGER PRIMARY KEY REFERENCES accounts ON DELETE CASCADE,
    expires_at BIGINT NOT NULL
);

CREATE TABLE parties (
    id         INTEGER PRIMARY KEY,
    code       TEXT NOT NULL UNIQUE,
    departures BIGINT NOT NULL DEFAULT 0,
    active_at  BIGINT NOT NULL
);
CREATE INDEX parties_by_age ON parties (active_at);

-- The member with the lowest place leads, so a party has a leader whoever is deleted.
CREATE TABLE party_members (
    account INTEGER PRIMARY KEY REFERENCES accounts ON DELETE CASCADE,
    party   BIGINT NOT NULL REFERENCES parties ON DELETE CASCADE,
    place   BIGINT NOT NULL
);
CREATE INDEX members_by_party ON party_members (party);

-- An invitation is to its inviter's party, and ends if they leave it.
CREATE TABLE party_invitations (
    account    BIGINT NOT NULL REFERENCES accounts ON DELETE CASCADE,
    inviter    BIGINT NOT NULL REFERENCES party_members ON DELETE CASCADE,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (account, inviter)
);
CREATE INDEX invitations_by_inviter ON party_invitations (inviter);

CREATE TABLE leaderboards (
    id         INTEGER PRIMARY KEY,
    definition TEXT NOT NULL UNIQUE,
    filled_to  BIGINT NOT NULL DEFAULT 0 -- the avatars up to this id have been entered
);

-- Derived from the bodies' fields. The lowest key ranks first.
CREATE TABLE scores (
    account  BIGINT NOT NULL REFERENCES accounts ON DELETE CASCADE,
    board    BIGINT NOT NULL REFERENCES leaderboards,
    sort_key BIGINT NOT NULL,
    PRIMARY KEY (account, board)
);
CREATE INDEX scores_in_order ON scores (board, sort_key, account);

-- How many scores have each prefix of a key, from which a rank is a few short sums.
CREATE TABLE score_counts (
    board  BIGINT NOT NULL REFERENCES leaderboards,
    prefix BIGINT NOT NULL,
    total  BIGINT NOT NULL,
    PRIMARY KEY (board, prefix)
);

-- The newest party's id. Its row is also the lock on contacts and on the list of leaderboards.
INSERT INTO counters (name, value) VALUES ('party', 0);
