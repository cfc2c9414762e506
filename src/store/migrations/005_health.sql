-- The last day of the edge. `healthy` holds from `at` until the next row.
CREATE TABLE health (
    id      INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL,
    healthy INTEGER NOT NULL,
    -- JSON: a probe, restart or repair. NULL where the row only notes the state.
    event   TEXT
) STRICT;
