use super::*;

/// One length-delimited protobuf field.
fn field(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = vec![tag << 3 | 2];
    prost::encode_length_delimiter(parts.concat().len(), &mut bytes).unwrap();
    [bytes, parts.concat()].concat()
}

fn envelope(kind: &str, body: &[u8]) -> Vec<u8> {
    [
        b"k8s\0".to_vec(),
        field(1, &[&field(2, &[kind.as_bytes()])]),
        field(2, &[body]),
    ]
    .concat()
}

fn protobuf_object(name: &str) -> Vec<u8> {
    let annotation = field(12, &[&field(1, &[b"note"]), &field(2, &[&[0xff; 200]])]);
    field(1, &[&field(1, &[name.as_bytes()]), &annotation])
}

fn lists() -> [(Encoding, Vec<u8>); 2] {
    let json = r#"{"kind":"List","a\"items":[1],"x":{"items":[2]},"items" : [
        {"metadata":{"name":"a","labels":null,"annotations":{"note":"]}\"\\"}},"items":[{}]} ,
        {"metadata":{"name":"b"}}],"metadata":{"resourceVersion":"7","continue":"more"}}"#;
    let meta = field(1, &[&field(2, &[b"7"]), &field(3, &[b"more"])]);
    let items = [
        field(2, &[&protobuf_object("a")]),
        field(2, &[&protobuf_object("b")]),
    ]
    .concat();
    [
        (Encoding::Json, json.into()),
        (
            Encoding::Protobuf,
            envelope("NamespaceList", &[meta, items].concat()),
        ),
    ]
}

fn decode_list(
    encoding: Encoding,
    bytes: &[u8],
    chunk: usize,
) -> Result<(Vec<String>, Page), Failure> {
    let (mut decoder, mut names) = (ListDecoder::new(encoding), Vec::new());
    bytes.chunks(chunk).try_for_each(|chunk| {
        decoder.push(chunk, &mut |object| names.push(object.metadata.name))
    })?;
    Ok((names, decoder.finish()?))
}

#[test]
fn a_list_reads_the_same_in_chunks_of_any_size() {
    for (encoding, bytes) in lists() {
        for chunk in 1..=bytes.len() {
            let (names, page) = decode_list(encoding, &bytes, chunk).unwrap();
            assert_eq!(
                (names.join(","), &*page.resource_version, &*page.next),
                ("a,b".to_owned(), "7", "more")
            );
        }
    }
}

#[test]
fn a_list_cut_short_anywhere_never_passes_for_a_shorter_one() {
    for (encoding, bytes) in lists() {
        for length in 0..bytes.len() {
            assert!(
                decode_list(encoding, &bytes[..length], 64).is_err(),
                "{encoding:?} cut at {length}"
            );
        }
    }
}

#[test]
fn what_is_not_a_list_is_not_an_empty_one() {
    for json in [
        "{}",
        "[]",
        r#"{"kind":"Status","metadata":{}}"#,
        r#"{"metadata":{"resourceVersion":"1"}}"#,
        r#"{"metadata":{"resourceVersion":"1"},"items":[null]}"#,
        r#"{"metadata":{"resourceVersion":"1"},"items":[{}]}"#,
        r#"{"metadata":{"resourceVersion":"1"},"\u0069tems":[{"metadata":{"name":"a"}}]}"#,
    ] {
        assert!(
            decode_list(Encoding::Json, json.as_bytes(), 64).is_err(),
            "{json}"
        );
    }
    let empty = br#"{"metadata":{"resourceVersion":"1"},"items":null}"#;
    assert_eq!(decode_list(Encoding::Json, empty, 64).unwrap().0.len(), 0);
}

#[test]
fn a_protobuf_watch_gives_events_and_errors_byte_by_byte() {
    let frame = |kind: &str, object: Vec<u8>| {
        let event = [
            field(1, &[kind.as_bytes()]),
            field(2, &[&field(1, &[&object])]),
        ]
        .concat();
        [
            u32::try_from(event.len()).unwrap().to_be_bytes().to_vec(),
            event,
        ]
        .concat()
    };
    let gone = [field(3, &[b"too old"]), vec![6 << 3, 0x9a, 0x03]].concat();
    let stream = [
        frame("DELETED", envelope("Namespace", &protobuf_object("a"))),
        frame("ERROR", envelope("Status", &gone)),
    ];
    let mut decoder = WatchDecoder::new(Encoding::Protobuf);
    let events: Vec<_> = (stream.concat().into_iter())
        .filter_map(|byte| {
            decoder.push(&[byte]);
            decoder.next_event().transpose()
        })
        .collect();
    assert!(matches!(&events[0], Ok(WatchEvent::Deleted(object)) if object.metadata.name == "a"));
    assert_eq!(
        (events.len(), events[1].as_ref().unwrap_err().code()),
        (2, Some(410))
    );
}

#[test]
fn an_object_over_the_limit_is_refused_before_it_is_read() {
    let mut watch = WatchDecoder::new(Encoding::Protobuf);
    watch.push(&[0x7f, 0, 0, 0]);
    assert!(matches!(watch.next_event(), Err(Failure::TooLarge(_))));
    let list = [
        &b"k8s\0\x12\xff\xff\xff\xff\x07"[..],
        b"\x12\xff\xff\xff\x7f",
    ]
    .concat();
    assert!(matches!(
        decode_list(Encoding::Protobuf, &list, 64),
        Err(Failure::TooLarge(_))
    ));
}
