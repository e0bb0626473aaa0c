//! What a bucket's viewers can learn, and what its writers cannot get away with.

mod coverage;
mod gates;
mod notes;
mod page;
mod reports;
mod tampering;

use bootpack_tests::cloud::Cloud;
use bootpack_tests::runner::{data, shell};
use bootpack_tests::{Author, Finished, author};
use serde_json::Value;

const FOLDER: &str = "gs://site/default/default";

/// An author, and a viewer who may only get and list objects and holds the author's `key.pub`.
struct Audit {
    cloud: Cloud,
    author: Author,
    viewer: Author,
}

struct Published {
    stub: String,
    digest: String,
}

impl Audit {
    fn new() -> Self {
        let cloud = Cloud::start();
        cloud.create_bucket("site");
        let (author, viewer) = (author!(cloud.author_env()), author!(cloud.viewer_env()));
        viewer.write("key.pub", author.run(&["key", "show"]).success().stdout);
        Self { cloud, author, viewer }
    }

    fn publish(&self, spec: &Value) -> Published {
        self.publish_as(&self.author, spec)
    }

    fn publish_as(&self, author: &Author, spec: &Value) -> Published {
        author.write("spec.json", spec.to_string());
        let result = author.run(&["publish", "spec.json", "--store", "gs://site", "--json"]);
        let result = result.success().json();
        let text = |field: &str| result[field].as_str().unwrap().to_owned();
        Published { stub: text("stub"), digest: text("digest") }
    }

    fn view(&self, args: &[&str]) -> Finished {
        self.viewer.run(args)
    }
}

impl Published {
    fn url(&self) -> String {
        format!("{FOLDER}/bundles/{}", self.digest)
    }

    fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.url())
    }
}

/// One field of each item of a JSON list.
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}
