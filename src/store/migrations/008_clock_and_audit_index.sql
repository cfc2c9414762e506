-- One row: the time at which the wall clock was last believed.
CREATE TABLE clock (
    id       INTEGER PRIMARY KEY CHECK (id = 1),
    believed INTEGER NOT NULL
) STRICT;
INSERT INTO clock VALUES (1, unixepoch() * 1000);

-- The rows that the owner looks for. A call that goes well never touches this.
CREATE INDEX audit_notable ON audit (id, kind, outcome, flagged)
    WHERE (kind != 'call' OR outcome = 'failed' OR outcome = 'refused' OR flagged);
