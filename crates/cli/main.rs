//! The `seqrec` program: arguments in, tables and JSON out. The work is in the libraries.

mod args;
mod audit;
mod commands;
mod comparison;
mod compute;
mod document;
mod interrupt;
mod output;
mod presets;
mod progress;
mod report;
mod request_time;
mod source;
mod tables;

use std::io;
use std::process::ExitCode;

use clap::Parser;

use crate::args::{Cli, Command};

// A step makes and frees hundreds of buffers. System allocators hand such sizes back to the
// kernel, and then pay for the page faults again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // The library turns Polars' panics on damaged files into errors, so they are not printed too.
    let printing = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !seqrec::data::files::is_panic_caught() {
            printing(panic);
        }
    }));
    let result = match Cli::parse().command {
        Command::Train(args) => commands::train::run(&args),
        Command::Evaluate(args) => commands::evaluate::run(&args),
        Command::Compare(args) => commands::compare::run(&args),
        Command::Study(args) => commands::study::run(&args),
        Command::DoesTimeHelp(args) => commands::study::does_time_help(&args),
        Command::Recommend(args) => commands::recommend::run(&args),
        Command::Similar(args) => commands::similar::run(&args),
        Command::Export(args) => commands::export::run(&args),
        Command::Completions { shell } => commands::completions::run(shell),
        Command::Inspect(args) => commands::inspect::run(&args),
        Command::Fetch(args) => commands::fetch::run(&args),
        Command::Models(args) => commands::models::run(&args),
        Command::Bench(args) => commands::bench::run(&args),
        Command::Check(args) => commands::check::run(&args),
        Command::ServeDevice(args) => commands::serve_device::run(&args),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    // The reader, such as `head`, has all that it wants.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    if error.is::<interrupt::Interrupted>() {
        output::note(&error);
        return ExitCode::from(interrupt::STATUS);
    }
    output::note(format_args!("error: {error:#}"));
    ExitCode::FAILURE
}
