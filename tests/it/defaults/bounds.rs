//! No call or command can use up the machine.
