//! The `calibrate` program, with the built-in models.

fn main() -> std::process::ExitCode {
    calibrate::main()
}
