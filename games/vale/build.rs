//! Has Cargo notice new files in the page's folder.

fn main() {
    println!("cargo::rerun-if-changed=web");
}
