//! Tests on real processes, the real kernel sandbox and real git.
#![allow(clippy::unwrap_used)]

mod files;
mod process;
mod sandbox;

/// The test harness owns `main`, so this runs before it and lets the binary serve as its own supervisor.
#[expect(unsafe_code)]
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn init() {
        muster_host::init();
    }
    init
};
