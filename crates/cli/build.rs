//! Rebuilds the program when a preset changes.

fn main() {
    println!("cargo::rerun-if-changed=configs");
}
