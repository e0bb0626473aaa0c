//! Decides how many installations in a row have the same result in one transaction as in several.

use std::collections::{BTreeSet, HashMap};

/// A package that one transaction for all of the installations would add.
#[derive(Debug, Clone, Default)]
pub struct NewPackage {
    pub name: String,
    /// What the package manager is given to install exactly this.
    pub target: String,
    /// The names by which tasks ask for it.
    pub asked_as: Vec<String>,
    /// The other names by which a package can need it.
    pub provides: Vec<String>,
    /// Its dependencies, weak ones included. Each is a list of alternatives.
    pub needs: Vec<Vec<String>>,
    /// Whether it does more than put files in place. A script could see what the other
    /// installations have done so far, and a setting could change what they do.
    pub depends_on_order: bool,
}

/// `installations` holds the names that each asks for. The answer counts from the first.
pub fn how_many_can_share(installations: &[&[String]], packages: &[NewPackage]) -> usize {
    let graph = Graph::new(packages);
    let reaches = Vec::from_iter(installations.iter().map_while(|names| graph.reach(names)));
    let explained = BTreeSet::from_iter(reaches.iter().flat_map(|it| &it.all));
    // The package manager had a reason of its own to add one, which may depend on the order.
    if explained.len() < packages.len() {
        return 0;
    }
    let mut added = BTreeSet::new();
    for (turn, reach) in reaches.iter().enumerate() {
        let new = Vec::from_iter(reach.all.difference(&added).map(|&at| &packages[at]));
        // Alone, it would have been content with what an earlier installation added.
        let has_needless_choice = new.iter().flat_map(|it| &it.needs).any(|need| {
            let meeting = graph.meeting(need);
            meeting.len() > 1 && !meeting.is_disjoint(&added)
        });
        let is_swayed = reaches[turn + 1..].iter().any(|later| graph.may_sway(later, reach));
        if has_needless_choice || is_swayed || new.iter().any(|it| it.depends_on_order) {
            return turn;
        }
        added.extend(&reach.all);
    }
    reaches.len()
}

struct Graph<'a> {
    packages: &'a [NewPackage],
    providers: HashMap<&'a str, Vec<usize>>,
}

/// The packages that one installation may add, as positions in the graph.
struct Reach<'a> {
    named: BTreeSet<usize>,
    all: BTreeSet<usize>,
    /// Each package that is there for a dependency, with that dependency.
    needed: BTreeSet<(usize, &'a [String])>,
}

impl<'a> Graph<'a> {
    fn new(packages: &'a [NewPackage]) -> Self {
        let mut providers: HashMap<_, Vec<_>> = HashMap::new();
        for (at, package) in packages.iter().enumerate() {
            for name in package.provides.iter().chain([&package.name]) {
                providers.entry(name.as_str()).or_default().push(at);
            }
        }
        Self { packages, providers }
    }

    fn meeting(&self, need: &[String]) -> BTreeSet<usize> {
        need.iter()
            .filter_map(|name| self.providers.get(name.as_str()))
            .flatten()
            .copied()
            .collect()
    }

    /// `None` unless each name stands for one of the packages.
    fn reach(&self, names: &[String]) -> Option<Reach<'a>> {
        let find = |name| self.packages.iter().position(|it| it.asked_as.contains(name));
        let named: BTreeSet<_> = names.iter().map(find).collect::<Option<_>>()?;
        let mut queue = Vec::from_iter(named.iter().copied());
        let mut reach = Reach { all: named.clone(), named, needed: BTreeSet::new() };
        while let Some(at) = queue.pop() {
            for need in &self.packages[at].needs {
                for found in self.meeting(need) {
                    reach.needed.insert((found, need));
                    queue.extend(reach.all.insert(found).then_some(found));
                }
            }
        }
        Some(reach)
    }

    /// Whether `earlier` might have a package, or that version of it, only because `later` wants it.
    fn may_sway(&self, later: &Reach<'a>, earlier: &Reach<'a>) -> bool {
        let is_first_choice = |&at: &usize| {
            let needs = |reach: &Reach<'a>| {
                BTreeSet::from_iter(reach.needed.iter().filter(|it| it.0 == at).map(|it| it.1))
            };
            earlier.named.contains(&at)
                || needs(earlier).iter().any(|need| need[0] == self.packages[at].name)
                || needs(later).is_subset(&needs(earlier))
        };
        !later.named.is_disjoint(&earlier.all)
            || !later.all.intersection(&earlier.all).all(is_first_choice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A package is `NAME NEED...`, with `|` between alternatives and `+` before a name that it
    /// provides. `!` says that it depends on the order.
    fn count(installations: &str, packages: &str) -> usize {
        let words = |text: &str, between| Vec::from_iter(text.split(between).map(str::to_owned));
        let installations = Vec::from_iter(installations.split("; ").map(|it| words(it, ' ')));
        let package = |text: &str| {
            let (name, rest) = text.split_once(' ').unwrap_or((text, ""));
            let mut package =
                NewPackage { name: name.into(), asked_as: vec![name.into()], ..Default::default() };
            for word in rest.split_whitespace() {
                match word {
                    "!" => package.depends_on_order = true,
                    _ if word.starts_with('+') => package.provides.push(word[1..].to_owned()),
                    _ => package.needs.push(words(word, '|')),
                }
            }
            package
        };
        let installations = Vec::from_iter(installations.iter().map(Vec::as_slice));
        how_many_can_share(&installations, &Vec::from_iter(packages.split("; ").map(package)))
    }

    #[test]
    fn installations_that_cannot_affect_each_other_all_share() {
        for packages in [
            "a; b; c",
            "a; b a; c a b",
            "a lib; b lib; c installed; lib c-lib; c-lib lib",
            "a lib; b lib.so; c; lib +lib.so",
            "a lib.so; b lib.so; c; lib +lib.so",
            "a x|y; b; c; x; y",
        ] {
            assert_eq!(count("a; b; c", packages), 3, "{packages}");
        }
    }

    #[test]
    fn sharing_ends_where_the_order_could_matter() {
        for (packages, expected) in [
            ("a !; b; c", 0),
            ("a; b lib; c; lib !", 1),
            ("a; b; c !", 2),
            // Alone, `b` would pull `c` in, and the third task would report no change.
            ("a; b c; c", 1),
            // Alone, `b` would take `x`.
            ("a; b x|y; c y; y", 1),
            ("a; b lib.so; c lib; lib +lib.so", 1),
            // After `a`, `c` needs no `x`.
            ("a y; b; c x|y; x; y", 2),
            ("a; b; c x|a; x", 2),
            ("a; b; c; unexplained", 0),
            ("a; b", 2),
        ] {
            assert_eq!(count("a; b; c", packages), expected, "{packages}");
        }
    }
}
