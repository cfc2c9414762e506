-- One row for each change made with the file tools. What a change destroyed is in the file
-- journal/ID in the state folder.
CREATE TABLE changes (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    at           INTEGER NOT NULL,
    -- NULL when the owner or a recovery made it.
    grant_id     TEXT,
    author       TEXT NOT NULL,
    state        TEXT NOT NULL CHECK (state IN ('pending', 'done', 'interrupted')),
    undoes       INTEGER,
    undone_by    INTEGER,
    -- Running totals of the bytes kept, so that the size of the journal is one subtraction.
    bytes_before INTEGER NOT NULL,
    bytes_after  INTEGER NOT NULL,
    plan         TEXT NOT NULL,
    diff         TEXT NOT NULL
) STRICT;
CREATE INDEX changes_pending ON changes (id) WHERE state = 'pending';
CREATE INDEX changes_by_grant ON changes (grant_id, id);
