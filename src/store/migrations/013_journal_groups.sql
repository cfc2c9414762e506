-- Several changes can count as one. Lists show that one, and not its parts.
ALTER TABLE changes ADD COLUMN part_of INTEGER;
CREATE INDEX changes_by_group ON changes (part_of) WHERE part_of IS NOT NULL;
CREATE INDEX changes_by_undo ON changes (undone_by) WHERE undone_by IS NOT NULL;
