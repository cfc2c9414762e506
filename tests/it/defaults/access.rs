//! The owner's word about a client or a folder holds at once and for good.
