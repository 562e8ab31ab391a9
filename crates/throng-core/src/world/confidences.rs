//! Keeps players' private text out of a hostable or recorded world: it goes in as a stand-in, and comes out again in notices.

use std::collections::VecDeque;

use bytes::Bytes;
use serde::Serialize;

use super::lending::one_way;

/// Starts a stand-in. It is from Unicode's private use area, and JSON carries it as it is.
const MARK: char = '\u{f8f0}';
const DIGITS: usize = 16;
/// A stand-in that is older than this many comes out as nothing.
const TEXTS_MAX: usize = 1024;

#[derive(Default)]
pub(super) struct Confidences {
    /// Each stand-in's digits, and its text as the inside of a JSON string.
    texts: VecDeque<(String, String)>,
    count: u64,
}

impl Confidences {
    /// Whether a command has a stand-in in it. A host knows them, and its friend could have the game echo one.
    pub fn is_quoted_in(command: &impl Serialize) -> bool {
        serde_json::to_string(command).is_ok_and(|json| json.contains(MARK))
    }

    pub fn has_any(&self) -> bool {
        self.count > 0
    }

    /// Swaps `text` for a stand-in.
    pub fn hide(&mut self, text: &mut String, secret: u64) {
        if text.is_empty() {
            return;
        }
        self.count += 1;
        let digits = format!("{:0DIGITS$x}", one_way(secret, [self.count, 3]));
        let quoted = serde_json::Value::String(std::mem::replace(text, format!("{MARK}{digits}"))).to_string();
        if self.texts.len() == TEXTS_MAX {
            self.texts.pop_front();
        }
        self.texts.push_back((digits, quoted[1..quoted.len() - 1].to_owned()));
    }

    /// Puts the texts back into a notice's JSON.
    pub fn reveal(&self, notice: &mut Bytes) {
        let Some((before, marked)) = str::from_utf8(notice).ok().and_then(|json| json.split_once(MARK)) else { return };
        let mut revealed = before.to_owned();
        for part in marked.split(MARK) {
            let split = part.split_at_checked(DIGITS).filter(|(it, _)| it.bytes().all(|byte| byte.is_ascii_hexdigit()));
            let (digits, rest) = split.unwrap_or(("", part));
            revealed.extend(self.texts.iter().rfind(|(known, _)| known == digits).map(|(_, text)| text.as_str()));
            revealed.push_str(rest);
        }
        *notice = revealed.into();
    }
}
