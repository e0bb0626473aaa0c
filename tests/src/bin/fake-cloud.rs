//! Runs the fake cloud until it is killed, and prints the variables that lead an author to it.

use std::net::TcpListener;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use bootpack_tests::cloud::Cloud;

const USAGE: &str = "usage: fake-cloud ADDRESS [--bucket NAME]...";

fn main() -> Result<()> {
    let mut args = env::args().skip(1);
    let cloud = Cloud::start_on(TcpListener::bind(args.next().context(USAGE)?).context(USAGE)?);
    while let Some(flag) = args.next() {
        ensure!(flag == "--bucket", USAGE);
        cloud.create_bucket(&args.next().context(USAGE)?);
    }
    cloud.author_env().iter().for_each(|(name, value)| println!("export {name}={value}"));
    loop {
        thread::park();
    }
}
