//! Ends work that is told to stop, runs out of time, or has gone idle.

use std::sync::Mutex;
use std::time::Duration;

use muster_host::clock;
use muster_host::process::Handle;
use muster_protocol::{Failure, FailureKind, Span};
use tokio_util::sync::CancellationToken;

use super::{Halt, Task};
use crate::lock;
use crate::transcript::Transcript;

const IDLE_TIMEOUT: Span = Span::minutes(10);
/// How many times in a row the work must be found idle.
const LOOKS: u32 = 5;

/// Its timers count waking time only, so a laptop's sleep fails nothing.
pub struct Watchdog {
    stop: CancellationToken,
    transcript: std::sync::Arc<Transcript>,
    timeout: Span,
    idle_timeout: Span,
    processes: Mutex<Vec<Handle>>,
}

impl Watchdog {
    pub fn new(task: &Task, timeout: Span) -> Self {
        let idle_timeout = task.worker.config.idle_timeout.unwrap_or(IDLE_TIMEOUT);
        let (stop, transcript) = (task.stop.clone(), task.transcript.clone());
        Self { stop, transcript, timeout, idle_timeout, processes: Mutex::default() }
    }

    /// Counts the CPU use of this process and its descendants as activity.
    pub fn follow(&self, process: Handle) {
        let mut processes = lock(&self.processes);
        processes.retain(|process| process.exited().is_none());
        processes.push(process);
    }

    /// Waits until the work must end, and says why.
    pub async fn alarm(&self) -> Halt {
        let message = tokio::select! {
            biased;
            () = self.stop.cancelled() => return Halt::Interrupted,
            () = clock::sleep(self.timeout.0) => {
                format!("timed out after {}; raise its `timeout` if it needs longer", self.timeout)
            }
            () = self.idle() => format!(
                "was idle for {}, with no output and no CPU use; raise `idle_timeout` in config.toml if that is expected",
                self.idle_timeout
            ),
        };
        Halt::Failed(Failure::new(FailureKind::Timeout, message))
    }

    async fn idle(&self) {
        let period = self.idle_timeout.0 / LOOKS;
        let (mut output, mut cpu, mut idle_looks) = (self.transcript.activity(), Duration::ZERO, 0);
        while idle_looks < LOOKS {
            clock::sleep(period).await;
            let now = (self.transcript.activity(), self.cpu_time());
            // A program that only waits still wakes for its own timers.
            let has_worked = now.0 != output || now.1.abs_diff(cpu) > period / 100;
            idle_looks = if has_worked { 0 } else { idle_looks + 1 };
            (output, cpu) = now;
        }
    }

    fn cpu_time(&self) -> Duration {
        lock(&self.processes).iter().filter(|process| process.exited().is_none()).map(Handle::cpu_time).sum()
    }
}
