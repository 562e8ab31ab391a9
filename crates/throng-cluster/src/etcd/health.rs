//! A look at each of etcd's members, which writes nothing.

use serde_json::{Value, json};

use super::{Etcd, EtcdError, PATIENCE, REVISION};

/// A member of etcd that has a quorum.
#[derive(Debug)]
pub struct EtcdMember {
    /// Where it answered.
    pub url: String,
    /// Why it refuses writes, such as `NOSPACE`.
    pub alarms: Vec<String>,
}

impl Etcd {
    /// Asks each URL in turn.
    pub async fn examine(&self) -> Vec<Result<EtcdMember, EtcdError>> {
        let mut members = Vec::new();
        for (url, etcd) in self.each() {
            let ask = async {
                etcd.call::<Value>("kv/range", &json!({"key": etcd.key(REVISION)}), PATIENCE).await?;
                let status: Value = etcd.call("maintenance/alarm", &json!({"action": "GET"}), PATIENCE).await?;
                let alarms = status["alarms"].as_array().into_iter().flatten();
                Ok(EtcdMember { url, alarms: alarms.filter_map(|it| Some(it["alarm"].as_str()?.into())).collect() })
            };
            members.push(ask.await);
        }
        members
    }
}
