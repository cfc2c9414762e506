-- What config.toml must not hold about a provider. All three are JSON.
CREATE TABLE providers (
    name    TEXT PRIMARY KEY,
    secrets TEXT NOT NULL DEFAULT '{}',
    -- The tool definitions that the owner accepted.
    pinned  TEXT NOT NULL DEFAULT '{}',
    -- Those that it last offered.
    offered TEXT NOT NULL DEFAULT '{}'
) STRICT;

-- One row. It marks this edgeward's list of tools, so that it knows them if they come back.
CREATE TABLE machine (id TEXT NOT NULL) STRICT;
INSERT INTO machine VALUES (lower(hex(randomblob(6))));
