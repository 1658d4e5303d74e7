//! Cooperative cancellation. Long loops call [`unwind_if_cancelled`], which unwinds once the thread's flag is set.
//!
//! A thread with no registered flag, as in the command line, is never cancelled.

use std::cell::OnceCell;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static THREAD_INTERRUPT: OnceCell<Interrupt> = const { OnceCell::new() };
}

/// A cancellation flag, shared by its clones.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

/// The panic payload with which a cancelled job unwinds.
pub struct Interrupted;

impl Interrupt {
    /// Registers this flag for the lifetime of the calling thread. Call it on every thread of a job's pool.
    pub fn register_current_thread(&self) {
        THREAD_INTERRUPT.with(|registered| _ = registered.set(self.clone()));
    }

    /// Sets the flag. Each registered thread unwinds at its next [`unwind_if_cancelled`].
    pub fn request_cancellation(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Unwinds with [`Interrupted`] if the thread's flag is set. Do not call it under a lock, which would be poisoned.
pub fn unwind_if_cancelled() {
    if THREAD_INTERRUPT.with(|registered| registered.get().is_some_and(|flag| flag.0.load(Ordering::Relaxed))) {
        resume_unwind(Box::new(Interrupted));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cancels_only_registered_threads() {
        let flag = Interrupt::default();
        flag.request_cancellation();
        unwind_if_cancelled();
        let registered_thread = std::thread::spawn(move || {
            flag.register_current_thread();
            unwind_if_cancelled();
        });
        assert!(registered_thread.join().unwrap_err().is::<Interrupted>());
    }
}
