//! A fuzz target is a unit test named `fuzz_…` that calls [`bytes`] or [`text`].
//!
//! `cargo test` checks its property on the seeds. `tests/fuzz/run` builds with `--cfg fuzzing`,
//! and then libFuzzer goes on from the seeds.
#![allow(clippy::disallowed_methods, reason = "the bans are for the product")]

#[cfg(fuzzing)]
mod libfuzzer;

/// The property panics on an input for which it does not hold.
pub fn bytes(seeds: impl IntoIterator<Item: AsRef<[u8]>>, property: impl Fn(&[u8])) {
    let seeds: Vec<_> = seeds.into_iter().collect();
    for seed in &seeds {
        property(seed.as_ref());
    }
    #[cfg(fuzzing)]
    libfuzzer::run(&seeds, &property);
}

/// Like [`bytes`], for what is only ever given UTF-8.
pub fn text(seeds: impl IntoIterator<Item: AsRef<[u8]>>, property: impl Fn(&str)) {
    bytes(seeds, |input| property(&String::from_utf8_lossy(input)));
}
