CREATE TABLE board (
    -- Never used twice, so that an old id can't come to mean other work.
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    title         TEXT NOT NULL,
    text          TEXT NOT NULL,
    state         TEXT NOT NULL,
    creator_grant TEXT NOT NULL,
    creator       TEXT NOT NULL,
    holder_grant  TEXT,
    holder        TEXT,
    -- Tells apart the chats that share one grant.
    ticket        TEXT,
    -- What the last holder left: a result, or why it gave up.
    note          TEXT NOT NULL DEFAULT '',
    changed_at    INTEGER NOT NULL
) STRICT;
CREATE INDEX board_by_state ON board (state, changed_at);
