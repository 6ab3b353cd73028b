//! Classifies a Catalog's properties as supported, safe to ignore, or refused because ignoring them
//! would be unsafe.
//!
//! In each list, a name that ends in a dot stands for all properties that start with it.

use super::properties::name_without_value;

/// A warning quotes at most this much of an unknown name.
const MAX_SHOWN_NAME_CHARS: usize = 100;

/// The property through which the certificates of `caBundleRef` reach the HTTP clients.
pub const CA_BUNDLE: &str = "lakewarden.ca-bundle";

/// How long the requests to a server are retried while they fail.
pub const RETRY_TIMEOUT: &str = "lakewarden.retry.timeout";
/// The same, for a server to which no connection has been made yet.
pub const FIRST_CONNECTION_TIMEOUT: &str = "lakewarden.retry.first-connection-timeout";

/// The properties that Lakewarden reads.
const SUPPORTED: &str = "\
    audience credential header. namespace-separator oauth2-server-uri prefix resource scope \
    token warehouse rest.auth.type rest.sigv4-enabled rest.signing-name rest.signing-region \
    rest.access-key-id rest.secret-access-key rest.session-token jdbc.password jdbc.user \
    inventory.password inventory.user glue.endpoint glue.id glue.region glue.skip-archive \
    glue.access-key-id glue.secret-access-key glue.session-token \
    iceberg.engine.hive.lock-enabled iceberg.hive.lock-timeout-ms client.access-key-id \
    client.secret-access-key client.session-token client.region sts.endpoint \
    client.assume-role.arn client.assume-role.external-id client.assume-role.region \
    client.assume-role.session-name client.assume-role.timeout-sec client.role-arn \
    client.role-session-name s3.role-arn s3.role-session-name s3.access-key-id \
    s3.secret-access-key s3.session-token s3.endpoint s3.region s3.path-style-access \
    s3.force-virtual-addressing s3.retry.num-retries s3.sse.type s3.sse.key gcs.service.host \
    gcs.oauth2.token gcs.no-auth gcs.user-project gcs.kms-key-name adls.account-name \
    adls.account-key adls.auth.shared-key.account.name adls.auth.shared-key.account.key \
    adls.sas-token adls.sas-token. adls.connection-string adls.connection-string. adls.token \
    adls.client-id adls.client-secret adls.tenant-id adls.blob-storage-authority \
    adls.blob-storage-scheme lakewarden.ca-bundle lakewarden.retry.timeout \
    lakewarden.retry.first-connection-timeout s3.checksum-enabled";

/// The properties that only select or tune an engine's own classes. Ignoring them is safe.
const IGNORED: &str = "\
    type uri catalog-impl io-impl py-catalog-impl py-io-impl client.factory clients \
    cache-enabled cache. client.pool. default-namespace table-default. table-override. \
    http-client. rest.client. io.manifest. token-refresh-enabled token-exchange-enabled \
    rest-metrics-reporting-enabled metrics-reporter-impl jdbc.schema-version init_catalog_tables \
    hive.hive2-compatible glue.skip-name-validation s3.multipart. s3.staging-dir \
    s3.delete.batch-size s3.delete.num-threads s3.retry.min-wait-ms \
    s3.retry.max-wait-ms s3.connect-timeout s3.request-timeout gcs.project-id \
    gcs.client-lib-token gcs.channel. gcs.delete.batch-size gcs.oauth2.token-expires-at \
    gcs.default-bucket-location gcs.analytics-core.enabled adls.read. adls.write. \
    adls.sas-token-expires-at-ms. adls.dfs-storage-authority adls.dfs-storage-scheme \
    adls.refresh-credentials-enabled adls.refresh-credentials-endpoint \
    gcs.oauth2.refresh-credentials-enabled gcs.oauth2.refresh-credentials-endpoint \
    gcs.consistency gcs.cache-timeout";

/// Properties that ask for something that Lakewarden does not do, and that it must not ignore.
struct RefusedProperties {
    names: &'static str,
    /// The values, in lower case, that match what Lakewarden does.
    allowed_values: &'static [&'static str],
    explanation: &'static str,
}

