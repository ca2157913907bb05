//! Wording that messages share.

use std::fmt::Display;

/// `did you mean …?` with the nearest of `known`, or else a list of them.
pub fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let known: Vec<&str> = known.into_iter().collect();
    match nearest(given, &known) {
        Some(name) => Some(format!("did you mean `{name}`?")),
        None if known.is_empty() => None,
        None => Some(format!("choose from {}", quoted_list(&known))),
    }
}

/// The one of `known` that `given` most likely misspells, if any is near enough.
pub fn nearest<'a>(given: &str, known: &[&'a str]) -> Option<&'a str> {
    // The distance is quadratic, and a name that long is no slip of the hand.
    let folded = |name: &str| name.chars().take(200).flat_map(char::to_lowercase).collect::<String>();
    let given: String = folded(given);
    let likeness = |name: &str| {
        let name = folded(name);
        let contained = given.len().min(name.len()) >= 3 && (name.contains(&given) || given.contains(&name));
        strsim::normalized_damerau_levenshtein(&given, &name) + if contained { 0.4 } else { 0.0 }
    };
    let (best, name) = known.iter().rev().map(|name| (likeness(name), *name)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    (best >= 0.5).then_some(name)
}

/// The first names in backticks, and how many more there are.
pub fn quoted_list(names: &[impl Display]) -> String {
    // Enough for the names of all steps.
    const SHOWN: usize = 32;
    let shown = names.iter().take(SHOWN).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 file`, `2,000 rows`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// A user's name as one part of a file name. What a path would read as structure is percent-encoded.
pub fn file_name_part(name: &str) -> String {
    const LONGEST: usize = 200;
    let mut part = String::new();
    for character in name.chars() {
        if part.len() > LONGEST {
            return format!("{part}%~{:016x}", xxhash_rust::xxh3::xxh3_64(name.as_bytes()));
        }
        match character {
            '/' | '\\' | '%' | '\0'..='\x1f' => part.push_str(&format!("%{:02X}", character as u32)),
            _ => part.push(character),
        }
    }
    part
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_the_nearest_name_or_lists_them() {
        assert_eq!(suggestion("treshold", ["max_size", "freq_threshold"]).unwrap(), "did you mean `freq_threshold`?");
        assert_eq!(suggestion("c1", ["I1", "C1", "C10"]).unwrap(), "did you mean `C1`?");
        assert_eq!(suggestion("zebra", ["min", "max"]).unwrap(), "choose from `min`, `max`");
    }

    #[test]
    fn names_stay_within_one_file_name() {
        assert_eq!(file_name_part("../a%2Fb é"), "..%2Fa%252Fb é");
        let long = file_name_part(&"é".repeat(300));
        let longer = file_name_part(&"é".repeat(301));
        assert!(long != longer && longer.len() < 230);
    }
}
