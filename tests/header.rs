//! The committed headers are what cbindgen makes of the source.

use std::{env, fs, path::Path};

#[test]
fn the_committed_headers_have_not_drifted() {
    let generated = include_str!(concat!(env!("OUT_DIR"), "/nswatch.h"));
    assert!(
        generated.contains("nsw_open("),
        "cbindgen found no functions"
    );
    for copy in ["include/nswatch.h", "go/native/nswatch.h"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(copy);
        if env::var_os("NSWATCH_WRITE_HEADER").is_some() {
            fs::write(&path, generated).unwrap();
        }
        assert!(
            fs::read_to_string(&path).unwrap() == generated,
            "{copy} is out of date: run `make header`"
        );
    }
}
