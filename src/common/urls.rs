//! Finds and redacts credentials in URLs and locations.
//!
//! This module does not use a URL parser, because the texts that matter most are those that a
//! parser rejects or misreads, such as `s3a://key:secret/rest@bucket`.

use std::borrow::Cow;
use std::ops::Range;

pub const REDACTED: &str = "[redacted]";

/// In these schemes the authority is a bucket or a container, so a colon never starts a port.
const SCHEMES_WITHOUT_PORTS: [&str; 9] = [
    "s3", "s3a", "s3n", "gs", "gcs", "abfs", "abfss", "wasb", "wasbs",
];

fn is_credential_parameter(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let endings = [
        "secret",
        "token",
        "password",
        "passwd",
        "pwd",
        "credential",
        "signature",
        "key",
        "assertion",
    ];
    // PostgreSQL's `sslkey` is the path of a file.
    (endings.iter().any(|ending| name.ends_with(ending)) && name != "sslkey")
        || ["sig", "code", "pass", "auth", "authorization"].contains(&name.as_str())
}

/// Returns the range of the userinfo (the text between `://` and `@`) if it contains a credential.
///
/// A user name without a password counts as a credential only in HTTP, where it may be a token.
fn userinfo_range(url: &str) -> Option<Range<usize>> {
    let (scheme, rest) = url
        .split_once("://")
        .filter(|(scheme, _)| !scheme.contains(['/', '@']))?;
    let start = scheme.len() + "://".len();
    let scheme = scheme.to_ascii_lowercase();
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let after_colon = host
        .rsplit(']')
        .next()
        .and_then(|host| host.split_once(':'))
        .map(|(_, port)| port);
    let is_port = |text: &str| {
        let first = text.split(',').next().unwrap_or_default();
        first.parse::<u16>().is_ok() && !SCHEMES_WITHOUT_PORTS.contains(&scheme.as_str())
    };
    // A slash in a password ends the authority early. The start of the password then appears where
    // a port is expected.
    let path = rest[authority.len()..]
        .split('?')
        .next()
        .unwrap_or_default();
    let is_database_with_at_sign = scheme.contains("postgres") && path.contains('@');
    let is_authority_truncated =
        after_colon.is_some_and(|text| !is_port(text) || is_database_with_at_sign);
    let has_password = user.contains(':');
    let length = if is_authority_truncated || has_password {
        rest.rfind('@')?
    } else if !user.is_empty() && scheme.starts_with("http") {
        user.len()
    } else {
        return None;
    };
    Some(start..start + length)
}

/// Returns the range of the value of each query parameter that is a credential.
fn credential_value_ranges(url: &str) -> Vec<Range<usize>> {
    let mut values = Vec::new();
    let Some(question_mark) = url.find('?') else {
        return values;
    };
    let mut start = question_mark + 1;
    for parameter in url[start..].split('&') {
        if let Some((name, value)) = parameter.split_once('=')
            && is_credential_parameter(name)
            && !value.is_empty()
        {
            values.push(start + name.len() + 1..start + parameter.len());
        }
        start += parameter.len() + 1;
    }
    values
}

/// Returns the passwords and tokens in a URL, without decoding them.
pub fn credentials_in(url: &str) -> Vec<&str> {
    if !url.contains(":/") {
        return Vec::new();
    }
    let userinfo = userinfo_range(url).map(|range| &url[range]);
    // The userinfo extends to the last `@`. If that one is in the path, the real password ends at
    // the first `@`, so both readings are returned.
    let up_to_first_at_sign = userinfo.and_then(|userinfo| Some(userinfo.split_once('@')?.0));
    let readings = userinfo.into_iter().chain(up_to_first_at_sign);
    let passwords = readings.map(|user| match user.split_once(':') {
        Some((name, "")) if url.starts_with("http") => name,
        Some((_, password)) => password,
        None => user,
    });
    let values = credential_value_ranges(url)
        .into_iter()
        .map(|range| &url[range]);
    passwords
        .chain(values)
        .filter(|credential| !credential.is_empty())
        .collect()
}

