//! A wall clock that a test can set. libfaketime shifts it for the programs of one `World` alone.

use super::{World, program};

impl World {
    /// For every command from now on. The clock starts right.
    pub fn with_own_clock(&mut self) -> &mut Self {
        let library = std::process::Command::new(program("faketime"))
            .args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])
            .output();
        let (library, file) = (library.unwrap().stdout, self.dir.join("clock"));
        self.set_clock("+0");
        self.set("LD_PRELOAD", String::from_utf8(library).unwrap().trim())
            .set("FAKETIME_TIMESTAMP_FILE", file)
            .set("FAKETIME_NO_CACHE", "1")
            .set("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .set("NO_FAKE_STAT", "1")
    }

    /// An offset from the right time, such as `+5y` or `-3d`. It holds at once.
    pub fn set_clock(&self, offset: &str) {
        let next = self.write(self.dir.join("next"), offset);
        std::fs::rename(next, self.dir.join("clock")).unwrap();
    }
}
