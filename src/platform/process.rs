//! Starting and ending commands.
