//! Secrets in ordinary files and in output are masked.
