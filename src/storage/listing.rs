//! Lists a large directory tree in an object store faster by listing its subdirectories concurrently.
//!
//! The work is split by prefix and not by key range, so no key is missed even on a server that
//! returns keys in no particular order.

use std::collections::HashSet;
use std::sync::Arc;

use futures::stream::{self, BoxStream, FuturesUnordered, StreamExt};

use super::api_client::{ApiClient, ApiRequest, Page, check_next_token};
use super::{Entry, EntryKind, ListDepth, StoreError, http};

const CONCURRENT_PAGES: usize = 16;
/// Each subdirectory costs at least one request. If the subdirectories have fewer files than this
/// on average, their parent is listed in one piece, at a thousand keys for each request.
const MIN_FILES_PER_SUBDIRECTORY: usize = 100;

/// The listing request of one store. All stores name the prefix and the delimiter alike.
pub struct ListApi {
    pub client: ApiClient,
    /// The permission or operation that the error names if access is denied.
    pub action: &'static str,
    /// The URL of the request, with at least one query parameter.
    pub url: String,
    /// The query parameter that takes the continuation token.
    pub token_parameter: &'static str,
    /// Parses a response into entries whose keys are relative to the prefix that it is given.
    pub parse_page: fn(&str, &str) -> Result<Page, StoreError>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Lists every key under the directory.
    Recursive,
    /// Lists the directory's own files, and the names of its subdirectories.
    Delimited,
}

/// A page that has yet to be fetched.
struct PageRequest {
    /// The directory, relative to the root of the listing. It is empty or ends with a slash.
    directory: String,
    mode: Mode,
    continuation_token: Option<String>,
}

impl PageRequest {
    fn first_page(directory: String, mode: Mode) -> Self {
        Self {
            directory,
            mode,
            continuation_token: None,
        }
    }

    /// Estimates from the entries of the first page whether the subdirectories are large enough to
    /// be listed separately.
    fn is_worth_splitting(&self, entries: &[Entry]) -> bool {
        let mut subdirectories = HashSet::new();
        let mut nested_files = 0;
        for entry in entries {
            if let Some(relative_key) = entry.key.strip_prefix(&self.directory)
                && let Some((subdirectory, _)) = relative_key.split_once('/')
            {
                subdirectories.insert(subdirectory);
                nested_files += 1;
            }
        }
        !subdirectories.is_empty()
            && nested_files >= subdirectories.len() * MIN_FILES_PER_SUBDIRECTORY
    }
}

struct Listing {
    api: ListApi,
    root_prefix: String,
    /// Whether the caller wants the contents of subdirectories instead of their names.
    is_tree: bool,
}

impl Listing {
    fn url(&self, request: &PageRequest) -> String {
        let mut url = self.api.url.clone();
        let prefix = format!("{}{}", self.root_prefix, request.directory);
        if !prefix.is_empty() {
            url += &format!("&prefix={}", http::encode(&prefix));
        }
        if request.mode == Mode::Delimited {
            url += "&delimiter=%2F";
        }
        if let Some(token) = &request.continuation_token {
            url += &format!("&{}={}", self.api.token_parameter, http::encode(token));
        }
        url
    }

    /// Fetches one page, and returns its entries and the further pages that must be fetched.
    async fn fetch_page(
        self: Arc<Self>,
        request: PageRequest,
    ) -> Result<(Vec<Entry>, Vec<PageRequest>), StoreError> {
        let api_request = ApiRequest::new(self.api.action, ::http::Method::GET, self.url(&request));
        let response = self.api.client.send(api_request).await?;
        let page = (self.api.parse_page)(&response.body, &self.root_prefix)?;
        let mut entries = page.entries;
        let next_token = check_next_token(request.continuation_token.as_deref(), page.next_token)?;

        let is_first_of_several = request.continuation_token.is_none() && next_token.is_some();
        if is_first_of_several
            && request.mode == Mode::Recursive
            && request.is_worth_splitting(&entries)
        {
            // The entries are discarded, because the separate listings will return them again.
            let restart = PageRequest::first_page(request.directory, Mode::Delimited);
            return Ok((Vec::new(), vec![restart]));
        }

        let mut follow_ups = Vec::new();
        if next_token.is_some() {
            follow_ups.push(PageRequest {
                directory: request.directory.clone(),
                mode: request.mode,
                continuation_token: next_token,
            });
        }
        if self.is_tree {
            for subdirectory in entries.extract_if(.., |entry| entry.kind == EntryKind::Directory) {
                if !subdirectory.key.starts_with(&request.directory) {
                    return Err(StoreError::Other(
                        "the store listed a directory outside the requested one".to_owned(),
                    ));
                }
                follow_ups.push(PageRequest::first_page(
                    subdirectory.key + "/",
                    Mode::Recursive,
                ));
            }
        }
        Ok((entries, follow_ups))
    }
}

/// Streams the entries under `root_prefix`, in no particular order. A page may be empty.
pub fn list(
    api: ListApi,
    root_prefix: String,
    depth: &ListDepth,
) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
    let is_tree = matches!(depth, ListDepth::Tree(_));
    let listing = Arc::new(Listing {
        api,
        root_prefix,
        is_tree,
    });
    let mode = if is_tree {
        Mode::Recursive
    } else {
        Mode::Delimited
    };
    let queued = vec![PageRequest::first_page(String::new(), mode)];
    let in_flight = FuturesUnordered::new();
    stream::try_unfold((queued, in_flight), move |(mut queued, mut in_flight)| {
        let free_slots = CONCURRENT_PAGES - in_flight.len();
        let newest = queued.drain(queued.len().saturating_sub(free_slots)..);
        in_flight.extend(newest.map(|request| listing.clone().fetch_page(request)));
        async move {
            let Some((entries, follow_ups)) = in_flight.next().await.transpose()? else {
                return Ok(None);
            };
            queued.extend(follow_ups);
            Ok(Some((entries, (queued, in_flight))))
        }
    })
    .boxed()
}
