//! A damaged or restored state folder widens nothing and loses nothing.
