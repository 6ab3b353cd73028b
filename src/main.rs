//! The `lakewarden` binary.

fn main() -> std::process::ExitCode {
    lakewarden::cli::main()
}
