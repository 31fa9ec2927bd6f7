//! Processes, the sandbox and git.
