//! The step that removes a file or link.

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::Path;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Absent, ensure_with};

use super::StepKind;
use crate::claims::Edit;
use crate::codes::FILE_NOT_WRITTEN;
use crate::disk::{self, Held};
use crate::effects::{Effects, How, Named, Reach, Write};
use crate::{Machine, Pass};

impl StepKind for Absent {
    fn effects(&self, _: &Machine) -> Effects {
        let write =
            Write::path(self.destination.as_str(), How::Whole, Held::Absent, Named::default());
        Effects::of(Reach::Paths, vec![write])
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        let path = Path::new(self.destination.as_str());
        let edit = Edit::whole(Held::Absent);
        match path.symlink_metadata() {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {}
            Ok(_) if pass.is_covered(path, &edit) => {}
            found => {
                let found = found
                    .with_code(FILE_NOT_WRITTEN, || format!("cannot look at {}", path.display()))?;
                pass.needs_edit(path, "exists", &edit)?;
                ensure_with!(
                    !found.is_dir(),
                    FILE_NOT_WRITTEN,
                    "{} is a folder, and `state: absent` removes only a file or a link",
                    path.display()
                );
                pass.enter([(path.to_owned(), edit)])?;
                disk::remove_file(path)?;
            }
        }
        pass.confirm_claims()
    }
}
