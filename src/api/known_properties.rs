//! Which of a Catalog's properties we honour, which make no difference here, and which we must not pass over.
//! A name that ends in a dot stands for all that start with it.

/// The certificates of `caBundleRef`, which travel with the properties.
pub const CA_BUNDLE: &str = "lakewarden.ca-bundle";

const HONOURED: &str = "\
    audience credential header. namespace-separator oauth2-server-uri prefix resource scope token warehouse \
    rest.auth.type rest.sigv4-enabled rest.signing-name rest.signing-region \
    rest.access-key-id rest.secret-access-key rest.session-token \
    jdbc.password jdbc.user inventory.password inventory.user \
    glue.endpoint glue.id glue.region glue.skip-archive glue.access-key-id glue.secret-access-key glue.session-token \
    iceberg.engine.hive.lock-enabled iceberg.hive.lock-timeout-ms \
    client.access-key-id client.secret-access-key client.session-token client.region sts.endpoint \
    client.assume-role.arn client.assume-role.external-id client.assume-role.region client.assume-role.session-name \
    client.assume-role.timeout-sec client.role-arn client.role-session-name s3.role-arn s3.role-session-name \
    s3.access-key-id s3.secret-access-key s3.session-token s3.endpoint s3.region s3.path-style-access \
    s3.force-virtual-addressing s3.retry.num-retries s3.sse.type s3.sse.key \
    gcs.service.host gcs.oauth2.token gcs.no-auth gcs.user-project gcs.kms-key-name \
    adls.account-name adls.account-key adls.auth.shared-key.account.name adls.auth.shared-key.account.key \
    adls.sas-token adls.sas-token. adls.connection-string adls.connection-string. adls.token \
    adls.client-id adls.client-secret adls.tenant-id adls.blob-storage-authority adls.blob-storage-scheme \
    lakewarden.ca-bundle";

/// They choose or tune an engine's own classes.
const HARMLESS: &str = "\
    type uri catalog-impl io-impl py-catalog-impl py-io-impl client.factory clients cache-enabled cache. client.pool. \
    default-namespace table-default. table-override. http-client. rest.client. io.manifest. token-refresh-enabled \
    token-exchange-enabled rest-metrics-reporting-enabled metrics-reporter-impl jdbc.schema-version init_catalog_tables \
    hive.hive2-compatible glue.skip-name-validation s3.multipart. s3.staging-dir s3.checksum-enabled s3.delete.batch-size \
    s3.delete.num-threads s3.retry.min-wait-ms s3.retry.max-wait-ms s3.connect-timeout s3.request-timeout \
    gcs.project-id gcs.client-lib-token gcs.channel. gcs.delete.batch-size gcs.oauth2.token-expires-at \
    gcs.default-bucket-location gcs.analytics-core.enabled adls.read. adls.write. adls.sas-token-expires-at-ms. \
    adls.dfs-storage-authority adls.dfs-storage-scheme adls.refresh-credentials-enabled \
    adls.refresh-credentials-endpoint gcs.oauth2.refresh-credentials-enabled gcs.oauth2.refresh-credentials-endpoint \
    gcs.consistency gcs.cache-timeout";

struct Refused {
    names: &'static str,
    /// The values, in lower case, that ask for nothing special.
    unless: &'static [&'static str],
    because: &'static str,
}

