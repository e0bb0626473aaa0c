//! The benchmark. Start it with `tests/bench/run`, which gives it a network with no way out.

mod boot;
mod commands;
mod drift;
mod host;
mod lab;
mod large;
mod node;
mod playbooks;
mod trees;

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let only = Vec::from_iter(asked.iter().filter_map(|arg| arg.strip_prefix("way=")));
    let parts: [(&str, &(dyn Fn() + Sync)); 9] = [
        ("node", &|| node::run(&only)),
        ("trees", &trees::run),
        ("many-files", &trees::many_files),
        ("boot", &boot::run),
        ("playbooks", &playbooks::run),
        ("drift", &drift::run),
        ("large", &large::run),
        ("host", &host::run),
        ("commands", &commands::run),
    ];
    for (name, part) in parts {
        if asked.is_empty() || asked.iter().any(|wanted| wanted == name) {
            // A rig moves its thread into a network of its own.
            std::thread::scope(|scope| drop(scope.spawn(part)));
        }
    }
}