/// Replaces the credentials in one URL or location with `[redacted]`.
pub fn hide_credentials(url: &str) -> Cow<'_, str> {
    let mut hidden = Cow::Borrowed(url);
    if !url.contains(":/") {
        return hidden;
    }
    // The query is redacted first, because one of its values may contain the last `@`.
    for range in credential_value_ranges(url).into_iter().rev() {
        // What looks like a query may be part of a password. Redacting it would remove the `@` that
        // is needed to find that password below.
        let userinfo_end = userinfo_range(url)
            .map(|user| user.end)
            .filter(|end| range.contains(end));
        let is_in_real_query =
            userinfo_end.is_none() || userinfo_range(&url[..range.start]).is_some();
        if is_in_real_query {
            hidden.to_mut().replace_range(range, REDACTED);
        }
    }
    if let Some(range) = userinfo_range(&hidden) {
        hidden.to_mut().replace_range(range, REDACTED);
    }
    hidden
}

/// Applies [`hide_credentials`] to each URL in a message.
pub fn hide_credentials_in_text(text: &str) -> String {
    let is_delimiter = |character: char| character.is_whitespace() || "\"<>`".contains(character);
    let mut hidden = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_delimiter) {
        let word = piece
            .trim_end_matches(is_delimiter)
            .trim_end_matches(['.', ',', ':', ';', ')', '\'', '\\']);
        let before_scheme = word.find(":/").map_or("", |colon| &word[..colon]);
        let start = before_scheme
            .trim_end_matches(|character: char| character.is_ascii_alphanumeric())
            .len();
        hidden.extend([
            &word[..start],
            &hide_credentials(&word[start..]),
            &piece[word.len()..],
        ]);
    }
    hidden
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_hidden_even_where_a_parser_would_misread_them() {
        for (url, expected) in [
            ("s3a://key:hunter2@b/t", "s3a://[redacted]@b/t"),
            ("s3a://key:hunter2/rest@b/t", "s3a://[redacted]@b/t"),
            ("s3a://key:/hunter2@b/t", "s3a://[redacted]@b/t"),
            ("s3a://key:12/hunter2@b/t", "s3a://[redacted]@b/t"),
            (
                "jdbc:postgresql://me:a@b#hunter2@db:5432/x",
                "jdbc:postgresql://[redacted]@db:5432/x",
            ),
            (
                "postgresql://me:a?key=hunter2@db/x",
                "postgresql://[redacted]@db/x",
            ),
            (
                "postgresql://me:pw@db/x?password=a@hunter2",
                "postgresql://[redacted]@db/x?password=[redacted]",
            ),
            (
                "postgresql://me:12/hunter2@db/x",
                "postgresql://[redacted]@db/x",
            ),
            ("https://hunter2@host/v1", "https://[redacted]@host/v1"),
            (
                "https://h:1/t?a=1&client_secret=hunter2&b=2",
                "https://h:1/t?a=1&client_secret=[redacted]&b=2",
            ),
            (
                "abfss://c@a/t?sv=1&sig=hunter2",
                "abfss://c@a/t?sv=1&sig=[redacted]",
            ),
        ] {
            assert_eq!(hide_credentials(url), expected);
            assert_eq!(
                hide_credentials_in_text(&format!("é (at={url}): no.")),
                format!("é (at={expected}): no.")
            );
            assert!(
                credentials_in(url)
                    .iter()
                    .any(|found| found.contains("hunter2")),
                "{url}"
            );
        }
    }

    #[test]
    fn ordinary_locations_are_unchanged() {
        for url in [
            "s3://b/mail=a@b.com/ts=12:00/what?x=1",
            "abfss://c@a.dfs.core.windows.net/t",
            "hdfs://name:8020/user/a@b",
            "http://[::1]:8181/a@b",
            "postgresql://me@db:5432/x?sslmode=require&sslkey=/tls/key",
            "thrift://a:9083,thrift://b:9083",
            "file:///a:b@c",
            "arn:aws:iam::1:role/a@b",
        ] {
            assert_eq!(hide_credentials_in_text(url), url);
            assert!(credentials_in(url).is_empty(), "{url}");
        }
    }
}
