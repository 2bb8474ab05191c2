//! Rebuilds the crate when a probe or a workload changes.

fn main() {
    // The suite is compiled into the program.
    println!("cargo::rerun-if-changed=suite");
}
