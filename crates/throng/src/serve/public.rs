//! The flags that say how the internet reaches a server, which are also the keys of `[public]`.

use std::net::SocketAddr;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use throng_lobby::client::Client;
use throng_lobby::server::{CertificateFiles, Front, Proxies, is_private};
use throng_net::Origins;

#[derive(clap::Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Going live")]
#[group(id = "public")]
pub struct Flags {
    /// Where players reach this very server, not a load balancer [default: where they found it]
    #[arg(long = "public-url", value_name = "URL")]
    url: Option<String>,
    /// Where they reach its UDP port [default: the host and port of --public-url]
    #[arg(long = "public-udp", value_name = "HOST:PORT")]
    udp: Option<String>,
    /// The UDP port of QUIC, where that is not --listen
    #[arg(long, value_name = "IP:PORT")]
    udp_listen: Option<SocketAddr>,
    /// Speak plain HTTP, to private addresses only, since a proxy does the encrypting
    #[arg(long)]
    plain_http: bool,
    /// The proxies whose X-Forwarded-For is believed, as addresses or ranges
    #[arg(long, value_name = "IP[/BITS],...", value_delimiter = ',')]
    trust_proxy: Vec<String>,
    /// Pages on other hosts that may play here, as https://example.com, https://*.example.com or *
    #[arg(long, value_name = "ORIGIN,...", value_delimiter = ',')]
    allow_origin: Vec<String>,
}

pub struct Settings {
    pub front: Front,
    pub udp_listen: Option<SocketAddr>,
}

impl Settings {
    pub fn new(flags: Flags, file: Flags, listen: SocketAddr, certificate: Option<&CertificateFiles>) -> Result<Self> {
        let url = public_url(flags.url.or(file.url), flags.udp.or(file.udp))?;
        let proxies = Proxies(list(flags.trust_proxy, file.trust_proxy).context("cannot use --trust-proxy")?);
        let patterns = list(flags.allow_origin, file.allow_origin).context("cannot use --allow-origin")?;
        let is_plain = flags.plain_http || file.plain_http;
        if is_plain {
            let ip = listen.ip();
            ensure!(certificate.is_none(), "--plain-http leaves encrypting to a proxy, so it takes no certificate");
            ensure!(ip.is_unspecified() || is_private(ip), "--plain-http needs a private --listen, and {ip} is public");
            ensure!(!proxies.0.is_empty(), "--plain-http needs --trust-proxy, or all players share one rate limit");
        }
        let origins = Origins::new(&patterns, url.as_deref());
        Ok(Self { front: Front { url, is_plain, proxies, origins }, udp_listen: flags.udp_listen.or(file.udp_listen) })
    }
}

/// The flag's values, or else the file's.
fn list<T: FromStr<Err = String>>(flag: Vec<String>, file: Vec<String>) -> Result<Vec<T>> {
    let texts = if flag.is_empty() { file } else { flag };
    texts.iter().map(|text| text.parse().map_err(|cause: String| anyhow!(cause))).collect()
}

/// The UDP address rides in the URL, so it goes wherever a node is named: in tickets, spares and the cluster's table.
fn public_url(url: Option<String>, udp: Option<String>) -> Result<Option<String>> {
    let Some(url) = url else {
        ensure!(udp.is_none(), "--public-udp needs --public-url");
        return Ok(None);
    };
    let client = Client::new(&url, None).context("cannot use --public-url")?;
    ensure!(client.is_private(), "--public-url must be https://, since clients send no password in the clear");
    let Some(udp) = udp.as_deref().map(str::trim) else { return Ok(Some(client.origin().into())) };
    let url = format!("{}/?udp={udp}", client.origin());
    let is_read_back = Client::new(&url, None).is_ok_and(|client| client.udp() == Some(udp));
    ensure!(is_read_back, "--public-udp {udp:?} is not a host and port, such as 203.0.113.5:7777");
    Ok(Some(url))
}
