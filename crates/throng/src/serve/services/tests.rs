use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Mutex;

use super::*;

type Heard = Arc<Mutex<Vec<String>>>;

/// A service on loopback that gives each of `answers` in turn, as its status and body. It hangs up for a status of 0.
/// After the last it answers nothing.
fn shop(answers: Vec<(u16, String)>, config: Config) -> (Services, Heard, TcpListener) {
    let (listener, heard) = (TcpListener::bind("127.0.0.1:0").unwrap(), Heard::default());
    let (url, log, door) =
        (format!("http://{}/v1/", listener.local_addr().unwrap()), heard.clone(), listener.try_clone());
    std::thread::spawn(move || {
        for ((status, body), stream) in answers.into_iter().zip(door.unwrap().incoming()) {
            let (mut stream, mut request) = (BufReader::new(stream.unwrap()), String::new());
            while !request.ends_with("\r\n\r\n") && stream.read_line(&mut request).unwrap() > 0 {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
            log.lock().unwrap().push(request);
            if status > 0 {
                let head = format!("connection: close\r\nlocation: /v1/elsewhere\r\ncontent-length: {}", body.len());
                write!(stream.get_mut(), "HTTP/1.1 {status} X\r\n{head}\r\n\r\n{body}").ok();
            }
        }
    });
    let services = Services::new(Flags { service: vec![format!("shop={url}")] }, [("shop".into(), config)].into());
    (services.unwrap(), heard, listener)
}

#[tokio::test]
async fn a_call_is_repeated_with_its_key_and_credentials_until_it_is_answered() {
    let headers_from_env = [("authorization".into(), "CARGO_PKG_NAME".into())].into();
    let config = Config { headers_from_env, timeout_s: Some(120.0), ..Config::default() };
    let (services, heard, _open) = shop(vec![(0, "".into()), (503, "".into()), (200, "7".into())], config);
    let call = Call { key: "once".into(), ..Call::post("shop", "/buy?n=1", &["hat"]) };
    assert_eq!(services.call(call).await, Ok(Response::ok(&7)));
    let heard = heard.lock().unwrap();
    assert_eq!(*heard, [&heard[0][..]; 3]);
    for part in ["POST /v1/buy?n=1 ", "idempotency-key: once\r", "authorization: throng\r", "\r\n\r\n[\"hat\"]"] {
        assert!(heard[0].contains(part), "{}", heard[0]);
    }
}

#[tokio::test]
async fn a_refusal_a_redirect_and_a_long_answer_each_end_a_call_at_once() {
    let answers = vec![(404, "no".into()), (302, "".into()), (200, "x".repeat(Response::BYTES_MAX + 1))];
    let (services, heard, _open) = shop(answers, Config { timeout_s: Some(120.0), ..Config::default() });
    for expected in [Ok(404), Ok(302), Err(CallError::TooLong)] {
        assert_eq!(services.call(Call::get("shop", "/")).await.map(|response| response.status), expected);
    }
    assert_eq!(heard.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn a_silent_service_takes_only_so_many_calls_and_times_them_out() {
    let (services, _, _open) = shop(Vec::new(), Config { timeout_s: Some(0.1), ..Config::default() });
    let mut calls = Vec::from_iter((0..=CALLS_MAX).map(|_| services.call(Call::get("shop", "/"))));
    assert_eq!(calls.pop().unwrap().await, Err(CallError::Busy));
    assert_eq!(calls.pop().unwrap().await, Err(CallError::TimedOut));
    assert_eq!(services.call(Call::get("shop", "/")).await, Err(CallError::TimedOut));
}

#[tokio::test]
async fn a_call_cannot_leave_its_service() {
    let (services, ..) = shop(Vec::new(), Config::default());
    assert_eq!(services.call(Call::get("bank", "/")).await, Err(CallError::Unknown));
    for path in ["", "x", "/../admin", "/%2E%2e/admin", "/a%2Fb", "/a\\b", "/a b", "/a\r\nx: y", "/a#b"] {
        assert_eq!(services.call(Call::get("shop", path)).await, Err(CallError::Invalid), "{path}");
    }
    let call = Call { key: "a\r\nx: y".into(), ..Call::get("shop", "/") };
    assert_eq!(services.call(call).await, Err(CallError::Invalid));
}

#[test]
fn bad_settings_are_explained_without_quoting_secrets() {
    let cases = [
        ("url = 'localhost'", "its url must be like"),
        ("url = 'ftp://localhost'", "its url must be like"),
        ("url = 'https://me:hunter2@localhost'", "no password"),
        ("url = 'http://localhost'\ntimeout_s = nan", "timeout_s must be"),
        ("url = 'http://localhost'\ntrust = '00'", "must be https"),
        ("url = 'http://localhost'\nheaders_from_env.authorization = 'Bearer hunter2'", "is not set"),
    ];
    for (table, cause) in cases {
        let services =
            Services::new(Flags { service: vec![] }, [("shop".into(), toml::from_str(table).unwrap())].into());
        let said = format!("{:#}", services.err().unwrap());
        assert!(said.starts_with("services.shop: ") && said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}
