-- Passkeys, and browsers that are signed in on the gate.
CREATE TABLE devices (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    origin TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    last_used_at INTEGER NOT NULL,
    credential TEXT NOT NULL
) STRICT;

-- Where notices go. Each URL is a secret.
CREATE TABLE notice_targets (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    url TEXT NOT NULL,
    last_delivery TEXT,
    UNIQUE (kind, url)
) STRICT;
