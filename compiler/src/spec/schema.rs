//! A JSON Schema of specs, for editors. `check` is stricter, because it knows rules that a schema
//! cannot state.

use serde_json::{Map, Value, json};

use super::keys::{self, Key, Shape};

pub fn schema() -> Value {
    let mut settings = object(&keys::SETTINGS);
    settings["properties"]["$schema"] = json!({ "type": "string" });
    for (name, replacement) in keys::REMOVED {
        let description = format!("Removed: use `{replacement}`.");
        settings["properties"][name] = json!({ "type": "null", "description": description });
    }

    let has = |key: &str| json!({ "required": [key], "properties": { key: { "not": { "type": "null" } } } });
    let mut runner = object(keys::RUNNER);
    runner["type"] = json!("object");
    runner["additionalProperties"] = json!(true);
    runner["required"] = json!(["type", "destination"]);
    let is_absent =
        json!({ "required": ["state"], "properties": { "state": { "const": "absent" } } });
    runner["oneOf"] = json!([has("content"), has("source"), has("secret"), is_absent]);

    settings["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    settings["title"] = json!("bootpack spec");
    settings["type"] = json!("object");
    settings["definitions"] = json!({
        "runner": runner,
        "runners": {
            "if": { "type": "object" },
            "then": { "$ref": "#/definitions/runner" },
            "else": { "type": ["array", "null"], "items": { "$ref": "#/definitions/runners" } },
        },
    });
    settings
}

fn object(keys: &[Key]) -> Value {
    let properties = keys.iter().map(|key| {
        let mut property = shape(key.shape);
        property["description"] = json!(key.about);
        (key.name.to_owned(), property)
    });
    let properties: Map<_, _> = properties.collect();
    json!({ "type": ["object", "null"], "properties": properties, "additionalProperties": false })
}

fn shape(shape: Shape) -> Value {
    let text = json!({ "type": ["string", "number", "boolean", "null"] });
    match shape {
        Shape::Text | Shape::Path => text,
        Shape::Flag => json!({
            "type": ["boolean", "string", "null"],
            "pattern": "^([Tt]rue|TRUE|[Ff]alse|FALSE|[Yy](es|ES)?|[Nn][Oo]?|[Oo](n|N|ff|FF)|0|1)$",
        }),
        Shape::Count => {
            json!({ "type": ["integer", "string", "null"], "minimum": 0, "pattern": "^[0-9]+$" })
        }
        Shape::Choice(choices) => {
            let choices: Vec<_> = choices.iter().map(Some).chain([None]).collect();
            json!({ "enum": choices })
        }
        Shape::Texts => {
            json!({ "type": ["array", "string", "number", "boolean", "null"], "items": text })
        }
        Shape::TextMap => {
            json!({ "type": ["object", "string", "null"], "additionalProperties": text })
        }
        Shape::Object(keys) => object(keys),
        Shape::Runners => json!({ "allOf": [{ "$ref": "#/definitions/runners" }] }),
    }
}
