//! Generates the C header under `OUT_DIR`. A test compares it with `include/nswatch.h`.

use std::{env, error::Error, path::PathBuf};

/// In the order in which the header should read.
const SOURCES: &[&str] = &[
    "codes",
    "boundary",
    "object",
    "options",
    "manager",
    "subscription",
    "reading",
    "calls",
    "routes",
    "billing",
    "archives",
    "limits",
    "customers",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/ffi");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    // nodelete: our threads may outlive a dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libnswatch.so.0,-z,nodelete");
    let builder =
        cbindgen::Builder::new().with_config(cbindgen::Config::from_file("cbindgen.toml")?);
    let builder = SOURCES.iter().fold(builder, |builder, name| {
        builder.with_src(format!("src/ffi/{name}.rs"))
    });
    builder
        .generate()?
        .write_to_file(PathBuf::from(env::var("OUT_DIR")?).join("nswatch.h"));
    Ok(())
}
