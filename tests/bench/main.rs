//! The benchmark. Start it with `tests/bench/run`, which gives it a network with no way out.

mod boot;
mod day_two;
mod host;
mod lab;
mod large;
mod node;
mod playbooks;
mod rivals;
mod trees;

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let wanted = |part: &str| asked.is_empty() || asked.iter().any(|name| name == part);
    if wanted("node") {
        let only = asked.iter().filter_map(|arg| Some(arg.strip_prefix("way=")?.to_owned()));
        let only = Vec::from_iter(only);
        // The rig moves its thread into a network of its own.
        std::thread::spawn(move || node::run(&only)).join().unwrap();
    }
    if wanted("boot") || wanted("rivals") {
        boot::run(wanted("rivals"));
    }
    if wanted("last-release") {
        day_two::against_the_last_release();
    }
    if wanted("playbooks") {
        playbooks::run();
    }
    if wanted("day-two") {
        day_two::run();
    }
    if wanted("trees") {
        trees::run();
    }
    if wanted("large") {
        large::run();
    }
    if wanted("host") {
        // The disk may still be discarding the large files.
        nix::unistd::sync();
        host::run();
    }
}
