//! The modules for files, archives, mounts and kernel settings.

mod archives;
mod copying;
mod editing;
mod kernel;
mod paths;
mod random;
mod refusals;
mod table;
mod usual_release;
mod web;
