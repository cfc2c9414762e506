-- Commands that outlasted a call, or whose output was cut. The output is in `tasks/ID.log`.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    grant_id TEXT NOT NULL,
    command TEXT NOT NULL,
    cwd TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    -- Both null while it runs.
    ended_at INTEGER,
    ending TEXT,
    output_bytes INTEGER NOT NULL
) STRICT;
