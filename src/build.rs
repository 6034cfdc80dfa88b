//! `include_dir!` does not notice that a folder has gained a file.

fn main() {
    println!("cargo::rerun-if-changed=kernels\ncargo::rerun-if-changed=inputs");
}
