//! Sets the linker arguments of the Python extension.

fn main() {
    // Python's symbols are resolved at load time. Apple's linker needs this flag, which only maturin would add.
    if std::env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor == "apple") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-undefined,dynamic_lookup");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
