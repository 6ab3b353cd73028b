//! Makes Thrift calls to a metastore.
//!
//! Each call has a connection of its own, so that a late reply cannot be taken for another call's.

use std::io;
use std::time::Duration;

use backon::Retryable;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::ids::{ONLY_ARGUMENT, RETURN_VALUE, exception};
use super::thrift::{self, Value};
use crate::common::text::shorten;
use crate::common::{Error, ErrorKind};
use crate::storage::http;

const RETRIES: usize = 3;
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

pub struct Client {
    /// The metastore's addresses, which are tried in this order.
    pub addresses: Vec<String>,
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
        let call_once = || self.call_once(method, resource, arguments.clone());
        call_once
            .retry(http::backoff(RETRIES))
            .when(|error| !error.is_exception())
            .await
    }

    pub async fn call_once(
        &self,
        method: &str,
        resource: &str,
        arguments: Value,
    ) -> Result<Value, CallError> {
        self.call_once_within(http::READ_TIMEOUT, method, resource, arguments)
            .await
    }

    pub async fn call_once_within(
        &self,
        time_limit: Duration,
        method: &str,
        resource: &str,
        arguments: Value,
    ) -> Result<Value, CallError> {
        let call_error = |kind, message: String| CallError {
            kind,
            call: format!("{method} on {resource}"),
            message: shorten(&message, MAX_QUOTED_LENGTH),
        };
        let mut connection = self
            .connect()
            .await
            .map_err(|error| call_error(CallErrorKind::NotSent, error.to_string()))?;
        let exchange = async {
            connection
                .write_all(&thrift::encode_call(method, &arguments))
                .await?;
            thrift::read_reply(BufReader::new(connection)).await
        };
        let reply = timeout(time_limit, exchange)
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|error| call_error(CallErrorKind::NoReply, error.to_string()))?;
        match reply.fields().find(|(id, _)| **id != RETURN_VALUE) {
            Some((id, thrown)) => Err(call_error(
                CallErrorKind::Exception(*id),
                thrown.field(exception::MESSAGE).text().unwrap_or_default(),
            )),
            None => Ok(reply.field(RETURN_VALUE).clone()),
        }
    }
}
