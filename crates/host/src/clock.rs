//! Timers that count only the time during which this process was running.

use std::time::Duration;

const STEP: Duration = Duration::from_secs(5);

/// Waits for `duration` of waking time.
///
/// The monotonic clock stops while a laptop sleeps, but not always while a virtual machine or a process is
/// suspended. Waiting in steps makes any such gap count as one step at most.
pub async fn sleep(duration: Duration) {
    let mut left = duration;
    while !left.is_zero() {
        let step = left.min(STEP);
        tokio::time::sleep(step).await;
        left -= step;
    }
}

/// Runs `work` for at most `duration` of waking time; `None` means that the time ran out.
pub async fn timeout<T>(duration: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        value = work => Some(value),
        () = sleep(duration) => None,
    }
}
