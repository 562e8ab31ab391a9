-- 'person', 'guest' or 'bot'. The last two are deleted once they have neither signed in nor played for a while.
ALTER TABLE accounts ADD COLUMN kind TEXT NOT NULL DEFAULT 'person';
ALTER TABLE accounts ADD COLUMN signed_in_at BIGINT NOT NULL DEFAULT 0;
UPDATE accounts SET signed_in_at = created_at, kind = CASE WHEN password_hash IS NULL THEN 'bot' ELSE 'person' END;
CREATE INDEX transient_accounts ON accounts (kind, signed_in_at) WHERE kind <> 'person';

-- When an avatar last entered or left the world.
ALTER TABLE bodies ADD COLUMN played_at BIGINT NOT NULL DEFAULT 0;

-- Ways to sign in besides a password. A guest's has an empty issuer, and the hash of their key as its subject.
CREATE TABLE identities (
    issuer  TEXT NOT NULL,
    subject TEXT NOT NULL,
    account BIGINT NOT NULL REFERENCES accounts ON DELETE CASCADE,
    PRIMARY KEY (issuer, subject)
);
CREATE INDEX identities_by_account ON identities (account);

CREATE TABLE bans (
    account    INTEGER PRIMARY KEY REFERENCES accounts ON DELETE CASCADE,
    reason     TEXT NOT NULL,
    expires_at BIGINT -- NULL for good
);

-- Tokens that were ended early, with what to tell whoever shows one.
CREATE TABLE ended_sessions (
    token_hash TEXT PRIMARY KEY,
    account    BIGINT REFERENCES accounts ON DELETE CASCADE, -- NULL if it is deleted
    cause      TEXT NOT NULL,
    ended_at   BIGINT NOT NULL
);
CREATE INDEX ended_sessions_by_account ON ended_sessions (account);
CREATE INDEX ended_sessions_by_age ON ended_sessions (ended_at);

-- Each time that all of an account's sessions ended. Every node follows these, to end its tickets and its seat.
CREATE TABLE sign_outs (
    serial    INTEGER PRIMARY KEY,
    player    BIGINT NOT NULL, -- whose account may be deleted
    signed_at BIGINT NOT NULL
);

-- An operator's changes that an avatar has not been loaded with yet. No checkpoint touches them.
CREATE TABLE edits (
    account INTEGER PRIMARY KEY REFERENCES bodies ON DELETE CASCADE,
    fields  TEXT NOT NULL,
    claim   BIGINT -- under which it was in the world
);
CREATE INDEX edits_of_players ON edits (claim) WHERE claim IS NOT NULL;

CREATE TABLE audit (
    id       INTEGER PRIMARY KEY,
    acted_at BIGINT NOT NULL,
    action   TEXT NOT NULL,
    player   BIGINT, -- if the target is an account, which may be deleted
    target   TEXT NOT NULL,
    detail   TEXT NOT NULL,
    address  TEXT NOT NULL
);
CREATE INDEX audit_by_player ON audit (player);
CREATE INDEX audit_by_age ON audit (acted_at);

INSERT INTO counters (name, value) VALUES ('sign_out', 0), ('audit', 0);
