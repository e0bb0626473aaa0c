use std::process::ExitCode;

fn main() -> ExitCode {
    bootpack::cli::main()
}
