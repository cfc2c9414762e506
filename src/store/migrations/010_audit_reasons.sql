-- Why a call was refused, or failed.
ALTER TABLE audit ADD COLUMN reason TEXT;

-- Runs of work are found by their commands, among a million reads.
CREATE INDEX audit_commands ON audit (id) WHERE action IN ('run_cmd', 'run_operation');
