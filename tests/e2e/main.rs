//! Tests of the real program and of the public API. They use no network and no published data.

mod bad_input;
mod baselines;
mod compare;
mod defaults;
mod devices;
mod fetch;
mod golden;
#[cfg(any(feature = "wgpu", feature = "cuda"))]
mod gpu;
mod guide;
mod leaks;
mod limits;
mod outputs;
mod own_logs;
mod recommend;
#[cfg(feature = "remote")]
mod remote;
mod reports;
mod request_time;
mod runs;
mod sandbox;
mod server;
mod stored;
mod study;
mod training;
