//! Lists that were saved as text: by JSON, by Python as `['a', None]`, or by NumPy as `[1 2]`.

use std::borrow::Cow;

/// The items of a list, with `None` for null. An item that is a list itself stays text.
///
/// With `splits_at_spaces`, spaces end a bare item as commas do. That suits numbers, but not `[New York]`.
pub(super) fn items(text: &str, splits_at_spaces: bool) -> Option<Vec<Option<Cow<'_, str>>>> {
    let mut rest = text.trim().strip_prefix('[')?.strip_suffix(']')?.trim();
    let mut all = Vec::new();
    while !rest.is_empty() {
        let (item, after) = if rest.starts_with(['\'', '"']) {
            let (item, after) = quoted(rest)?;
            // Without this check, `['a' ... 'z']`, which NumPy has cut short, would pass for a whole list.
            if !after.trim_start().chars().next().is_none_or(|next| ",'\"".contains(next))
                && after_null(after.trim_start()).is_none()
            {
                return None;
            }
            (Some(item), after)
        } else if let Some(after) = after_null(rest) {
            (None, after)
        } else {
            let (item, after) = rest.split_at(bare_length(rest, splits_at_spaces)?);
            let item = item.trim_end();
            let is_null = item.eq_ignore_ascii_case("null") || item == "None" || item == "nan";
            ((!is_null).then_some(Cow::Borrowed(item)), after)
        };
        all.push(item);
        let after = after.trim_start();
        rest = after.strip_prefix(',').unwrap_or(after).trim_start();
    }
    Some(all)
}

/// What follows a null that NumPy has written among texts, as in `['a' None 'b']`. `[None of these]` has none.
fn after_null(text: &str) -> Option<&str> {
    const NULLS: [&str; 2] = ["None", "nan"];
    let after = NULLS.iter().find_map(|word| text.strip_prefix(word))?;
    let is_item = |next: &str| next.starts_with(['\'', '"']) || NULLS.contains(&next);
    (after.is_empty()
        || (after.starts_with(char::is_whitespace) && after.split_whitespace().next().is_some_and(is_item)))
    .then_some(after)
}

/// Up to the first comma outside brackets. `None` if the brackets do not match.
fn bare_length(text: &str, splits_at_spaces: bool) -> Option<usize> {
    let mut depth = 0usize;
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        match next {
            ',' if depth == 0 => break,
            _ if depth == 0 && splits_at_spaces && next.is_whitespace() => break,
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.checked_sub(1)?,
            '\'' | '"' if depth > 0 => {
                rest = quoted(rest)?.1;
                continue;
            }
            _ => {}
        }
        rest = &rest[next.len_utf8()..];
    }
    (depth == 0).then_some(text.len() - rest.len())
}

/// The text within the quotes that `text` starts with, and what follows them.
fn quoted(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let (quote, inside) = text.split_at(1);
    let mut is_escaped = false;
    let length = inside.bytes().position(|byte| {
        let ends = !is_escaped && byte == quote.as_bytes()[0];
        is_escaped = !is_escaped && byte == b'\\';
        ends
    })?;
    let item = &inside[..length];
    let item = if !item.contains('\\') {
        Cow::Borrowed(item)
    } else {
        // Only JSON writes a character as two halves.
        Cow::Owned(serde_json::from_str(&text[..length + 2]).ok().or_else(|| unescaped(item))?)
    };
    Some((item, &inside[length + 1..]))
}

/// With Python's escapes undone.
fn unescaped(text: &str) -> Option<String> {
    let mut plain = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            plain.push(character);
            continue;
        }
        let escaped = characters.next()?;
        let mut coded = |digits: usize| {
            char::from_u32(u32::from_str_radix(&characters.by_ref().take(digits).collect::<String>(), 16).ok()?)
        };
        plain.push(match escaped {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'x' => coded(2)?,
            'u' => coded(4)?,
            'U' => coded(8)?,
            other => other,
        });
    }
    Some(plain)
}
