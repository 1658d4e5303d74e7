//! Progress reporting for long jobs.

use std::sync::Mutex;

use crate::interrupt;

/// Receives the completed and the total amount of work, many times a second.
pub type ProgressCallback<'a> = &'a mut (dyn FnMut(u64, u64) + Send);

/// Sums the progress of several threads for one callback.
pub(crate) struct ProgressCounter<'a> {
    total: u64,
    state: Mutex<(u64, ProgressCallback<'a>)>,
}

impl<'a> ProgressCounter<'a> {
    pub fn new(total: u64, progress: ProgressCallback<'a>) -> Self {
        Self { total, state: Mutex::new((0, progress)) }
    }

    pub fn add(&self, amount: u64) {
        interrupt::unwind_if_cancelled();
        let (completed, progress) = &mut *self.state.lock().expect("the progress callback does not panic");
        *completed += amount;
        progress(*completed, self.total);
    }
}
