//! The refusals that other tests count on the fake to make.

use bootpack_tests::cloud::{AUTHOR, Scope, VIEWER};
use serde_json::json;

use crate::Site;

#[test]
fn the_fake_refuses_what_google_refuses() {
    let site = Site::new();
    site.cloud.put("gs://site/a/b", "content");
    site.cloud.put("gs://site/held", "content");
    site.cloud.patch_object("gs://site/held", &json!({"temporaryHold": true}));
    let viewer = site.cloud.token(VIEWER, Scope::CloudPlatform);
    let stranger = site.cloud.token("user:stranger@example.com", Scope::CloudPlatform);
    let [owner, read_only, read_write] =
        [Scope::CloudPlatform, Scope::StorageReadOnly, Scope::StorageReadWrite]
            .map(|scope| site.cloud.token(AUTHOR, scope));
    let upload = |query: &str| format!("/upload/storage/v1/b/site/o?uploadType=media&name={query}");
    let path = |rest: &str| format!("/storage/v1/b/site{rest}");
    let cases = [
        (&viewer, "GET", path("/o/a%2Fb?alt=media"), 200),
        (&viewer, "GET", path("/o"), 200),
        (&viewer, "GET", path(""), 403),
        (&viewer, "GET", path("/iam"), 403),
        (&viewer, "PATCH", path("/o/a%2Fb"), 403),
        (&viewer, "DELETE", path("/o/a%2Fb"), 403),
        (&viewer, "POST", upload("new"), 403),
        (&viewer, "GET", "/compute/v1/projects/demo/aggregated/instances".into(), 403),
        (&stranger, "GET", path("/o/absent"), 403),
        (&"expired".into(), "GET", path("/o"), 401),
        (&read_only, "POST", upload("new"), 403),
        (&read_write, "POST", upload("new"), 200),
        (&read_write, "PATCH", path("/o/new"), 403),
        (&read_write, "GET", "/v1/projects/demo/secrets/s/versions/1:access".into(), 403),
        (&owner, "GET", path("/o/a/b"), 404),
        (&owner, "GET", path("/o/new?generation=1"), 404),
        (&owner, "POST", upload("new&ifGenerationMatch=0"), 412),
        (&owner, "POST", upload("held"), 403),
        (&owner, "DELETE", path("/o/held"), 403),
        (&owner, "DELETE", path(""), 409),
        (&owner, "PUT", path("/iam"), 412),
        (&owner, "POST", "/storage/v1/b?project=demo".into(), 400),
        (&owner, "GET", "/computeMetadata/v1/instance/id".into(), 403),
    ];
    for (token, method, path, status) in cases {
        let reply = site.request(token, method, &path, &json!({"etag": "stale", "name": "google"}));
        assert_eq!(reply.0, status, "{method} {path}: {}", reply.1);
    }
}
