//! Paths of calls to the router.

/// Whether the router, which decodes a path and then cleans it, would go somewhere else.
pub(crate) fn has_dot_segment(path: &str) -> bool {
    let path = path.split(['?', '#']).next().unwrap_or_default();
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    decoded.split('/').any(|part| matches!(part, "." | ".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dot_segments_are_found_in_any_spelling_but_not_in_a_query() {
        for path in ["/a/../b", "/a/..", "/a/%2E%2e/b", "/a%2f..%2Fb", "/a/./b?c"] {
            assert!(has_dot_segment(path), "{path}");
        }
        for path in ["/a/b", "/a/..b", "/a/v1.2", "/a?next=/../b", ""] {
            assert!(!has_dot_segment(path), "{path}");
        }
    }
}
