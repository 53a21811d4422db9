//! One module for each command.

pub mod evaluate;
pub mod fetch;
pub mod inspect;
pub mod models;
pub mod recommend;
pub mod train;
