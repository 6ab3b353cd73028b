//! Calls to a metastore, each on a connection of its own, so that no answer can be taken for another call's.

use std::io;
use std::time::Duration;

use backon::Retryable;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::thrift::{self, Value};
use crate::common::text::shorten;
use crate::common::{Error, ErrorKind};
use crate::storage::http;

const RETRIES: usize = 3;
/// A denial has no exception of its own. These are the words of Ranger, of a file system and of Sentry.
const DENIALS: [&str; 3] = [
    "Permission denied",
    "AccessControlException",
    "does not have privilege",
];

pub struct Client {
    pub addresses: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    Unsent,
    Unanswered,
    /// The exception at this place in the method's list.
    Threw(i16),
}

pub struct Failed {
    pub trouble: Trouble,
    pub text: String,
}

impl Failed {
    pub fn is_denial(&self) -> bool {
        let says_so = DENIALS.iter().any(|words| self.text.contains(words));
        says_so && matches!(self.trouble, Trouble::Threw(_))
    }
}

impl From<Failed> for Error {
    fn from(failed: Failed) -> Self {
        let text = &failed.text;
        match failed.trouble {
            _ if failed.is_denial() => Error::new(
                ErrorKind::AccessDenied,
                format!("{text}. Grant that in the metastore."),
            ),
            Trouble::Unanswered => Error::new(
                ErrorKind::CatalogUnavailable,
                format!(
                    "{text}. Check spec.hive.uri: a metastore that asks for Kerberos or TLS is not supported."
                ),
            ),
            _ => Error::new(
                ErrorKind::CatalogUnavailable,
                format!("{text}. Check spec.hive.uri."),
            ),
        }
    }
}

impl Client {
    async fn connect(&self) -> io::Result<TcpStream> {
        let mut trouble = Vec::new();
        for address in &self.addresses {
            match timeout(http::CONNECT_TIMEOUT, TcpStream::connect(address))
                .await
                .unwrap_or_else(|late| Err(late.into()))
            {
                Ok(connection) => return Ok(connection),
                Err(error) => trouble.push(format!("{address}: {error}")),
            }
        }
        Err(io::Error::other(trouble.join("; ")))
    }

    pub async fn call_once(
        &self,
        method: &str,
        resource: &str,
        arguments: Value,
    ) -> Result<Value, Failed> {
        self.call_within(http::READ_TIMEOUT, method, resource, arguments)
            .await
    }

    pub async fn call_within(
        &self,
        limit: Duration,
        method: &str,
        resource: &str,
        arguments: Value,
    ) -> Result<Value, Failed> {
        let failed = |trouble, problem: String| Failed {
            trouble,
            text: format!(
                "The metastore's {method} on {resource} failed: {}",
                shorten(problem.trim_end_matches('.'), 500)
            ),
        };
        let mut connection = self
            .connect()
            .await
            .map_err(|error| failed(Trouble::Unsent, error.to_string()))?;
        let exchange = async {
            connection
                .write_all(&thrift::call(method, &arguments))
                .await?;
            thrift::read_reply(BufReader::new(connection)).await
        };
        let reply = timeout(limit, exchange)
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let reply = reply.map_err(|error| failed(Trouble::Unanswered, error.to_string()))?;
        match reply.fields().find(|(id, _)| **id != 0) {
            Some((id, exception)) => Err(failed(
                Trouble::Threw(*id),
                exception.field(1).text().unwrap_or_default(),
            )),
            None => Ok(reply.field(0).clone()),
        }
    }

    /// For a call that is harmless twice.
    pub async fn call(
        &self,
        method: &str,
        resource: &str,
        arguments: Value,
    ) -> Result<Value, Failed> {
        let attempts =
            (|| self.call_once(method, resource, arguments.clone())).retry(http::backoff(RETRIES));
        attempts
            .when(|failed| !matches!(failed.trouble, Trouble::Threw(_)))
            .await
    }
}
