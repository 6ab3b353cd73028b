//! Makes Thrift calls to a metastore.
//!
//! Each call has a connection of its own, so that a late reply cannot be taken for another call's.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::ids::{ONLY_ARGUMENT, RETURN_VALUE, exception};
use super::thrift::{self, Value};
use crate::common::text::shorten;
use crate::common::{Error, ErrorKind};
use crate::storage::http;
use crate::storage::retry::{RetryPolicy, Trouble};

const MAX_QUOTED_LENGTH: usize = 500;

/// The metastore has no exception type for a denial, so only the message shows one. These phrases
/// come from Ranger, from Hadoop's file systems and from Sentry.
const DENIAL_PHRASES: [&str; 3] = [
    "Permission denied",
    "AccessControlException",
    "does not have privilege",
];
/// Likewise, only the message shows that the condition of an `alter_table` did not hold.
const CONFLICT_PHRASE: &str = "The table has been modified";
/// Hive 4 checks that condition with a statement that fails if parameters are stored as CLOBs, as
/// they are in Derby. The statement comes before the change, in the same transaction.
const FAILED_CHECK_PHRASE: &str = r#"Error executing SQL query "update "TABLE_PARAMS""#;

pub struct Client {
    /// The metastore's addresses, which are tried in this order.
    pub addresses: Vec<String>,
    pub policy: RetryPolicy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallErrorKind {
    /// No connection could be made, so the metastore cannot have acted on the call.
    NotSent,
    /// No valid reply arrived. The metastore may have acted on the call, or may still do so.
    NoReply,
    /// The method threw the exception that has this field id in its reply.
    Exception(i16),
}

#[derive(Debug, thiserror::Error)]
#[error("{call}: {message}")]
pub struct CallError {
    pub kind: CallErrorKind,
    /// The method and the resource that it was called on.
    call: String,
    message: String,
    trouble: Option<Trouble>,
}

impl CallError {
    pub fn is_denial(&self) -> bool {
        DENIAL_PHRASES
            .iter()
            .any(|phrase| self.is_exception_with(phrase))
    }

    pub fn is_conflict(&self) -> bool {
        self.is_exception_with(CONFLICT_PHRASE)
    }

    /// Returns true if the metastore could not evaluate the condition of an `alter_table`.
    pub fn is_failed_check(&self) -> bool {
        self.is_exception_with(FAILED_CHECK_PHRASE)
    }

    fn is_exception(&self) -> bool {
        matches!(self.kind, CallErrorKind::Exception(_))
    }

    fn is_exception_with(&self, phrase: &str) -> bool {
        self.is_exception() && self.message.contains(phrase)
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        if error.is_denial() {
            return Error::new(ErrorKind::AccessDenied, "The metastore denied a call.")
                .with_source(error)
                .with_hint("Grant that permission in the metastore.");
        }
        let hint = if error.kind == CallErrorKind::NoReply {
            "Check spec.hive.uri. A metastore that requires Kerberos or TLS is not supported."
        } else {
            "Check spec.hive.uri."
        };
        Error::new(
            ErrorKind::CatalogUnavailable,
            "A call to the metastore failed.",
        )
        .with_source(error)
        .with_hint(hint)
    }
}

fn trouble_without_reply(error: &io::Error) -> Trouble {
    match error.kind() {
        io::ErrorKind::TimedOut => Trouble::Unavailable,
        io::ErrorKind::InvalidData | io::ErrorKind::Other => Trouble::Fault,
        // A proxy without a server closes the connection, and so does a server that requires TLS.
        _ => Trouble::Unreachable,
    }
}

/// Builds the arguments of a method that takes only one.
pub fn only_argument(argument: Value) -> Value {
    Value::structure([(ONLY_ARGUMENT, argument)])
}

impl Client {
    async fn connect(&self) -> io::Result<TcpStream> {
        let mut errors = Vec::new();
        for address in &self.addresses {
            let connection = timeout(http::CONNECT_TIMEOUT, TcpStream::connect(address))
                .await
                .unwrap_or_else(|elapsed| Err(elapsed.into()));
            match connection {
                Ok(connection) => return Ok(connection),
                Err(error) => errors.push(format!("{address}: {error}")),
            }
        }
        Err(io::Error::other(errors.join("; ")))
    }

    /// Makes an idempotent call, and retries it until the metastore replies.
    ///
    /// `resource` only appears in messages.
    pub async fn call(
        &self,
        method: &str,
        resource: &str,
        arguments: Value,
    ) -> Result<Value, CallError> {
        let call_once =
            || self.call_once_within(http::READ_TIMEOUT, method, resource, arguments.clone());
        let trouble_of = |result: &Result<Value, CallError>| result.as_ref().err()?.trouble;
        self.policy.run(call_once, trouble_of).await
    }

    /// Makes a call that must not arrive twice. It is retried only while no connection can be made.
    pub async fn call_once(
        &self,
        method: &str,
        resource: &str,
        arguments: Value,
    ) -> Result<Value, CallError> {
        let call_once =
            || self.call_once_within(http::READ_TIMEOUT, method, resource, arguments.clone());
        let trouble_of = |result: &Result<Value, CallError>| {
            let error = result.as_ref().err()?;
            error
                .trouble
                .filter(|_| error.kind == CallErrorKind::NotSent)
        };
        self.policy.run(call_once, trouble_of).await
    }

    /// Makes a call at once, and never retries it.
    pub async fn call_once_within(
        &self,
        time_limit: Duration,
        method: &str,
        resource: &str,
        arguments: Value,
    ) -> Result<Value, CallError> {
        let call_error = |kind, trouble, message: String| CallError {
            kind,
            trouble,
            call: format!("{method} on {resource}"),
            message: shorten(&message, MAX_QUOTED_LENGTH),
        };
        let mut connection = self.connect().await.map_err(|error| {
            call_error(
                CallErrorKind::NotSent,
                Some(Trouble::Unreachable),
                error.to_string(),
            )
        })?;
        let exchange = async {
            connection
                .write_all(&thrift::encode_call(method, &arguments))
                .await?;
            thrift::read_reply(BufReader::new(connection)).await
        };
        let reply = timeout(time_limit, exchange)
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|error| {
                call_error(
                    CallErrorKind::NoReply,
                    Some(trouble_without_reply(&error)),
                    error.to_string(),
                )
            })?;
        match reply.fields().find(|(id, _)| **id != RETURN_VALUE) {
            Some((id, thrown)) => Err(call_error(
                CallErrorKind::Exception(*id),
                None,
                thrown.field(exception::MESSAGE).text().unwrap_or_default(),
            )),
            None => Ok(reply.field(RETURN_VALUE).clone()),
        }
    }
}
