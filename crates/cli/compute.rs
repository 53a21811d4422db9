//! Choosing devices and threads.

use std::panic;

use anyhow::Result;
use clap::{Args, ValueEnum};
use seqrec::kernels::Instructions;
use seqrec::{Device, DeviceError, DeviceInfo, Unavailable};

use crate::output::note;

/// How the names of the threads that compile and launch kernels begin.
const DEVICE_THREAD: &str = "DSD-";

#[derive(Args)]
pub struct ComputeArgs {
    /// cpu, wgpu[:N], cuda[:N], remote:HOST:PORT[/N], or auto for the best real device that is
    /// built in. A list such as cuda:0,cuda:1 shares each training batch
    #[arg(long, env = "SEQREC_DEVICE", default_value = "auto")]
    device: String,
    #[command(flatten)]
    threads: ThreadArgs,
}

impl ComputeArgs {
    /// Runs `work` with the chosen devices, of which there is at least one.
    pub fn install(&self, work: impl FnOnce(&[Device]) -> Result<()> + Send) -> Result<()> {
        self.threads.install(|| work(&open(&self.device)?))
    }

    /// The same for work that is not shared among devices.
    pub fn install_one(&self, work: impl FnOnce(&Device) -> Result<()> + Send) -> Result<()> {
        self.install(|devices| {
            let only = if devices.len() > 1 { " alone; only training is shared" } else { "" };
            note(format_args!("Running on {}{only}.", DeviceInfo::of(&devices[0])));
            work(&devices[0])
        })
    }
}

#[derive(Args)]
pub struct ThreadArgs {
    /// How many threads to use [default: one for each core]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The widest vector instructions that the CPU may use
    #[arg(long, env = "SEQREC_INSTRUCTIONS", default_value = "widest")]
    instructions: Limit,
}

#[derive(Clone, Copy, ValueEnum)]
enum Limit {
    Widest,
    Avx2,
    Portable,
}

impl ThreadArgs {
    /// Runs `work` inside a pool of the chosen size. From inside the pool, parallel sections need
    /// no hand-over to another thread.
    pub fn install(&self, work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
        match self.instructions {
            Limit::Widest => Instructions::Widest.set(),
            Limit::Avx2 => Instructions::Avx2.set(),
            Limit::Portable => Instructions::Portable.set(),
        }
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads.unwrap_or(0).into());
        // The global pool's threads never end. One that has used a graphics driver would clean up
        // after it while the process exits, and Mesa then frees memory twice.
        pool.stack_size(8 << 20).build_global()?;
        rayon::scope(|_| work())
    }
}

/// Opens a list of devices. The library turns a driver's panic into an error, so it is not printed.
pub fn open(list: &str) -> Result<Vec<Device>, Unavailable> {
    let printing = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let devices = seqrec::devices_named(list);
    panic::set_hook(Box::new(move |panic| {
        // CubeCL would drop the launch and go on, and results would be whatever was in memory.
        if std::thread::current().name().is_some_and(|name| name.starts_with(DEVICE_THREAD)) {
            let cause = DeviceError::of(panic.payload_as_str().unwrap_or("no reason was given"));
            note(format_args!("error: {cause}. Use another --device; --resume continues a run"));
            std::process::exit(1);
        }
        printing(panic);
    }));
    devices
}

/// Devices with their hardware.
pub fn describe(devices: &[Device]) -> String {
    let described = devices.iter().map(|device| DeviceInfo::of(device).to_string());
    described.collect::<Vec<_>>().join(" and ")
}
