//! `seqrec serve-device`.

use anyhow::Result;
use clap::Args;

#[derive(Args)]
pub struct ServeArgs {
    /// The devices to serve, such as cuda:0,cuda:1. Clients number them from 0
    #[arg(long, default_value = "auto")]
    device: String,
    /// Where to listen. Anyone who can reach it can use the devices, so prefer an SSH tunnel to
    /// any address but loopback
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:3000")]
    listen: String,
}

#[cfg(feature = "remote")]
pub fn run(args: &ServeArgs) -> Result<()> {
    use anyhow::Context;

    use crate::compute::{describe, open};
    use crate::output::note;

    let devices = open(&args.device)?;
    let listener = std::net::TcpListener::bind(&args.listen)
        .with_context(|| format!("cannot listen on {}", args.listen))?;
    let address = listener.local_addr()?;
    note(format_args!("Serving {} as --device remote:{address}", describe(&devices)));
    if !address.ip().is_loopback() {
        note("Note: there is no authentication, so anyone who can reach this port can use them.");
    }
    Ok(seqrec::serve_devices(&devices, listener)?)
}

#[cfg(not(feature = "remote"))]
pub fn run(_: &ServeArgs) -> Result<()> {
    anyhow::bail!("this build cannot serve devices: build it with `--features remote`")
}
