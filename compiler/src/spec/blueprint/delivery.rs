//! How a script gets to each module that receives one, and what that means for its signature.

use serde::Serialize;

use super::flow::{Flow, Handover};
use super::module::Maker;
use crate::text::listed;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Direct,
    Wrapped,
    Slurm,
    Packer,
}

#[derive(Debug, Serialize)]
pub struct Delivery {
    pub module: String,
    /// The module that makes the script.
    pub from: String,
    pub route: Route,
    /// Whether the script is bootpack's, and not the Toolkit's.
    pub signed: bool,
    pub meaning: &'static str,
}

impl Route {
    fn words(self) -> &'static str {
        match self {
            Self::Direct => "directly",
            Self::Wrapped => "wrapped by the Toolkit",
            Self::Slurm => "through Slurm's bucket",
            Self::Packer => "through Packer",
        }
    }
}

pub fn deliveries(flow: &Flow) -> Vec<Delivery> {
    let deliver = |&Handover { giver, taker, is_in_metadata }: &Handover| {
        let nests = taker.only_makes_a_script(flow.folder) || taker.is_wrapper();
        let (route, meaning) = if taker.is_packer() {
            (
                Route::Packer,
                "A signature covers what the image build runs, and not the image that it leaves.",
            )
        } else if taker.is_slurm() {
            (
                Route::Slurm,
                "The script is stored unsigned beside Slurm's own code. Whoever can write to that bucket is root on the nodes, with or without a signature.",
            )
        } else if is_in_metadata {
            (
                Route::Direct,
                "The script is in the VM's metadata, so its signature covers all that it runs.",
            )
        } else if nests && taker.maker(flow.folder) == Maker::Bootpack {
            (
                Route::Direct,
                "The script is a runner of that module's own bundle, whose signature pins it.",
            )
        } else if nests {
            (
                Route::Wrapped,
                "The script is stored unsigned, so whoever can write to that module's bucket can replace it. `bootpack migrate --toolkit` ends that.",
            )
        } else {
            (
                Route::Direct,
                "bootpack does not know this module. If it puts the script in metadata, its signature covers all that it runs.",
            )
        };
        let signed = giver.maker(flow.folder) == Maker::Bootpack;
        Delivery { module: taker.id.to_owned(), from: giver.id.to_owned(), route, signed, meaning }
    };
    flow.handovers.iter().map(deliver).collect()
}

impl Delivery {
    /// Grouped by route, with each meaning once. Empty when no module receives a script.
    pub fn text(all: &[Self]) -> String {
        let mut sorted: Vec<_> = all.iter().collect();
        sorted.sort_by_key(|it| (it.route, it.meaning));
        let mut text = String::new();
        for group in sorted.chunk_by(|a, b| a.meaning == b.meaning) {
            let modules =
                listed(group.iter().map(|it| format!("{} (from {})", it.module, it.from)));
            let Self { route, meaning, .. } = group[0];
            text +=
                &format!("note: a script arrives {} at {modules}\n  {meaning}\n", route.words());
        }
        let mut unsigned: Vec<_> = all.iter().filter(|it| !it.signed).map(|it| &it.from).collect();
        unsigned.sort();
        unsigned.dedup();
        if !unsigned.is_empty() {
            text += &format!(
                "note: the Toolkit's own module makes the script of {}, so it has no signature: see \
                 `bootpack migrate --help`\n",
                listed(unsigned)
            );
        }
        text
    }
}
