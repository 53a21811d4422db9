//! What a benchmark ran on, and how much memory it took.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use burn::tensor::Device;
use seqrec_kernels::is_cpu;
use sysinfo::{CpuRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

use crate::DeviceInfo;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);

pub(super) fn hardware(devices: &[Device]) -> String {
    let name = |device| {
        if !is_cpu(device) {
            let info = DeviceInfo::of(device);
            return info.hardware.unwrap_or(info.name);
        }
        let system =
            System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
        system
            .iter()
            .flat_map(System::cpus)
            .next()
            .map_or("unknown CPU", |cpu| cpu.brand().trim())
            .to_owned()
    };
    devices.iter().map(name).collect::<Vec<_>>().join(" + ")
}

pub(super) struct PeakMemory<'a> {
    devices: &'a [Device],
    device_bytes: Option<u64>,
    /// Dropping this ends the sampler.
    keep_sampling: Sender<()>,
    sampler: JoinHandle<u64>,
}

impl<'a> PeakMemory<'a> {
    pub fn start(devices: &'a [Device]) -> Self {
        let (keep_sampling, stop) = channel();
        let sampler = std::thread::spawn(move || {
            let (Ok(mut system), mut peak) = (System::new(), 0) else { return 0 };
            let own = sysinfo::Pid::from_u32(std::process::id());
            let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
            loop {
                system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, memory);
                peak = system.process(own).map_or(peak, |process| peak.max(process.memory()));
                if stop.recv_timeout(SAMPLE_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return peak;
                }
            }
        });
        Self { devices, device_bytes: None, keep_sampling, sampler }
    }

    /// Pools keep what they have reserved, so a look after a phase sees its peak.
    pub fn note_devices(&mut self) {
        let reserved = self.devices.iter().filter_map(Device::memory_pool_usage);
        let reserved = reserved.map(|usage| usage.bytes_reserved).reduce(|a, b| a + b);
        self.device_bytes = self.device_bytes.max(reserved);
    }

    /// The host's and the devices' peaks, in megabytes.
    pub fn finish(mut self) -> (f64, Option<f64>) {
        self.note_devices();
        drop(self.keep_sampling);
        let megabytes = |bytes| bytes as f64 / 1e6;
        (megabytes(self.sampler.join().unwrap_or_default()), self.device_bytes.map(megabytes))
    }
}
