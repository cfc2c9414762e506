//! The service's log file, where the system has no journal.

use std::{path::PathBuf, time::Duration};

use edgeward_common::private;

use crate::platform::service::LOG_FILE;

const MAX_LOG_BYTES: u64 = 8 << 20;
const LOOK_AT_LOG_EVERY: Duration = Duration::from_mins(10);

/// Empties the log file whenever it has grown large. It is open for appending, so writing goes on.
pub async fn keep_small(state_dir: PathBuf) {
    let log = state_dir.join(LOG_FILE);
    loop {
        if log.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
            let _ = private::open(&log).and_then(|log| log.set_len(0));
        }
        tokio::time::sleep(LOOK_AT_LOG_EVERY).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_log_of_a_service_that_never_restarts_stays_small() {
        let folder = tempfile::tempdir().unwrap();
        let log = private::open(&folder.path().join(LOG_FILE)).unwrap();
        tokio::spawn(keep_small(folder.path().to_owned()));
        for (grown_to, left) in [(MAX_LOG_BYTES, MAX_LOG_BYTES), (MAX_LOG_BYTES + 1, 0)] {
            log.set_len(grown_to).unwrap();
            tokio::time::sleep(LOOK_AT_LOG_EVERY * 2).await;
            assert_eq!(log.metadata().unwrap().len(), left);
        }
    }
}
