use super::{parts, remark, sent};
use crate::wire::Kind;
use crate::wire::message::Schemas;

pub fn module(game: &str, schemas: &Schemas) -> String {
    let mut text = format!(
        "// The types of {game:?}, as its `schema typescript` command wrote them. Do not edit.\n\n\
         import type * as throng from \"throng-client\";\n"
    );
    for (part, schema) in parts(schemas) {
        text += &format!("\nexport type {part}Fields = {{\n");
        for (_, field) in sent(schema) {
            let kind = match field.kind {
                Kind::Bool => "boolean".into(),
                Kind::Choice { names } => Vec::from_iter(names.iter().map(|name| format!("\"{name}\""))).join(" | "),
                _ => "number".into(),
            };
            text += &format!("  /** {} */\n  {}: {kind};\n", remark(field), field.name);
        }
        text += "};\n";
    }
    text + &format!(
        "\nexport type Game = {{ body: BodyFields; event: EventFields; action: ActionFields }};\n\
         export type Body = throng.Body<Game>;\n\
         export type Controls = throng.Controls<Game>;\n\n\
         /** For `new Client(lobby, {{ schema }})`, which then has these types and joins no server with others. */\n\
         export const schema: throng.Schema<Game> = {{ fingerprint: \"{}\" }};\n",
        schemas.fingerprint()
    )
}
