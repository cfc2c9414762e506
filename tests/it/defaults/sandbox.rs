//! A confined command obeys the policy of the file tools.
