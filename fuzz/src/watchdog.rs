//! Limits on CPU time. libFuzzer's own go by the wall clock, and so take a busy or suspended machine for a hang.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_process};
use rustix::time::{ClockId, clock_gettime};

/// One input that takes longer than this is a hang.
const INPUT_TIMEOUT_SECONDS: i64 = 10;

static INPUT_COUNT: AtomicU64 = AtomicU64::new(0);

pub fn count_input() {
    INPUT_COUNT.fetch_add(1, Ordering::Relaxed);
}

/// Ends the run after `FUZZ_SECONDS` of CPU time, if that is set, and crashes it on a hang.
pub fn start() {
    let budget = std::env::var("FUZZ_SECONDS").map_or(i64::MAX, |text| text.parse().expect("whole seconds"));
    std::thread::spawn(move || {
        let (mut input, mut since) = (0, 0);
        loop {
            std::thread::sleep(Duration::from_millis(500));
            let now = clock_gettime(ClockId::ProcessCPUTime).tv_sec;
            let current = INPUT_COUNT.load(Ordering::Relaxed);
            if current != input {
                (input, since) = (current, now);
            }
            assert!(now - since <= INPUT_TIMEOUT_SECONDS, "one input has taken over {INPUT_TIMEOUT_SECONDS} s");
            if now >= budget {
                // libFuzzer finishes its input, prints its totals and exits.
                kill_process(getpid(), Signal::USR1).expect("a process may signal itself");
            }
        }
    });
}
