//! Reading, listing, changing and deleting objects.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::{Bound, Range};

use base64::{Engine, prelude::BASE64_STANDARD};
use bootpack_bundle::layout::url_segment;
use serde_json::{Value, json};

use super::buckets::{merge, set_unless_empty, text, touch};
use super::content::Content;
use super::http::{Request, find};
use super::reply::{Outcome, Reply};
use super::{World, now};

const WRITABLE: [&str; 6] = [
    "cacheControl",
    "contentEncoding",
    "contentType",
    "eventBasedHold",
    "metadata",
    "temporaryHold",
];

pub(super) struct Object {
    pub resource: Value,
    pub content: Content,
}

impl Object {
    pub fn new(bucket: &str, settings: &Value, generation: u64, content: Content) -> Self {
        let mut resource = json!({
            "kind": "storage#object",
            "id": format!("{bucket}/{}/{generation}", text(&settings["name"])),
            "bucket": bucket,
            "name": settings["name"],
            "generation": generation.to_string(),
            "metageneration": "1",
            "contentType": "application/octet-stream",
            "storageClass": "STANDARD",
            "size": content.size.to_string(),
            "crc32c": content.crc32c,
            "etag": BASE64_STANDARD.encode(generation.to_be_bytes()),
            "timeCreated": now(),
            "updated": now(),
        });
        content.md5.iter().for_each(|md5| resource["md5Hash"] = md5.as_str().into());
        let mut object = Self { resource, content };
        object.apply(settings);
        object
    }

    fn apply(&mut self, settings: &Value) {
        for (key, value) in WRITABLE.iter().filter_map(|&key| Some((key, settings.get(key)?))) {
            merge(&mut self.resource, &json!({ key: value }));
        }
    }

    /// The resource with its links, which depend on where the request arrived.
    pub fn shown_at(&self, server: SocketAddr) -> Value {
        let [bucket, name, generation] =
            ["bucket", "name", "generation"].map(|key| url_segment(text(&self.resource[key])));
        let path = format!("storage/v1/b/{bucket}/o/{name}");
        let mut resource = self.resource.clone();
        resource["selfLink"] = format!("http://{server}/{path}").into();
        resource["mediaLink"] =
            format!("http://{server}/download/{path}?generation={generation}&alt=media").into();
        resource
    }

    pub fn check_not_held(&self) -> Result<(), Reply> {
        let holds = [("temporaryHold", "Temporary"), ("eventBasedHold", "Event-Based")];
        let Some((_, kind)) = holds.iter().find(|(key, _)| self.resource[key] == true) else {
            return Ok(());
        };
        let message = format!(
            "Object '{}/{}' is under active {kind} hold and cannot be deleted, overwritten or \
             archived until hold is removed.",
            text(&self.resource["bucket"]),
            text(&self.resource["name"]),
        );
        Err(Reply::error(403, "forbidden", message))
    }

    fn download(&self, request: &Request) -> Outcome {
        let Content { bytes, size, crc32c, md5 } = self.content.clone();
        let reply = match request.header("range").and_then(|header| parse_range(header, size)) {
            None => Reply::part(200, bytes, 0..size),
            Some(range) if range.is_empty() => {
                let message = "The requested range cannot be satisfied.";
                return Err(Reply::error(416, "requestedRangeNotSatisfiable", message));
            }
            Some(range) => {
                let header = format!("bytes {}-{}/{size}", range.start, range.end - 1);
                Reply::part(206, bytes, range).with("Content-Range", header)
            }
        };
        Ok(reply
            .with("Content-Type", text(&self.resource["contentType"]))
            .with("x-goog-generation", text(&self.resource["generation"]))
            .with("x-goog-metageneration", text(&self.resource["metageneration"]))
            .with("x-goog-stored-content-length", size.to_string())
            .with("x-goog-stored-content-encoding", "identity")
            .with(
                "x-goog-hash",
                format!(
                    "crc32c={crc32c}{}",
                    md5.map(|it| format!(",md5={it}")).unwrap_or_default()
                ),
            ))
    }
}

/// None for a header that is ignored, and an empty range for one that cannot be met.
fn parse_range(header: &str, size: u64) -> Option<Range<u64>> {
    Some(match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", tail) => size.saturating_sub(tail.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => first.parse().ok()?..size.min(last.parse::<u64>().ok()?.saturating_add(1)),
    })
}

pub(super) fn check_preconditions(
    query: &[(String, String)],
    object: Option<&Object>,
) -> Result<(), Reply> {
    for (stem, field) in [("ifGeneration", "generation"), ("ifMetageneration", "metageneration")] {
        let actual = object.map_or("0", |object| text(&object.resource[field]));
        if find(query, &format!("{stem}Match")).is_some_and(|wanted| wanted != actual) {
            return Err(Reply::precondition_failed());
        }
        if find(query, &format!("{stem}NotMatch")) == Some(actual) {
            return Err(Reply::text(304, ""));
        }
    }
    Ok(())
}

