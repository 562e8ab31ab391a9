//! Copies whole tables between SQLite and PostgreSQL. Their names and columns come from the SQLite database itself.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::sql::Db;
use crate::sql::Param::{Int, Text};
use crate::{Error, MoveError};

const PAGE_ROWS: i64 = 1000;

/// How many rows each table has.
pub type RowCounts = Vec<(String, u64)>;

/// Every member but `name` is quoted, and ready to stand in a statement.
pub(crate) struct Table {
    pub name: String,
    quoted: String,
    key: String,
    columns: String,
    /// A row as a JSON object, on SQLite.
    object: String,
    /// The columns, out of such an object called `value`.
    members: String,
}

/// In order of creation, so that a row comes after those that it refers to.
pub(crate) async fn of_sqlite(db: &mut Db) -> Result<Vec<Table>, Error> {
    let sql = r#"SELECT t.name, printf('"%w"', t.name),
                        COALESCE(string_agg(printf('"%w"', c.name), ', ') FILTER (WHERE pk > 0),
                                 string_agg(printf('"%w"', c.name), ', ')),
                        string_agg(printf('"%w"', c.name), ', '),
                        'json_object(' || string_agg(printf('%Q, "%w"', c.name, c.name), ', ') || ')',
                        string_agg(printf('value ->> %Q', c.name), ', ')
                 FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
                 WHERE t.type = 'table' AND t.name <> 'migrations' AND t.name NOT LIKE 'sqlite%'
                 GROUP BY t.rowid ORDER BY t.rowid"#;
    let table = |(name, quoted, key, columns, object, members)| Table { name, quoted, key, columns, object, members };
    Ok(db.rows(sql, &[]).await?.into_iter().map(table).collect())
}

/// Each name as it is, and quoted.
pub(crate) async fn of_postgres(db: &mut Db) -> Result<Vec<(String, String)>, Error> {
    let sql = "SELECT CAST(tablename AS TEXT), quote_ident(tablename) FROM pg_tables
               WHERE schemaname = current_schema() ORDER BY 1";
    db.rows(sql, &[]).await
}

/// Removes the rows that migrations put in.
pub(crate) async fn empty(db: &mut Db, tables: &[Table]) -> Result<(), Error> {
    db.script(&String::from_iter(tables.iter().rev().map(|table| format!("DELETE FROM {};", table.quoted)))).await
}

pub(crate) async fn count(db: &mut Db, tables: &[Table]) -> Result<RowCounts, Error> {
    let mut counts = Vec::new();
    for table in tables {
        let (rows,): (i64,) = db.row(&format!("SELECT count(*) FROM {}", table.quoted), &[]).await?;
        counts.push((table.name.clone(), rows as u64));
    }
    Ok(counts)
}

impl Table {
    /// Reads every row back.
    pub async fn copy_to_postgres(&self, sqlite: &mut Db, postgres: &mut Db) -> Result<(), MoveError> {
        let Self { quoted: table, key, object, .. } = self;
        let read = format!(
            "SELECT max(row_place), json_group_array({object})
             FROM (SELECT rowid AS row_place, * FROM {table} WHERE rowid > $1 ORDER BY rowid LIMIT {PAGE_ROWS})"
        );
        let given = format!("jsonb_populate_recordset(CAST(NULL AS {table}), CAST($1 AS jsonb))");
        let read_back = format!(
            "SELECT CAST(COALESCE(json_agg(stored), '[]') AS TEXT) FROM {table} AS stored
             WHERE ({key}) IN (SELECT {key} FROM {given})"
        );
        let mut after = i64::MIN;
        while let (Some(last), page) = sqlite.row::<(Option<i64>, String)>(&read, &[Int(after)]).await? {
            postgres.execute(&format!("INSERT INTO {table} SELECT * FROM {given}"), &[Text(&page)]).await?;
            let (stored,): (String,) = postgres.row(&read_back, &[Text(&page)]).await?;
            self.compare(&page, &stored)?;
            after = last;
        }
        // Until it has statistics, PostgreSQL plans as if the table were small.
        Ok(postgres.script(&format!("ANALYZE {table}")).await?)
    }

    /// Reads every row back. `postgres` must be in a transaction.
    pub async fn copy_to_sqlite(&self, postgres: &mut Db, sqlite: &mut Db) -> Result<(), MoveError> {
        let Self { quoted: table, columns, object, members, .. } = self;
        let list = |rows: Vec<(String,)>| format!("[{}]", Vec::from_iter(rows.into_iter().map(|row| row.0)).join(","));
        let write = format!("INSERT INTO {table} ({columns}) SELECT {members} FROM json_each($1) RETURNING {object}");
        let rows = format!("SELECT CAST(row_to_json(stored) AS TEXT) FROM {table} AS stored");
        postgres.script(&format!("DECLARE pages NO SCROLL CURSOR FOR {rows}")).await?;
        loop {
            let page = postgres.rows(&format!("FETCH {PAGE_ROWS} FROM pages"), &[]).await?;
            if page.is_empty() {
                return Ok(postgres.script("CLOSE pages").await?);
            }
            let page = list(page);
            self.compare(&page, &list(sqlite.rows(&write, &[Text(&page)]).await?))?;
        }
    }

    fn compare(&self, given: &str, stored: &str) -> Result<(), MoveError> {
        if comparable(given)? == comparable(stored)? { Ok(()) } else { Err(MoveError::Differs(self.name.clone())) }
    }
}

/// Rows, whatever their order and however their JSON is spelt.
fn comparable(rows: &str) -> Result<BTreeSet<String>, Error> {
    let rows: Vec<Map<String, Value>> = serde_json::from_str(rows)?;
    Ok(rows.into_iter().map(|row| Value::Object(row).to_string()).collect())
}
