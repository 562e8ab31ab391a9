use super::{parts, remark, sent};
use crate::wire::Kind;
use crate::wire::message::Schemas;

pub fn header(game: &str, schemas: &Schemas) -> String {
    let mut text = format!(
        "// The fields of {game:?}, as its `schema c` command wrote them. Do not edit.\n\n\
         #pragma once\n\n\
         // For `ThrongOptions`, so that the client joins no server on which these numbers mean something else.\n\
         #define GAME_SCHEMA_FINGERPRINT \"{}\"\n",
        schemas.fingerprint()
    );
    for (part, schema) in parts(schemas) {
        text += "\n";
        for (index, field) in sent(schema) {
            let name = format!("{part}_{}", field.name).to_uppercase();
            text += &format!("#define GAME_{name} {index} // {}\n", remark(field));
            if let Kind::Choice { names } = field.kind {
                for (number, choice) in names.iter().enumerate() {
                    text += &format!("#define GAME_CHOICE_{name}_{} {number}\n", choice.to_uppercase());
                }
            }
        }
    }
    text
}
