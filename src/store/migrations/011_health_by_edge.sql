-- The kind of edge that a row is about. NULL in rows from when there was only one.
ALTER TABLE health ADD COLUMN edge TEXT;
