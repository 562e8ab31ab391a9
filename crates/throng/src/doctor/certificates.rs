//! Whether browsers will trust a server.

use std::time::{Duration, SystemTime};

use throng_lobby::client::Client;
use throng_lobby::server::{Acme, CertificateFiles};

use super::{Findings, machine, warning_if};
use crate::serve::Settings;

const CHECK: &str = "certificate";
const DAY: Duration = Duration::from_secs(24 * 3600);
const DAYS_LEFT_MIN: u64 = 14;
const RENEW: &str = "renew it; the server reads the files again by itself";

pub(super) async fn check(settings: &Settings, findings: &mut Findings) {
    let front = &settings.public.front;
    if let Some(acme) = &front.acme {
        check_acme(acme, settings.listen.port(), findings).await;
    } else if let Some(files) = &settings.lobby.certificate {
        // A proxy answers for the public name with a certificate of its own.
        let public = front.url.as_ref().filter(|_| front.proxies.0.is_empty());
        let public = public.and_then(|url| Client::new(url, None).ok());
        check_files(files, public.as_ref().map(Client::host), findings).await;
    } else if front.scheme(settings.listen, None) == "https" {
        findings.warning(CHECK, "it is a generated one, so browsers will warn", "give --acme, or lobby.certificate");
    } else {
        findings.ok(CHECK, "none is needed on loopback, or behind a proxy");
    }
}

async fn check_files(files: &CertificateFiles, host: Option<&str>, findings: &mut Findings) {
    let certificate = match files.read().await {
        Ok(certificate) => certificate,
        Err(error) => return findings.problem(CHECK, error, "give lobby.certificate a PEM chain and its PEM key"),
    };
    let (chain, now) = (files.chain.display(), SystemTime::now());
    match certificate.validity.end.duration_since(now).map(|left| left.as_secs() / DAY.as_secs()) {
        _ if now < certificate.validity.start => {
            findings.problem(CHECK, format!("{chain} is not valid yet"), "check this machine's clock");
        }
        Ok(days) => {
            findings.judge(CHECK, warning_if(days < DAYS_LEFT_MIN), format!("{chain} has {days} days left"), RENEW)
        }
        Err(_) => findings.problem(CHECK, format!("{chain} has expired"), RENEW),
    }
    if let Some(host) = host.filter(|host| !certificate.covers(host)) {
        findings.problem(CHECK, format!("{chain} is not for {host}"), "get one for that name, or mend --public-url");
    }
    machine::check_private(CHECK, &files.key, findings);
}

async fn check_acme(acme: &Acme, port: u16, findings: &mut Findings) {
    match acme.authority_time().await {
        Ok(time) => {
            findings.ok(CHECK, format!("{} answers", acme.directory));
            let seconds =
                |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
            if let Some(time) = time {
                machine::compare_clocks(
                    "the certificate authority",
                    seconds(time) - seconds(SystemTime::now()),
                    findings,
                );
            }
        }
        Err(cause) => findings.problem(CHECK, cause, "let this machine make HTTPS requests, or mend --acme-directory"),
    }
    let (used, asked) = acme.http.map_or((port, 443), |http| (http.port(), 80));
    if used != asked {
        let finding = format!("the authority checks port {asked}, and this server answers it on {used}");
        let remedy = format!("forward TCP {asked} to {used}, or listen on 443, or give --acme-http 0.0.0.0:80");
        findings.warning(CHECK, finding, remedy);
    }
}
