//! The namespaces and tables in one namespace, page by page.

use serde::Deserialize;

use super::session::Session;
use crate::api::TableFormat;
use crate::catalog::listing::{Contents, Pages};
use crate::common::Error;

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

pub async fn contents(session: &Session, namespace: &[String]) -> Result<Contents, Error> {
    let (mut contents, all) = (
        Contents::default(),
        format!("{}/namespaces", session.config().await?.base),
    );
    if namespace.is_empty() {
        read(session, &all, &[], &mut contents).await?;
        return Ok(contents);
    }
    // A server without nested namespaces may refuse the question.
    let inner = format!("{all}?parent={}", session.spell_namespace(namespace).await?);
    read(session, &inner, &[400, 404, 406, 501], &mut contents).await?;
    read(
        session,
        &(session.namespace_url(namespace).await? + "/tables"),
        &[],
        &mut contents,
    )
    .await?;
    Ok(contents)
}

/// A first answer with a status among `empty` says that there is nothing.
async fn read(
    session: &Session,
    url: &str,
    empty: &[u16],
    contents: &mut Contents,
) -> Result<(), Error> {
    let (mut pages, mut token) = (Pages::default(), None::<String>);
    loop {
        // Without a token a server should answer in full, but some page all the same.
        let query = token.as_deref().map(|token| ("pageToken", token));
        let reply = session.get(url, query.as_slice()).await?;
        if token.is_none() && empty.contains(&reply.status.as_u16()) {
            return Ok(());
        }
        let page: Page = reply.json()?;
        contents
            .namespaces
            .extend(page.namespaces.into_iter().flatten());
        let tables = page.identifiers.into_iter().flatten();
        contents.tables.extend(tables.map(|table| {
            (
                [table.namespace, vec![table.name]].concat(),
                TableFormat::Iceberg,
            )
        }));
        token = pages.next(page.next_page_token.as_deref())?;
        if token.is_none() {
            return Ok(());
        }
    }
}
