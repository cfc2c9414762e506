//! The file tools keep to themselves what is secret, and ask before they write what runs unasked.
