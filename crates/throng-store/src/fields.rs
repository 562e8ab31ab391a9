//! Keeps saved values whole when a game changes its `saved` fields.
//!
//! Left alone, a renamed field would start again from its default, and a value that no longer fits would be replaced as
//! its body loads and overwritten at the next checkpoint.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use throng_core::wire::{Field, Kind};

use crate::sql::Param::Int;
use crate::sql::{Db, LONG_IDLE_MAX, Lock};
use crate::{Error, Store, secrets};

/// The secret that describes the fields against which the data was last checked.
const LAYOUT: &str = "saved_fields";
const PAGE_ROWS: i64 = 5000;

/// What became of a `saved` field. Variants are named in snake case, as they are saved.
#[derive(Clone, Copy, Debug, Serialize)]
pub enum SavedChange {
    /// The first field is now called the second.
    Renamed(&'static str, &'static str),
    /// In this field, the first variant is now the second.
    VariantRenamed(&'static str, &'static str, &'static str),
    /// This field is gone, and no new one stands for it. Its values stay in the store.
    Removed(&'static str),
    /// A value that this field cannot hold becomes the nearest that it can, or else the default.
    Fitted(&'static str),
}

/// Why a game may not use the stored data, which is as it was.
#[derive(Debug, thiserror::Error)]
pub enum FieldsError {
    /// Values would be lost. Each line names a field, and the step to take.
    #[error(
        "the game's saved fields have changed in a way that would lose stored values, so nothing was touched:\n{}\n\
         Add these to SAVED_CHANGES in the game's `impl Launch`, or undo the change, or serve another world.",
        .0.join("\n")
    )]
    Misfits(Vec<String>),
    /// A change would be applied again to values that were saved after it.
    #[error("SAVED_CHANGES renames {0:?}, which the game still saves: drop that change once it has been served")]
    StillSaved(&'static str),
    /// Servers of the old build would go on saving in the old way.
    #[error("the game's saved fields must be converted, and other servers are using the database: stop them all first")]
    InUse,
    /// The database failed.
    #[error("cannot check the game's saved fields: {0}")]
    Failed(#[from] Error),
}

#[derive(Default, Serialize, Deserialize)]
struct Layout {
    fields: BTreeMap<String, Value>,
    changes: Value,
}

impl Store {
    /// Checks every body against a game's fields, unless those are as last time, and carries out `changes` in one
    /// transaction. Returns how many bodies it rewrote. Call it before [`Store::spawn_worker`].
    pub async fn adopt_fields(&self, fields: &[Field], changes: &[SavedChange]) -> Result<u64, FieldsError> {
        let fields = Vec::from_iter(fields.iter().filter(|field| field.is_saved).copied());
        let kinds = fields.iter().map(|field| (field.name.to_owned(), json!(field.kind)));
        let mut layout = Layout { fields: kinds.collect(), changes: json!(changes) };
        let mut db = self.writers.begin(Lock::Format, LONG_IDLE_MAX).await?;
        let stored = secrets::read(&mut db, LAYOUT).await?;
        if stored == Some(json!(layout).to_string()) {
            return Ok(db.roll_back().await.map(|()| 0)?);
        }
        let former: Layout = stored.and_then(|stored| serde_json::from_str(&stored).ok()).unwrap_or_default();
        let is_alone = db.exclude_servers().await?;
        let revised = async { Review::new(fields, changes, &former)?.carry_out(&mut db, is_alone).await }.await;
        if !is_alone {
            // Both builds' fields are being saved. No build has these changes, so the next start looks again.
            layout.fields.extend(former.fields);
            layout.changes = Value::Null;
        }
        if revised.is_ok() {
            secrets::write(&mut db, LAYOUT, &json!(layout).to_string()).await?;
            db.commit().await?;
        } else {
            db.roll_back().await?;
        }
        revised
    }
}

struct Review<'a> {
    fields: Vec<Field>,
    changes: &'a [SavedChange],
    /// Fields that went as others came, and so may have been renamed.
    gone: Vec<&'a str>,
    new: Vec<&'static str>,
    /// By field: how many bodies would lose a value, and one such value.
    misfits: BTreeMap<String, (u64, Value)>,
}

impl<'a> Review<'a> {
    fn new(fields: Vec<Field>, changes: &'a [SavedChange], former: &'a Layout) -> Result<Self, FieldsError> {
        let kind = |name: &str| fields.iter().find(|field| field.name == name).map(|field| field.kind);
        let mut gone = Vec::from_iter(former.fields.keys().map(String::as_str).filter(|name| kind(name).is_none()));
        let mut new = Vec::from_iter(fields.iter().map(|field| field.name));
        new.retain(|name| !former.fields.contains_key(*name));
        for change in changes {
            match *change {
                SavedChange::Renamed(from, _) if kind(from).is_some() => return Err(FieldsError::StillSaved(from)),
                SavedChange::VariantRenamed(field, from, _) => {
                    if matches!(kind(field), Some(Kind::Choice { names }) if names.contains(&from)) {
                        return Err(FieldsError::StillSaved(from));
                    }
                }
                SavedChange::Renamed(from, to) if former.fields.contains_key(from) => new.retain(|name| *name != to),
                SavedChange::Removed(field) => gone.retain(|name| *name != field),
                _ => {}
            }
        }
        gone.retain(|_| !new.is_empty());
        Ok(Self { fields, changes, gone, new, misfits: BTreeMap::new() })
    }

    async fn carry_out(mut self, db: &mut Db, may_write: bool) -> Result<u64, FieldsError> {
        let bodies = self.revise_table(db, ("bodies", "id"), may_write).await?;
        let edits = self.revise_table(db, ("edits", "account"), may_write).await?;
        if bodies > 0 && may_write {
            // Scores are derived from fields, so they must be entered again.
            db.script("UPDATE leaderboards SET filled_to = 0").await?;
        }
        if !self.misfits.is_empty() {
            return Err(FieldsError::Misfits(
                self.misfits.iter().map(|(name, found)| self.advise(name, found)).collect(),
            ));
        }
        if bodies + edits > 0 && !may_write { Err(FieldsError::InUse) } else { Ok(bodies) }
    }

    /// Returns how many rows have changes.
    async fn revise_table(&mut self, db: &mut Db, (table, key): (&str, &str), may_write: bool) -> Result<u64, Error> {
        let read = format!("SELECT {key}, fields FROM {table} WHERE {key} > $1 ORDER BY {key} LIMIT $2");
        let write = format!(
            "UPDATE {table} SET fields = value ->> 1 FROM jsonb_each($1) WHERE {table}.{key} = CAST(value ->> 0 AS BIGINT)"
        );
        let (mut after, mut count) = (i64::MIN, 0);
        loop {
            let page: Vec<(i64, String)> = db.rows(&read, &[Int(after), Int(PAGE_ROWS)]).await?;
            let Some(&(last, _)) = page.last() else { return Ok(count) };
            let mut changed = Vec::new();
            for (id, text) in page {
                let mut saved = serde_json::from_str(&text)?;
                if self.revise(&mut saved) {
                    changed.push((id, Value::Object(saved).to_string()));
                }
            }
            if may_write {
                db.execute_for(&write, &changed).await?;
            }
            (after, count) = (last, count + changed.len() as u64);
        }
    }

    fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// Applies the changes, notes what still does not fit, and says whether anything changed.
    fn revise(&mut self, saved: &mut Map<String, Value>) -> bool {
        let mut is_changed = false;
        for change in self.changes {
            let (from, to, value) = match *change {
                SavedChange::Renamed(from, to) if saved.contains_key(from) => (from, to, saved.get(from).cloned()),
                SavedChange::VariantRenamed(name, from, to) if saved.get(name).is_some_and(|value| value == from) => {
                    (name, name, Some(to.into()))
                }
                SavedChange::Fitted(name) => match self.field(name).zip(saved.get(name)) {
                    Some((field, value)) if !fits(field, value) => {
                        (name, name, field.from_json(value).map(|word| field.to_json(word)))
                    }
                    _ => continue,
                },
                _ => continue,
            };
            saved.remove(from);
            saved.extend(value.map(|value| (to.to_owned(), value)));
            is_changed = true;
        }
        for (name, value) in saved {
            if self.field(name).map_or(self.gone.contains(&name.as_str()), |field| !fits(field, value)) {
                self.misfits.entry(name.clone()).or_insert_with(|| (0, value.clone())).0 += 1;
            }
        }
        is_changed
    }

    fn advise(&self, name: &str, (count, example): &(u64, Value)) -> String {
        let found = format!("  `{name}` (stored for {count}, such as {example})");
        match self.field(name).map(|field| field.kind) {
            None => format!(
                "{found} is gone, and `{}` is new: SavedChange::Renamed({name:?}, {:?}) keeps its values under that \
                 name, and SavedChange::Removed({name:?}) does not",
                self.new.join("` or `"),
                if let [only] = self.new[..] { only } else { "NEW" },
            ),
            Some(Kind::Choice { .. }) if example.is_string() => format!(
                "{found} has lost a variant: SavedChange::VariantRenamed({name:?}, {example}, \"NEW\") puts another in \
                 its place, and SavedChange::Fitted({name:?}) the default"
            ),
            Some(_) => format!(
                "{found} no longer holds such values: SavedChange::Fitted({name:?}) takes the nearest that it does, or \
                 else the default"
            ),
        }
    }
}

/// A float's precision may change freely, and so may an angle's.
fn fits(field: &Field, value: &Value) -> bool {
    match (field.kind, value.as_f64()) {
        (Kind::Int { min, max }, Some(number)) => (min as f64..=max as f64).contains(&number) && number.fract() == 0.0,
        (Kind::Float { min, max, step }, Some(number)) => (min - step / 2.0..=max + step / 2.0).contains(&number),
        _ => field.from_json(value).is_some(),
    }
}
