//! The flags with which `serve` pushes profiles and traces.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use reqwest::header::HeaderValue;

use super::values::{duration, size};
use crate::serve::push::{Client, Connection, Credentials, Protocol, Pusher, UserLabel, UserLabels};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Signal {
    Profiles,
    Traces,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Push")]
#[command(group(clap::ArgGroup::new("receiver").args(["pyroscope", "otlp"]).multiple(true)))]
pub struct PushArgs {
    /// Push profiles to this Grafana Pyroscope, such as http://localhost:4040
    #[arg(long, value_name = "URL")]
    pyroscope: Option<String>,

    /// A file with its USER:PASSWORD or bearer token; or set PHPBPF_PYROSCOPE_AUTH
    #[arg(long, value_name = "FILE", requires = "pyroscope")]
    pyroscope_auth_file: Option<PathBuf>,

    /// Push to this receiver of OTLP over HTTP, such as http://localhost:4318
    #[arg(long, value_name = "URL")]
    otlp: Option<String>,

    /// What to push there: profiles, traces (of slow and failed requests), or both
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "profiles", requires = "otlp")]
    #[arg(hide_possible_values = true)]
    otlp_send: Vec<Signal>,

    /// A file with its USER:PASSWORD or bearer token; or set PHPBPF_OTLP_AUTH
    #[arg(long, value_name = "FILE", requires = "otlp")]
    otlp_auth_file: Option<PathBuf>,

    /// The service that profiles and traces are filed under
    #[arg(long, value_name = "NAME", default_value = "php", value_parser = UserLabel::service, requires = "receiver")]
    service: UserLabel,

    /// Add a label to every profile and trace, or replace host, pool, container or pod; can be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "receiver")]
    label: Vec<UserLabel>,

    /// The tenant, sent as X-Scope-OrgID
    #[arg(long, value_name = "ID", requires = "receiver")]
    push_tenant: Option<HeaderValue>,

    /// Trust the certificate authorities in this PEM file, in place of the system's
    #[arg(long, value_name = "FILE", requires = "receiver")]
    push_ca_file: Option<PathBuf>,

    /// The time that one profile covers
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = up_to_five_minutes, requires = "receiver")]
    push_interval: Duration,

    /// How long one request may take
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = up_to_five_minutes, requires = "receiver")]
    push_timeout: Duration,

    /// The memory for what waits for a receiver; beyond it the oldest are dropped
    #[arg(long, value_name = "SIZE", default_value = "8MiB", value_parser = size, requires = "receiver")]
    push_queue: u64,
}

impl PushArgs {
    pub fn sends_traces(&self) -> bool {
        self.otlp_send.contains(&Signal::Traces)
    }

    /// Checks all that can be checked without the network.
    pub fn start(&self) -> Result<Pusher> {
        let labels = UserLabels::new(std::iter::once(&self.service).chain(&self.label).cloned())?;
        let common = Connection {
            tenant: self.push_tenant.clone(),
            ca_file: self.push_ca_file.clone(),
            timeout: self.push_timeout,
        };
        let mut clients = Vec::new();
        if let Some(url) = &self.pyroscope {
            let credentials = Credentials::find(self.pyroscope_auth_file.as_deref(), "PHPBPF_PYROSCOPE_AUTH")?;
            clients.push(Client::new(Protocol::Pyroscope, url, credentials, &common)?);
        }
        if let Some(url) = &self.otlp {
            let credentials = Credentials::find(self.otlp_auth_file.as_deref(), "PHPBPF_OTLP_AUTH")?;
            for (signal, protocol) in [(Signal::Profiles, Protocol::Otlp), (Signal::Traces, Protocol::OtlpTraces)] {
                if self.otlp_send.contains(&signal) {
                    clients.push(Client::new(protocol, url, credentials.clone(), &common)?);
                }
            }
        }
        Pusher::start(clients, labels, self.push_interval, self.push_queue as usize)
    }
}

fn up_to_five_minutes(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|&length| length <= Duration::from_secs(300)).ok_or_else(|| "give at most 5m".into())
}
