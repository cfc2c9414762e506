CREATE TABLE audit (
    id          INTEGER PRIMARY KEY,
    at          INTEGER NOT NULL,
    kind        TEXT NOT NULL,
    who         TEXT NOT NULL,
    grant_id    TEXT,
    edge        TEXT NOT NULL,
    action      TEXT NOT NULL,
    subject     TEXT NOT NULL,
    outcome     TEXT NOT NULL,
    duration_us INTEGER,
    flagged     INTEGER NOT NULL
) STRICT;
