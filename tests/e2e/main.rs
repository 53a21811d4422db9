//! Tests of the real program and of the public API. They use no network and no published data.

mod bad_input;
mod fetch;
mod golden;
mod leaks;
mod recommend;
mod runs;
mod sandbox;
mod server;
mod stored;
mod training;