const REFUSED: [Refused; 16] = [
    Refused {
        names: "gcs.encryption-key gcs.decryption-key",
        unless: &[],
        because: "our files would not have that key: use gcs.kms-key-name",
    },
    Refused {
        names: "gcs.impersonate. adls.token-credential-provider adls.credential",
        unless: &[],
        because: "we would act as someone else: bind that identity to the Catalog's ServiceAccount",
    },
    Refused {
        names: "adls.account-host",
        unless: &[],
        because: "we would call another host: use adls.blob-storage-authority",
    },
    Refused {
        names: "s3.delete-enabled",
        unless: &["true"],
        because: "we would delete all the same: use a trash, or dryRun",
    },
    Refused {
        names: "s3.delete.tags.",
        unless: &[],
        because: "we would delete without tagging: use a trash",
    },
    Refused {
        names: "s3.acl",
        unless: &["private"],
        because: "our files would lack it: have the bucket's owner own all objects",
    },
    Refused {
        names: "s3.sse.type",
        unless: &["none", "s3", "kms", "dsse-kms"],
        because: "use none, s3, kms or dsse-kms",
    },
    Refused {
        names: "rest.auth.type",
        unless: &["none", "oauth2", "sigv4"],
        because: "use none, oauth2 or sigv4",
    },
    Refused {
        names: "lock-impl lock.table",
        unless: &[],
        because: "writers that rely on that lock could overwrite our commits: have them use Glue's own version check",
    },
    Refused {
        names: "client.credentials-provider client.assume-role.tags.",
        unless: &[],
        because: "we would act as someone else: use keys, a workload identity or client.assume-role.arn alone",
    },
    Refused {
        names: "client.profile-name s3.profile-name glue.profile-name s3.anonymous glue.lakeformation-enabled",
        unless: &["false"],
        because: "we would act as someone else: use keys, a workload identity or client.assume-role.arn instead",
    },
    Refused {
        names: "s3.access-points.",
        unless: &[],
        because: "we would call the bucket itself, which may not be the one behind the access point",
    },
    Refused {
        names: "metastore.catalog.default",
        unless: &["hive"],
        because: "we would find the table of that name in the metastore's default catalog",
    },
    Refused {
        names: "gc.enabled table-override.gc.enabled",
        unless: &["true"],
        because: "we would delete all the same: set gc.enabled=false on the tables, or leave them out of the policy",
    },
    Refused {
        names: "hive.metastore.sasl.enabled hive.kerberos-authentication",
        unless: &["false"],
        because: "Kerberos is not supported: use an endpoint of the metastore without it",
    },
    Refused {
        names: "hive.metastore.use.SSL",
        unless: &["false"],
        because: "we would connect in the clear: put a TLS proxy beside the worker",
    },
];

fn is_among(names: &str, key: &str) -> bool {
    names
        .split_whitespace()
        .any(|name| name == key || (name.ends_with('.') && key.starts_with(name)))
}

/// Why this property cannot be passed over. The value is left out, since it may come from a Secret.
pub fn refusal(key: &str, value: &str) -> Option<String> {
    // Spark hands a catalog's `hadoop.*` to its metastore client.
    let name = key.strip_prefix("hadoop.").unwrap_or(key);
    let (refused, value) = (
        REFUSED
            .iter()
            .find(|refused| is_among(refused.names, name))?,
        value.trim().to_ascii_lowercase(),
    );
    (!value.is_empty() && !refused.unless.contains(&value.as_str())).then(|| {
        format!(
            "the property {key} cannot be honoured as it is set; {}",
            refused.because
        )
    })
}

pub fn warning(key: &str) -> Option<String> {
    if [HONOURED, HARMLESS]
        .into_iter()
        .chain(REFUSED.iter().map(|refused| refused.names))
        .any(|names| is_among(names, key))
    {
        return None;
    }
    let start: String = super::properties::name_without_value(key)
        .chars()
        .take(100)
        .collect();
    let nearest = HONOURED
        .split_whitespace()
        .min_by_key(|name| strsim::damerau_levenshtein(name, &start))?;
    Some(format!(
        "The property {start} is not known, and is ignored. The nearest that is known is {nearest}."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_property_that_counts_is_in_the_manual() {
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
        ]
        .concat();
        let names = REFUSED
            .iter()
            .map(|refused| refused.names)
            .chain([HONOURED])
            .flat_map(str::split_whitespace);
        let missing: Vec<&str> = names
            .filter(|name| !manual.contains(&format!("`{name}")))
            .collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
