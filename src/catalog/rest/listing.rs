//! Lists the namespaces and tables in one namespace of a REST catalog, page by page.

use reqwest::StatusCode;
use serde::Deserialize;

use super::session::Session;
use crate::api::TableFormat;
use crate::catalog::listing::{NamespaceContents, PageTokens};
use crate::common::Error;

/// The statuses with which a server that has no nested namespaces may refuse to list them.
const NESTING_NOT_SUPPORTED: [StatusCode; 4] = [
    StatusCode::BAD_REQUEST,
    StatusCode::NOT_FOUND,
    StatusCode::NOT_ACCEPTABLE,
    StatusCode::NOT_IMPLEMENTED,
];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    namespaces: Option<Vec<Vec<String>>>,
    identifiers: Option<Vec<TableName>>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct TableName {
    namespace: Vec<String>,
    name: String,
}

pub async fn list_namespace(
    session: &Session,
    namespace: &[String],
) -> Result<NamespaceContents, Error> {
    let mut contents = NamespaceContents::default();
    let namespaces_url = session.namespaces_url().await?;
    if namespace.is_empty() {
        read_pages(session, &namespaces_url, &[], &mut contents).await?;
        return Ok(contents);
    }
    let parent = session.encode_namespace(namespace).await?;
    let nested_url = format!("{namespaces_url}?parent={parent}");
    read_pages(session, &nested_url, &NESTING_NOT_SUPPORTED, &mut contents).await?;
    let tables_url = session.namespace_url(namespace).await? + "/tables";
    read_pages(session, &tables_url, &[], &mut contents).await?;
    Ok(contents)
}

/// Adds the items of all pages to `contents`.
///
/// If the first reply has one of the `empty_statuses`, the listing counts as empty.
async fn read_pages(
    session: &Session,
    url: &str,
    empty_statuses: &[StatusCode],
    contents: &mut NamespaceContents,
) -> Result<(), Error> {
    let mut tokens = PageTokens::default();
    let mut token: Option<String> = None;
    loop {
        // A server should return everything to a request without a token, but some page anyway.
        let query = token.as_deref().map(|token| ("pageToken", token));
        let reply = session.get(url, query.as_slice()).await?;
        if token.is_none() && empty_statuses.contains(&reply.status) {
            return Ok(());
        }
        let page: Page = reply.json()?;
        contents
            .namespaces
            .extend(page.namespaces.into_iter().flatten());
        for table in page.identifiers.into_iter().flatten() {
            let mut levels = table.namespace;
            levels.push(table.name);
            contents.tables.push((levels, TableFormat::Iceberg));
        }
        token = tokens.next(page.next_page_token.as_deref())?;
        if token.is_none() {
            return Ok(());
        }
    }
}
