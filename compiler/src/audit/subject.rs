//! What `inspect` and `diff` look at: a published bundle, or the one that a spec would give.

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Arch, Digest};

use super::Bundle;
use crate::codes::{self, or_code};
use crate::compile::compile_with;
use crate::console::warning;
use crate::files::TemporaryFolder;
use crate::lower::sources::Fetcher;
use crate::signing::Signer;
use crate::spec::{Body, Spec, SpecArgs, SpecChoices};
use crate::store::target::Target;
use crate::store::{Store, parse_location, publish};
use crate::text::printable;

pub struct Subject {
    store: Store,
    origin: Origin,
}

enum Origin {
    Published(Box<Target>),
    Compiled { spec: Box<Spec>, digest: Digest, _folder: TemporaryFolder },
}

impl Subject {
    /// A blueprint gives one for each of its modules.
    pub fn all(argument: &str, choices: &SpecChoices) -> Result<Vec<Self>> {
        if let Some(target) = Target::try_ref(argument, true)? {
            let store = Store::open(&target.folder)?;
            return Ok(vec![Self { store, origin: Origin::Published(target.into()) }]);
        }
        let args = SpecArgs { spec: argument.into(), choices: choices.clone() };
        args.load_to_show()?.into_iter().map(Self::of_spec).collect()
    }

    /// The bundle goes to a temporary folder, with a key that everyone has and no `bootpack-vm`.
    pub fn of_spec(mut spec: Spec) -> Result<Self> {
        stand_in_for_unpinned(&mut spec)?;
        let folder = TemporaryFolder::new("bootpack-spec-")
            .with_code(codes::LOCAL_FILE, || "cannot make a temporary folder")?;
        let (signer, top) =
            (Signer::from_seed(&[0; 32]), parse_location(&folder.path().to_string_lossy())?);
        let executables = Arch::ALL.map(|arch| (arch, arch.to_string().into())).into();
        let bundle = compile_with(
            Fetcher::new(&spec, None),
            &spec,
            &top,
            &signer.public_key(),
            &executables,
        )
        .map_err(or_code(codes::CANNOT_COMPILE))?;
        let store = Store::open(&bundle.folder)?;
        publish::upload(&store, &bundle, &signer)?;
        Ok(Self {
            store,
            origin: Origin::Compiled { spec: spec.into(), digest: bundle.digest, _folder: folder },
        })
    }

    pub fn spec(&self) -> Option<&Spec> {
        if let Origin::Compiled { spec, .. } = &self.origin { Some(spec) } else { None }
    }

    pub fn open(&self) -> Result<Bundle<'_>> {
        match &self.origin {
            Origin::Published(target) => Bundle::of(target, &self.store),
            Origin::Compiled { spec, digest, .. } => {
                Ok(Bundle { spec: Some(spec), ..Bundle::open(&self.store, *digest, None)? })
            }
        }
    }
}

fn stand_in_for_unpinned(spec: &mut Spec) -> Result<()> {
    for runner in &mut spec.runners {
        let remote = runner.body.remote();
        let unpinned =
            remote.filter(|it| it.sha256.is_none() && !spec.pins.pins.contains_key(&it.url));
        if let Some(url) = unpinned.map(|remote| remote.parsed_url()).transpose()? {
            let sentence = format!("a placeholder stands for {url}, which is not pinned");
            warning!("{}", printable(&sentence));
            runner.body = Body::Inline(format!("# __placeholder.download__ {url}\n").into());
            spec.review.placeholders.push(sentence);
        }
    }
    Ok(())
}