pub(super) fn serve(world: &mut World, request: &Request, bucket: &str, path: &[&str]) -> Outcome {
    let (permission, name) = match (request.method.as_str(), path) {
        ("GET", []) => {
            world.allow_in(request, "storage.objects.list", bucket, None)?;
            return list(&world.buckets[bucket].objects, request, world.page_size(request, 1000));
        }
        ("POST", [name, "compose"]) => return compose(world, request, bucket, name),
        ("GET", [name]) => ("storage.objects.get", *name),
        ("PATCH", [name]) => ("storage.objects.update", *name),
        ("DELETE", [name]) => ("storage.objects.delete", *name),
        _ => return Err(Reply::not_found(&request.path)),
    };
    world.allow_in(request, permission, bucket, Some(name))?;
    let objects = &mut world.buckets.get_mut(bucket).expect("access was given to it").objects;
    let generation = request.param("generation");
    let object = (objects.get_mut(name))
        .filter(|object| generation.is_none_or(|wanted| object.resource["generation"] == wanted))
        .ok_or_else(|| Reply::error(404, "notFound", format!("No such object: {bucket}/{name}")))?;
    check_preconditions(&request.query, Some(object))?;
    match request.method.as_str() {
        "GET" if request.param("alt") == Some("media") => object.download(request),
        "GET" => Ok(Reply::json(&object.shown_at(request.server))),
        "PATCH" => {
            object.apply(&request.json()?);
            touch(&mut object.resource);
            Ok(Reply::json(&object.shown_at(request.server)))
        }
        _ => {
            object.check_not_held()?;
            objects.remove(name);
            Ok(Reply::text(204, ""))
        }
    }
}

fn compose(world: &mut World, request: &Request, bucket: &str, name: &str) -> Outcome {
    let body = request.json()?;
    let sources = body["sourceObjects"].as_array().filter(|it| (1..=32).contains(&it.len()));
    let sources = sources.ok_or_else(|| Reply::invalid("Give from 1 to 32 source objects."))?;
    world.allow_in(request, "storage.objects.create", bucket, Some(name))?;
    let part = |source: &Value| {
        let name = text(&source["name"]);
        world.allow_in(request, "storage.objects.get", bucket, Some(name))?;
        let object = world.buckets[bucket].objects.get(name);
        object.map(|it| it.content.clone()).ok_or_else(|| Reply::not_found(name))
    };
    let content = Content::join(sources.iter().map(part).collect::<Result<_, _>>()?);
    let old = world.buckets[bucket].objects.get(name);
    check_preconditions(&request.query, old)?;
    if let Some(old) = old {
        world.allow_in(request, "storage.objects.delete", bucket, Some(name))?;
        old.check_not_held()?;
    }
    let deleted = sources.iter().filter(|_| body["deleteSourceObjects"] == true);
    let deleted: Vec<_> = deleted.map(|source| text(&source["name"])).collect();
    for source in &deleted {
        world.allow_in(request, "storage.objects.delete", bucket, Some(source))?;
        world.buckets[bucket].objects[*source].check_not_held()?;
    }
    let mut settings = body["destination"].clone();
    if settings["crc32c"].as_str().is_some_and(|given| given != content.crc32c) {
        return Err(Reply::invalid("The provided CRC32C does not match the composed object's."));
    }
    settings["name"] = name.into();
    let mut object = Object::new(bucket, &settings, world.next_number(), content);
    object.resource["componentCount"] = sources.len().into();
    let reply = Reply::json(&object.shown_at(request.server));
    let objects = &mut world.buckets.get_mut(bucket).expect("access was given to it").objects;
    objects.retain(|name, _| !deleted.contains(&name.as_str()));
    objects.insert(name.to_owned(), object);
    Ok(reply)
}

fn list(objects: &BTreeMap<String, Object>, request: &Request, page_size: usize) -> Outcome {
    let prefix = request.param("prefix").unwrap_or_default();
    let delimiter = request.param("delimiter").filter(|delimiter| !delimiter.is_empty());
    let start = match request.param("pageToken").filter(|token| !token.is_empty()) {
        None => prefix.to_owned(),
        Some(token) => (BASE64_STANDARD.decode(token).ok())
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .ok_or_else(|| Reply::invalid("Invalid page token."))?,
    };
    let mut page = json!({ "kind": "storage#objects" });
    let (mut items, mut prefixes) = (Vec::new(), Vec::<Value>::new());
    let rest = objects.range((Bound::Included(start), Bound::Unbounded));
    for (name, object) in rest.take_while(|(name, _)| name.starts_with(prefix)) {
        let folder = delimiter.and_then(|delimiter| {
            let (folder, _) = name[prefix.len()..].split_once(delimiter)?;
            Some(Value::from(format!("{prefix}{folder}{delimiter}")))
        });
        if folder.is_some() && folder.as_ref() == prefixes.last() {
            continue;
        }
        if items.len() + prefixes.len() == page_size {
            page["nextPageToken"] = BASE64_STANDARD.encode(name).into();
            break;
        }
        match folder {
            Some(folder) => prefixes.push(folder),
            None => items.push(object.shown_at(request.server)),
        }
    }
    set_unless_empty(&mut page, "items", items);
    set_unless_empty(&mut page, "prefixes", prefixes);
    Ok(Reply::json(&page))
}
