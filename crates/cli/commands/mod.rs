//! One module for each command.

pub mod bench;
pub mod check;
pub mod compare;
pub mod completions;
pub mod evaluate;
pub mod export;
pub mod fetch;
pub mod inspect;
pub mod models;
pub mod recommend;
pub mod serve_device;
pub mod similar;
pub mod study;
pub mod train;
