-- Times are milliseconds since 1970, in every table.

-- One row. The owner has to be able to read these again, so they are not hashed.
CREATE TABLE credentials (
    id            INTEGER PRIMARY KEY CHECK (id = 1),
    passphrase    TEXT NOT NULL,
    client_id     TEXT NOT NULL,
    client_secret TEXT NOT NULL,
    rotation_key  BLOB NOT NULL
) STRICT;

-- Clients that registered themselves (RFC 7591).
CREATE TABLE clients (
    id          TEXT PRIMARY KEY,
    name        TEXT,
    secret_hash BLOB,
    callbacks   TEXT NOT NULL,
    created_at  INTEGER NOT NULL
) STRICT;

CREATE TABLE grants (
    id           TEXT PRIMARY KEY,
    kind         TEXT NOT NULL,
    name         TEXT NOT NULL,
    profile      TEXT NOT NULL,
    folders      TEXT NOT NULL DEFAULT '[]',
    client_id    TEXT,
    audience     TEXT,
    scope        TEXT,
    created_at   INTEGER NOT NULL,
    last_used_at INTEGER,
    expires_at   INTEGER,
    revoked_at   INTEGER
) STRICT;
CREATE INDEX grants_by_client ON grants (client_id);

CREATE TABLE tokens (
    hash       BLOB NOT NULL UNIQUE,
    grant_id   TEXT NOT NULL REFERENCES grants (id) ON DELETE CASCADE,
    kind       TEXT NOT NULL CHECK (kind IN ('access', 'refresh')),
    expires_at INTEGER,
    rotated_at INTEGER
) STRICT;
CREATE INDEX tokens_by_grant ON tokens (grant_id, kind);

-- A row here means that the switch is on.
CREATE TABLE switches (name TEXT PRIMARY KEY) STRICT;

CREATE TABLE approvals (
    id         TEXT PRIMARY KEY,
    grant_id   TEXT NOT NULL REFERENCES grants (id) ON DELETE CASCADE,
    request    TEXT NOT NULL,
    state      TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;
