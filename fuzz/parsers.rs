//! The parsers that we wrote: list and watch splitters, selectors, and the profile's quantities.
#![no_main]

use libfuzzer_sys::fuzz_target;
use nswatch::internals::{
    DesiredState, Encoding, ListDecoder, Object, Profile, Selector, WatchDecoder, printable,
};
use serde_json::{Value, json};

fn list(encoding: Encoding, bytes: &[u8], chunk: usize) -> Option<Vec<Object>> {
    let (mut decoder, mut objects) = (ListDecoder::new(encoding), Vec::new());
    bytes
        .chunks(chunk)
        .try_for_each(|chunk| decoder.push(chunk, &mut |object| objects.push(object)))
        .ok()?;
    decoder.finish().ok().map(|_| objects)
}

fn watch(encoding: Encoding, bytes: &[u8], chunk: usize) -> Vec<String> {
    let (mut decoder, mut events) = (WatchDecoder::new(encoding), Vec::new());
    for chunk in bytes.chunks(chunk) {
        decoder.push(chunk);
        while let Some(event) = decoder.next_event().transpose() {
            let Ok(event) = event else { return events };
            events.push(format!("{event:?}"));
        }
    }
    events
}

fuzz_target!(|bytes: &[u8]| {
    // How the network cuts an answer must not change what it says.
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        assert_eq!(list(encoding, bytes, 3), list(encoding, bytes, usize::MAX));
        assert_eq!(
            watch(encoding, bytes, 3),
            watch(encoding, bytes, usize::MAX)
        );
    }
    // A list that we accept has the items that a whole-document parser finds.
    if let (Some(objects), Ok(whole)) = (
        list(Encoding::Json, bytes, 7),
        serde_json::from_slice::<Value>(bytes),
    ) {
        assert_eq!(objects.len(), whole["items"].as_array().map_or(0, Vec::len));
    }

    let text = String::from_utf8_lossy(bytes);
    assert!(!printable(&text).contains(char::is_control));
    if let Ok(selector) = Selector::parse(&text) {
        assert_eq!(Selector::parse(&selector.to_string()), Ok(selector));
    }
    let profile = json!({
        "version": 1, "fissionNamespace": "fission", "bindings": [{"role": "router", "serviceAccount": "r"}],
        "isolation": {"resourceQuota": {"hard": {"pods": text}}},
    });
    drop(Profile::parse(&profile.to_string()).map(DesiredState::new));
});
