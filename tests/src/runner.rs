//! Runners for specs that tests write as JSON.

use serde_json::{Value, json};

pub fn shell(destination: &str, content: &str) -> Value {
    json!({"type": "shell", "destination": destination, "content": content})
}

pub fn data(destination: &str, content: &str) -> Value {
    json!({"type": "data", "destination": destination, "content": content})
}
