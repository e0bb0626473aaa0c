//! Which nodes to hold, and which of them to update together. It only decides.

/// A node that is still to be updated, and is in service.
#[derive(Debug, Clone, Copy)]
pub struct Candidate {
    /// Its place among the rollout's nodes.
    pub node: usize,
    pub is_idle: bool,
    pub is_held: bool,
    /// An earlier rollout drained it.
    pub has_failed_before: bool,
    /// Its place among the stubs, once it is known.
    pub stub: Option<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Wave {
    Canary(usize),
    Together(Vec<usize>),
}

/// `proven` says for each stub whether a node has taken it. Until one has, a single node is held.
///
/// An idle node takes the place of one that waits for a job, which may run for days. A node that
/// failed before is the first canary, so that trying a bad bundle again drains no second node.
pub fn to_hold(candidates: &[Candidate], max_nodes: usize, proven: &[bool]) -> Vec<usize> {
    let needs_canary = !proven.contains(&true);
    let mut ranked = candidates.to_vec();
    ranked.sort_by_key(|it| (!it.is_idle, it.has_failed_before != needs_canary, !it.is_held));
    ranked.truncate(if needs_canary { 1 } else { max_nodes });
    ranked.iter().map(|candidate| candidate.node).collect()
}

/// `ready` are held and idle, and their stubs are known.
pub fn next_wave(ready: &[Candidate], proven: &[bool]) -> Wave {
    let untried = ready.iter().filter(|it| it.stub.is_some_and(|stub| !proven[stub]));
    match untried.min_by_key(|it| !it.has_failed_before) {
        Some(canary) => Wave::Canary(canary.node),
        None => Wave::Together(ready.iter().map(|candidate| candidate.node).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One word for each node: `i`dle, `h`eld, `f`ailed before, and a digit for its stub.
    fn candidates(words: &str) -> Vec<Candidate> {
        let candidate = |(node, word): (usize, &str)| Candidate {
            node,
            is_idle: word.contains('i'),
            is_held: word.contains('h'),
            has_failed_before: word.contains('f'),
            stub: word.trim_matches(char::is_alphabetic).parse().ok(),
        };
        words.split(' ').enumerate().map(candidate).collect()
    }

    #[test]
    fn the_nodes_that_can_be_updated_soonest_are_held() {
        for (nodes, proven, held) in [
            ("- i i", false, &[1][..]),
            ("- h -", false, &[1]),
            ("ih if i", false, &[1]),
            ("if i i", true, &[1, 2]),
            ("- - h h", true, &[2, 3]),
            ("h h i -", true, &[2, 0]),
        ] {
            assert_eq!(to_hold(&candidates(nodes), 2, &[proven]), held, "{nodes}");
        }
    }

    #[test]
    fn each_stub_has_a_canary_that_goes_alone() {
        for (nodes, proven, wave) in [
            ("0 1 1", [true, false], Wave::Canary(1)),
            ("0 1 f1", [true, false], Wave::Canary(2)),
            ("0 0", [true, false], Wave::Together(vec![0, 1])),
            ("0 1", [true, true], Wave::Together(vec![0, 1])),
        ] {
            assert_eq!(next_wave(&candidates(nodes), &proven), wave, "{nodes}");
        }
    }
}
