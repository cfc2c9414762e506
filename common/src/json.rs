//! Judging JSON before it is parsed.

/// Two bytes of JSON can take a hundred once parsed, so the size alone does not bound memory.
pub fn has_more_values_than(max_values: usize, json: &[u8]) -> bool {
    if json.len() <= max_values {
        return false;
    }
    let (mut in_string, mut escaped) = (false, false);
    let mut separators = json.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        !in_string && matches!(byte, b',' | b'[' | b'{')
    });
    separators.nth(max_values).is_some()
}
