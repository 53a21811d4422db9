//! Stopping on Ctrl-C, with everything on disk.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{fmt, io};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// By convention, 128 plus the number of SIGINT.
pub const STATUS: u8 = 130;

/// The user stopped the work. The text says how to continue it.
#[derive(Debug)]
pub struct Interrupted(pub String);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Interrupted. {}", self.0)
    }
}

impl std::error::Error for Interrupted {}

/// The first signal sets the flag, and one that finds it set ends the program. SIGHUP is left alone,
/// so that `nohup` works.
pub fn on_signals() -> io::Result<Arc<AtomicBool>> {
    let interrupt = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, STATUS.into(), Arc::clone(&interrupt))?;
        flag::register(signal, Arc::clone(&interrupt))?;
    }
    Ok(interrupt)
}
