//! Keeps what may be a credential out of messages and stored files.

/// A URL without its user, its password and its query.
pub(crate) fn bare_url(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let (rest, _) = split_query(scheme, rest);
    let host = rest.find('/').unwrap_or(rest.len());
    // In `abfss://container@account`, the user names the container.
    let user = rest[..host].rfind('@').filter(|_| !scheme.ends_with("abfs") && !scheme.ends_with("abfss"));
    format!("{scheme}://{}", &rest[user.map_or(0, |at| at + 1)..])
}

/// In a bucket, `?` is a wildcard unless `name=` follows it.
pub(crate) fn split_query<'a>(scheme: &str, rest: &'a str) -> (&'a str, Option<&'a str>) {
    let is_query = |after: &str| {
        let name = after.split_once('=').map(|(name, _)| name);
        scheme.contains("http") || name.is_some_and(|name| !name.is_empty() && !name.contains(['/', '.', '*', '?']))
    };
    let at = rest.match_indices('?').map(|(at, _)| at).find(|&at| is_query(&rest[at + 1..]));
    at.map_or((rest, None), |at| (&rest[..at], Some(&rest[at + 1..])))
}

/// The text with every URL in it made bare.
pub(crate) fn without_secrets(text: &str) -> String {
    let (mut safe, mut rest) = (String::new(), text);
    while let Some(at) = rest.find("://") {
        let start = rest[..at].trim_end_matches(|character: char| character.is_ascii_alphanumeric()).len();
        let is_end = |character: char| character.is_whitespace() || "\"'`<>".contains(character);
        let word =
            rest[start..].split(is_end).next().unwrap_or_default().trim_end_matches([',', ';', ':', ')', ']', '}']);
        let end = (start + word.len()).max(at + 3);
        safe = safe + &rest[..start] + &bare_url(&rest[start..end]);
        rest = &rest[end..];
    }
    safe + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_globs_stay() {
        let text = "{a: [https://me:p@ss@host/f.csv?sig=1,2&x=3, s3://b/day_?/h=1], b: 'az://c/d?sv=1'} # ://";
        assert_eq!(without_secrets(text), "{a: [https://host/f.csv, s3://b/day_?/h=1], b: 'az://c/d'} # ://");
    }
}
