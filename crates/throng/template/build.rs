fn main() {
    // The page is in the binary, so a new file there needs a new build.
    println!("cargo::rerun-if-changed=web");
}
