//! The API server as the user's kubeconfig reaches it, with errors that name the way out.

use std::error::Error;
use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Api, Client, Config, Resource};
use serde::de::DeserializeOwned;

use super::arguments::ConnectionArguments;
use super::invalid;
use crate::cli::Exit;

const PAGE_SIZE: u32 = 500;

pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}
impl<
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
> Kind for K
{
}

pub struct Cluster {
    pub client: Client,
    /// From `-n`, as opposed to the context's.
    pub given_namespace: Option<String>,
    server: String,
}

impl Cluster {
    pub async fn connect(arguments: &ConnectionArguments) -> Result<Self, Exit> {
        let mut config = configure(arguments).await.map_err(|error| {
            // The parser's own message would quote the file, tokens and all.
            let why =
                if matches!(error, KubeconfigError::Parse(_)) { "it is malformed".into() } else { error.to_string() };
            invalid(format!(
                "cannot use the kubeconfig: {why}. Check --kubeconfig and --context; `kubectl config get-contexts` \
                 lists the contexts."
            ))
        })?;
        config.auth_info.impersonate = arguments
            .impersonate
            .clone()
            .or(config.auth_info.impersonate);
        let server = config.cluster_url.to_string();
        let client = Client::try_from(config).map_err(|error| {
            Exit::Broken(format!(
                "cannot connect to {server}: {error}. Check the kubeconfig."
            ))
        })?;
        Ok(Self {
            client,
            given_namespace: arguments.namespace.clone(),
            server,
        })
    }

    pub fn namespace(&self) -> &str {
        self.given_namespace
            .as_deref()
            .unwrap_or(self.client.default_namespace())
    }

    pub fn api<K: Kind>(&self) -> Api<K> {
        self.api_in(Some(self.namespace()))
    }

    /// Without a namespace, in all of them.
    pub fn api_in<K: Kind>(&self, namespace: Option<&str>) -> Api<K> {
        let client = || self.client.clone();
        namespace.map_or_else(
            || Api::all(client()),
            |namespace| Api::namespaced(client(), namespace),
        )
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Result<K, Exit> {
        self.api()
            .get(name)
            .await
            .map_err(|error| self.explain(error))
    }

    /// A page at a time, keeping only what `keep` makes of each object.
    pub async fn list<K: Kind, T>(
        &self,
        namespace: Option<&str>,
        labels: Option<&str>,
        mut keep: impl FnMut(K) -> Option<T>,
    ) -> Result<Vec<T>, Exit> {
        let mut request = ListParams {
            label_selector: labels.map(str::to_owned),
            ..Default::default()
        }
        .limit(PAGE_SIZE);
        let (api, mut kept) = (self.api_in::<K>(namespace), Vec::new());
        loop {
            let page = api
                .list(&request)
                .await
                .map_err(|error| self.explain(error))?;
            kept.extend(page.items.into_iter().filter_map(&mut keep));
            request.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if request.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }

    pub fn explain(&self, error: kube::Error) -> Exit {
        let server = &self.server;
        let status = match error {
            kube::Error::Api(status) => status,
            kube::Error::SerdeError(error) => {
                return Exit::Broken(format!(
                    "cannot read the answer of {server}: {error}. Use the plugin of the \
                     operator's version."
                ));
            }
            error => {
                let cause =
                    std::iter::successors(Some(&error as &dyn Error), |&error| error.source())
                        .last();
                let cause = cause.map(ToString::to_string).unwrap_or_default();
                return Exit::Broken(format!(
                    "cannot reach {server}: {cause}. Check --context and --kubeconfig."
                ));
            }
        };
        let (message, namespace) = (status.message.trim(), self.namespace());
        // A missing object is named in the answer, and a missing kind is not.
        match (
            status.code,
            status
                .details
                .as_ref()
                .filter(|details| !details.name.is_empty()),
        ) {
            (400 | 422, _) => invalid(message),
            (401, _) => Exit::Broken(format!(
                "{server} does not accept your credentials. Log in again."
            )),
            (403, _) if message.contains("at the cluster scope") => Exit::Broken(format!(
                "{message}. Name one namespace with -n, or ask an administrator for that \
                 permission."
            )),
            (403, _) if message.contains(" cannot ") => Exit::Broken(format!(
                "{message}. Check -n, or ask an administrator for that permission."
            )),
            (404, Some(details)) => invalid(format!(
                "{message} in the namespace {namespace}. `kubectl get {} -A` shows which there \
                 are.",
                format!("{}.{}", details.kind, details.group).trim_end_matches('.')
            )),
            (404, None) => Exit::Broken(format!(
                "{server} does not have Lakewarden's CRDs. Check --context, or install the Helm \
                 chart."
            )),
            _ => Exit::Broken(format!("{server}: {message}")),
        }
    }
}

async fn configure(arguments: &ConnectionArguments) -> Result<Config, KubeconfigError> {
    let options = KubeConfigOptions {
        context: arguments.context.clone(),
        ..Default::default()
    };
    match arguments
        .kubeconfig
        .as_ref()
        .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
    {
        Ok(kubeconfig) => Config::from_custom_kubeconfig(kubeconfig, &options).await,
        // A pod's own cluster never stands in for one that the user has named.
        Err(missing @ KubeconfigError::ReadConfig(..))
            if arguments.kubeconfig.is_none()
                && options.context.is_none()
                && std::env::var_os("KUBECONFIG").is_none() =>
        {
            Config::incluster().map_err(|_| missing)
        }
        Err(error) => Err(error),
    }
}
