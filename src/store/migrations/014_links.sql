-- A provider's OAuth sign-in, as JSON. Like `secrets`, it may be sealed with a key in the keychain.
ALTER TABLE providers ADD COLUMN login TEXT;

-- The origin of the one browser extension that may use a named token.
ALTER TABLE grants ADD COLUMN extension TEXT;
ALTER TABLE grants ADD COLUMN desktop TEXT NOT NULL DEFAULT '{}';

-- The Client ID Metadata Documents that the owner has added, as they were last fetched.
CREATE TABLE client_documents (
    url       TEXT PRIMARY KEY,
    name      TEXT NOT NULL,
    callbacks TEXT NOT NULL,
    tried_at  INTEGER NOT NULL
) STRICT;