const REFUSED: [RefusedProperties; 16] = [
    RefusedProperties {
        names: "gcs.encryption-key gcs.decryption-key",
        allowed_values: &[],
        explanation: "Lakewarden would not encrypt its files with that key; use gcs.kms-key-name \
                      instead",
    },
    RefusedProperties {
        names: "gcs.impersonate. adls.token-credential-provider adls.credential",
        allowed_values: &[],
        explanation: "Lakewarden would use a different identity; bind the intended one to the \
                      Catalog's ServiceAccount",
    },
    RefusedProperties {
        names: "adls.account-host",
        allowed_values: &[],
        explanation: "Lakewarden would connect to a different host; use \
                      adls.blob-storage-authority instead",
    },
    RefusedProperties {
        names: "s3.delete-enabled",
        allowed_values: &["true"],
        explanation: "Lakewarden would still delete files; use a trash or dryRun instead",
    },
    RefusedProperties {
        names: "s3.delete.tags.",
        allowed_values: &[],
        explanation: "Lakewarden would delete files without tagging them; use a trash instead",
    },
    RefusedProperties {
        names: "s3.acl",
        allowed_values: &["private"],
        explanation: "Lakewarden would not set that ACL on its files; make the bucket's owner the \
                      owner of all objects",
    },
    RefusedProperties {
        names: "s3.sse.type",
        allowed_values: &["none", "s3", "kms", "dsse-kms"],
        explanation: "use none, s3, kms or dsse-kms",
    },
    RefusedProperties {
        names: "rest.auth.type",
        allowed_values: &["none", "oauth2", "sigv4"],
        explanation: "use none, oauth2 or sigv4",
    },
    RefusedProperties {
        names: "lock-impl lock.table",
        allowed_values: &[],
        explanation: "writers that rely on that lock could overwrite Lakewarden's commits; \
                      configure them to use Glue's own version check",
    },
    RefusedProperties {
        names: "client.credentials-provider client.assume-role.tags.",
        allowed_values: &[],
        explanation: "Lakewarden would use a different identity; use access keys, a workload \
                      identity or only client.assume-role.arn",
    },
    RefusedProperties {
        names: "client.profile-name s3.profile-name glue.profile-name s3.anonymous \
                glue.lakeformation-enabled",
        allowed_values: &["false"],
        explanation: "Lakewarden would use a different identity; use access keys, a workload \
                      identity or client.assume-role.arn instead",
    },
    RefusedProperties {
        names: "s3.access-points.",
        allowed_values: &[],
        explanation: "Lakewarden would access the bucket directly, and it may not be the bucket \
                      behind the access point",
    },
    RefusedProperties {
        names: "metastore.catalog.default",
        allowed_values: &["hive"],
        explanation: "Lakewarden would use the table of the same name in the metastore's default \
                      catalog",
    },
    RefusedProperties {
        names: "gc.enabled table-override.gc.enabled",
        allowed_values: &["true"],
        explanation: "Lakewarden would still delete files; set gc.enabled=false on the tables, or \
                      exclude them from the policy",
    },
    RefusedProperties {
        names: "hive.metastore.sasl.enabled hive.kerberos-authentication",
        allowed_values: &["false"],
        explanation: "Kerberos is not supported; use a metastore endpoint that does not require \
                      it",
    },
    RefusedProperties {
        names: "hive.metastore.use.SSL",
        allowed_values: &["false"],
        explanation: "Lakewarden would connect without TLS; run a TLS proxy next to the worker",
    },
];

fn is_listed(names: &str, key: &str) -> bool {
    names
        .split_whitespace()
        .any(|name| name == key || (name.ends_with('.') && key.starts_with(name)))
}

/// Returns why the property is refused, or `None` if it is accepted. The message omits the value,
/// which may come from a Secret.
pub fn refusal(key: &str, value: &str) -> Option<String> {
    // Spark passes a catalog's `hadoop.*` properties to its metastore client.
    let name = key.strip_prefix("hadoop.").unwrap_or(key);
    let refused = REFUSED
        .iter()
        .find(|refused| is_listed(refused.names, name))?;
    let value = value.trim().to_ascii_lowercase();
    if value.is_empty() || refused.allowed_values.contains(&value.as_str()) {
        return None;
    }
    Some(format!(
        "the property {key} is not supported with this value: {}",
        refused.explanation
    ))
}

/// Returns a warning if the property is unknown. It suggests the most similar supported name.
pub fn warning(key: &str) -> Option<String> {
    let is_known = is_listed(SUPPORTED, key)
        || is_listed(IGNORED, key)
        || REFUSED.iter().any(|refused| is_listed(refused.names, key));
    if is_known {
        return None;
    }
    let shown_name: String = name_without_value(key)
        .chars()
        .take(MAX_SHOWN_NAME_CHARS)
        .collect();
    let most_similar = SUPPORTED
        .split_whitespace()
        .min_by_key(|name| strsim::damerau_levenshtein(name, &shown_name))?;
    Some(format!(
        "The property {shown_name} is not known, and is ignored. The most similar known property \
         is {most_similar}."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_supported_or_refused_property_is_in_the_manual() {
        let manual = [
            include_str!("../../docs/reference/resources.md"),
            include_str!("../../docs/reference/catalogs/sql.md"),
            include_str!("../../docs/reference/inventory.md"),
            include_str!("../../docs/reference/catalogs/glue.md"),
            include_str!("../../docs/reference/catalogs/hive.md"),
            include_str!("../../docs/reference/catalogs/rest.md"),
            include_str!("../../docs/reference/stores/s3.md"),
            include_str!("../../docs/reference/stores/gcs.md"),
            include_str!("../../docs/reference/stores/azure.md"),
            include_str!("../../docs/operations/outages.md"),
        ]
        .concat();
        let names = REFUSED
            .iter()
            .map(|refused| refused.names)
            .chain([SUPPORTED])
            .flat_map(str::split_whitespace);
        let missing: Vec<&str> = names
            .filter(|name| !manual.contains(&format!("`{name}")))
            .collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
