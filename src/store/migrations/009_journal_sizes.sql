-- Changes no longer leave the journal in order, so each row has its own size.
ALTER TABLE changes RENAME COLUMN bytes_after TO bytes;
UPDATE changes SET bytes = bytes - bytes_before;
ALTER TABLE changes DROP COLUMN bytes_before;
CREATE INDEX changes_by_size ON changes (bytes);
CREATE INDEX changes_interrupted ON changes (id) WHERE state = 'interrupted';

-- One row: the sum of changes.bytes, which every change needs.
CREATE TABLE journal_size (bytes INTEGER NOT NULL) STRICT;
INSERT INTO journal_size SELECT coalesce(sum(bytes), 0) FROM changes;
CREATE TRIGGER journal_grows AFTER INSERT ON changes
    BEGIN UPDATE journal_size SET bytes = bytes + new.bytes; END;
CREATE TRIGGER journal_shrinks AFTER DELETE ON changes
    BEGIN UPDATE journal_size SET bytes = bytes - old.bytes; END;

DROP TABLE clock;
