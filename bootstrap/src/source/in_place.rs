//! A store, together with the objects that a bundle has VMs read where they are.

use std::collections::HashMap;

use super::bucket::Bucket;
use super::interface::{Opened, Source};
use crate::net::{Fault, Kind};

pub struct WithObjectsInPlace {
    pub store: Box<dyn Source>,
    /// By the name that the blob would have in the store: its bucket, and its name there.
    pub objects: HashMap<String, (Bucket, String)>,
}

impl WithObjectsInPlace {
    fn route<'a>(&'a self, object: &'a str) -> (&'a dyn Source, &'a str) {
        match self.objects.get(object) {
            Some((bucket, name)) => (bucket, name),
            None => (&*self.store, object),
        }
    }
}

impl Source for WithObjectsInPlace {
    fn open(&self, object: &str, range: Option<(u64, u64)>) -> Result<Opened, Fault> {
        let (source, name) = self.route(object);
        source.open(name, range).map_err(|fault| match fault.kind {
            Kind::Missing if name != object => {
                Kind::Missing.because(format!("it is missing; {RESTORE}"))
            }
            _ => fault,
        })
    }

    fn url(&self, object: &str) -> String {
        let (source, name) = self.route(object);
        source.url(name)
    }

    fn cannot_read(&self, object: &str) -> String {
        let (source, name) = self.route(object);
        source.cannot_read(name)
    }

    fn cure_for_change(&self, object: &str) -> &'static str {
        if self.objects.contains_key(object) { RESTORE } else { self.store.cure_for_change(object) }
    }
}

const RESTORE: &str = "its runner has `mirror: false`, so put the pinned object back";
