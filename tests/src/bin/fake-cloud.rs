//! Runs the fake cloud until it is killed, and prints the variables that lead an author to it.

use std::net::TcpListener;
use std::path::Path;
use std::{env, fs, thread};

use anyhow::{Context, Result, bail};
use bootpack_tests::cloud::Cloud;

const USAGE: &str = "usage: fake-cloud ADDRESS [--listen ADDRESS] [--bucket NAME[=FOLDER]] \
                     [--attribute KEY=FILE] [--instance-id NUMBER]...";

fn main() -> Result<()> {
    let mut args = env::args().skip(1);
    let cloud = Cloud::start_on(TcpListener::bind(args.next().context(USAGE)?).context(USAGE)?);
    while let Some(flag) = args.next() {
        let value = args.next().context(USAGE)?;
        match (flag.as_str(), value.split_once('=')) {
            ("--listen", _) => cloud.vm().serve(TcpListener::bind(&value)?),
            ("--bucket", None) => cloud.create_bucket(&value),
            ("--bucket", Some((name, folder))) => {
                cloud.create_bucket(name);
                load(&cloud, &format!("gs://{name}"), Path::new(folder))?;
            }
            ("--attribute", Some((key, file))) => {
                cloud.vm().set_attribute(key, &fs::read_to_string(file)?);
            }
            ("--instance-id", _) => {
                let id = value.parse()?;
                cloud.vm().edit(|vm| vm.id = id);
            }
            _ => bail!(USAGE),
        }
    }
    cloud.author_env().iter().for_each(|(name, value)| println!("export {name}={value}"));
    loop {
        thread::park();
    }
}

fn load(cloud: &Cloud, url: &str, path: &Path) -> Result<()> {
    if path.is_file() {
        cloud.put_file(url, path);
        return Ok(());
    }
    for entry in fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))? {
        let entry = entry?;
        load(cloud, &format!("{url}/{}", entry.file_name().display()), &entry.path())?;
    }
    Ok(())
}
