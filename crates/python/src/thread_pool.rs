//! Runs a job on a thread pool, and cancels it on Ctrl-C.
//!
//! Rayon's global pool is never used: a forked child would inherit it without its threads, and deadlock.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use bagwatch_engine::interrupt::Interrupt;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::convert::create_exception;

const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The stack size of a main thread, on which the command line parses its inputs.
const STACK_BYTES: usize = 8 << 20;

/// A thread pool that serves one job at a time, so that cancellation affects only that job.
struct JobPool {
    threads: ThreadPool,
    interrupt: Interrupt,
    process_id: u32,
}

/// Locked only under the GIL, so that a fork never copies a locked mutex.
fn lock_idle_pools(_: Python) -> MutexGuard<'static, Vec<JobPool>> {
    static IDLE_POOLS: Mutex<Vec<JobPool>> = Mutex::new(Vec::new());
    IDLE_POOLS.lock().expect("nothing panics under this lock")
}

impl JobPool {
    fn acquire(py: Python) -> PyResult<Self> {
        let process_id = std::process::id();
        while let Some(pool) = lock_idle_pools(py).pop() {
            if pool.process_id == process_id {
                return Ok(pool);
            }
            // The pool's threads exist only in the parent process, and dropping it would signal them.
            std::mem::forget(pool);
        }
        let interrupt = Interrupt::default();
        let flag = interrupt.clone();
        let threads = ThreadPoolBuilder::new()
            .stack_size(STACK_BYTES)
            .start_handler(move |_| flag.register_current_thread())
            .build();
        Ok(Self { threads: threads.map_err(|error| PyOSError::new_err(error.to_string()))?, interrupt, process_id })
    }
}

/// Runs `job` without the GIL. If a signal handler raises, this returns once the job has stopped.
pub fn run_detached<T: Send>(py: Python, job: impl FnOnce() -> bagwatch_api::Result<T> + Send) -> PyResult<T> {
    let pool = JobPool::acquire(py)?;
    let result = py.detach(|| {
        let (sender, receiver) = channel();
        pool.threads.in_place_scope(|scope| {
            scope.spawn(move |_| _ = sender.send(catch_unwind(AssertUnwindSafe(job))));
            loop {
                match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
                    Ok(result) => return PyResult::Ok(result),
                    Err(RecvTimeoutError::Disconnected) => unreachable!("the job always sends its result"),
                    Err(RecvTimeoutError::Timeout) => Python::try_attach(|py| py.check_signals())
                        .transpose()
                        .inspect_err(|_| pool.interrupt.request_cancellation())?,
                };
            }
        })
    })?;
    lock_idle_pools(py).push(pool);
    result.unwrap_or_else(|panic| resume_unwind(panic)).map_err(|error| create_exception(py, &error))
}
