//! Hands the test's thread to libFuzzer.
#![allow(unsafe_code)]

use std::{
    cell::Cell,
    collections::BTreeSet,
    env,
    ffi::{CString, c_char, c_int},
    fs, ptr,
};

type Property<'a> = &'a dyn Fn(&[u8]);

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        argc: *mut c_int,
        argv: *mut *const *const c_char,
        callback: extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

thread_local! {
    /// Points to a [`Property`], since libFuzzer's callback has no argument for it.
    static PROPERTY: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

/// A panic can't leave this function, so it aborts, and libFuzzer saves the input.
extern "C" fn check(start: *const u8, length: usize) -> c_int {
    // SAFETY: libFuzzer calls this inside `run`, on its thread, with `length` bytes at `start`.
    let (property, input) = unsafe {
        (
            *PROPERTY.get().cast::<Property>(),
            std::slice::from_raw_parts(start, length),
        )
    };
    property(input);
    0
}

/// Works in the current folder, and ends the process when libFuzzer is done.
pub fn run(seeds: &[impl AsRef<[u8]>], property: Property) {
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).unwrap();
    }
    fs::write("words", dictionary(seeds)).unwrap();
    let flags = env::var("FUZZ_FLAGS").unwrap();
    let words: Vec<CString> = ["libFuzzer", "corpus", "-dict=words"]
        .into_iter()
        .chain(flags.lines())
        .map(|word| CString::new(word).unwrap())
        .collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    PROPERTY.set((&raw const property).cast());
    // SAFETY: the words, the pointers to them and the property all outlive the call.
    unsafe {
        LLVMFuzzerRunDriver(
            &mut (pointers.len() as c_int),
            &mut pointers.as_ptr(),
            check,
        )
    };
}

/// The seeds' words, for libFuzzer to insert whole. It takes none longer than 64 bytes.
fn dictionary(seeds: &[impl AsRef<[u8]>]) -> String {
    let words: BTreeSet<&[u8]> = seeds
        .iter()
        .flat_map(|seed| seed.as_ref().split(|byte| *byte == b' '))
        .filter(|word| word.len() < 62)
        // With an empty dictionary, libFuzzer quits at once.
        .chain([b"0".as_slice()])
        .collect();
    let line = |word: &[u8]| {
        let escaped: String = word.iter().map(|byte| format!("\\x{byte:02x}")).collect();
        format!("\" {escaped} \"\n")
    };
    words.into_iter().map(line).collect()
}
