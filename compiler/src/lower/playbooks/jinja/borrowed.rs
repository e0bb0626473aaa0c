//! The filters and methods that minijinja provides, limited to the input on which it agrees with
//! Python. It is more lenient, and would give a result where Ansible fails.

use std::sync::LazyLock;

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, State, Value as Jinja, filters};
use minijinja_contrib::pycompat;
use regex::{Captures, Regex};

use super::guards::{MAPPING_ATTRIBUTES, is_among};
use super::values::{Result, from_jinja, refusal};

/// The methods that may be called.
pub const METHODS: &str = "endswith find get items join keys lower lstrip replace rstrip split \
    splitlines startswith strip upper values";

pub fn add_to(environment: &mut Environment) {
    macro_rules! by_name {
        ($($name:ident)*) => { [$((stringify!($name), Jinja::from_function(filters::$name)),)*] };
    }
    let borrowed = by_name!(
        abs capitalize dictsort first format last length list lower map max min reject rejectattr
        replace reverse round select selectattr sort split sum trim unique upper zip
    );
    let count = ("count", Jinja::from_function(filters::length));
    for (name, filter) in borrowed.into_iter().chain([count]) {
        environment.add_filter(name, move |state: &mut State, given: Rest<ValueOrKwargs>| {
            let given = given.into_values();
            let (input, arguments) = given.split_first().expect("a filter has an input");
            check(name, input, arguments)?;
            let result = filter.call(state, &given)?;
            // `first` of an empty list is undefined, but no list may have an undefined member.
            if result.is_undefined() { Ok(result) } else { from_jinja(&result).map(|_| result) }
        });
    }
    environment.set_unknown_method_callback(|state, input, name, arguments| {
        check(name, input, arguments)?;
        pycompat::unknown_method_callback(state, input, name, arguments)
    });
}

fn check(name: &str, input: &Jinja, arguments: &[Jinja]) -> Result<()> {
    let named = arguments.last().filter(|last| last.is_kwargs());
    let attribute =
        named.and_then(|it| it.get_attr("attribute").ok()).filter(|it| !it.is_undefined());
    let text = |at: usize| arguments.get(at).and_then(Jinja::as_str);
    let is_text = |value: &Jinja| value.kind() == ValueKind::String;
    let members = |of: &Jinja, path: Option<&str>| -> Vec<Jinja> {
        of.try_iter().into_iter().flatten().map(|item| part(item, path)).collect()
    };
    let keys = || members(input, attribute.as_ref().and_then(Jinja::as_str));
    let agrees = match name {
        "sort" | "sum" | "unique" | "zip" if input.is_none() => false,
        "sort" | "min" | "max" => {
            let is_ascii = |key: &Jinja| key.as_str().is_some_and(str::is_ascii);
            keys().iter().all(is_ascii) || keys().iter().all(Jinja::is_number)
        }
        "sum" => keys().iter().all(Jinja::is_number),
        "map" => {
            !named.is_some_and(|named| named.get_attr("default").is_ok_and(|value| value.is_none()))
        }
        "unique" => !keys().iter().any(Jinja::is_undefined),
        "selectattr" | "rejectattr" => {
            matches!(text(1), Some("defined" | "undefined"))
                || !members(input, text(0)).iter().any(Jinja::is_undefined)
        }
        "round" => !input.is_integer() || arguments.len() < 2 && named.is_none(),
        "format" => is_plain_format(&input.to_string(), arguments),
        "split" => is_text(input) && text(0) != Some(""),
        "splitlines" => !input.to_string().contains(is_unusual_line_break),
        "startswith" | "endswith" => arguments.iter().all(|it| is_text(it) || it.is_tuple()),
        "join" => arguments.iter().all(|items| members(items, None).iter().all(is_text)),
        _ => true,
    };
    let asked =
        attribute.as_ref().and_then(Jinja::as_str).or(text(0).filter(|_| name.ends_with("attr")));
    if !agrees || asked.is_some_and(|it| is_among(it, MAPPING_ATTRIBUTES)) {
        return Err(refusal(format!("`{name}` is not compiled for what it is given here")));
    }
    Ok(())
}

/// Whether each `%` is of a usual form and has a value of the kind that it is for.
fn is_plain_format(format: &str, arguments: &[Jinja]) -> bool {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"%(?:%|(?:\((?<name>\w+)\))?(?<flag>[-0])?(?:[1-9]\d{0,2})?(?<precision>\.\d{1,2})?(?<kind>[dfosxX])|)";
        Regex::new(pattern).expect("a fixed pattern")
    });
    let mut values = arguments.iter().filter(|value| !value.is_kwargs()).cloned();
    let named = arguments.last().filter(|last| last.is_kwargs());
    let fits = |place: Captures| {
        let value = match (place.name("name"), named) {
            (Some(name), Some(named)) => named.get_attr(name.as_str()).ok(),
            (None, None) => values.next(),
            _ => None,
        };
        let Some((kind, value)) = place.name("kind").zip(value) else { return false };
        let is_whole = value.is_integer() && place.name("precision").is_none();
        match kind.as_str() {
            "s" if place.name("flag").is_some_and(|flag| flag.as_str() == "0") => false,
            "s" => is_whole || value.as_str().is_some_and(str::is_ascii),
            "d" => is_whole,
            "f" => value.is_number(),
            _ => is_whole && value >= Jinja::from(0),
        }
    };
    PLACE.captures_iter(format).filter(|place| &place[0] != "%%").all(fits)
        && values.next().is_none()
}

/// What a path such as `a.b` names in the item.
fn part(item: Jinja, path: Option<&str>) -> Jinja {
    let names = path.into_iter().flat_map(|path| path.split('.'));
    names.fold(item, |item, name| item.get_attr(name).unwrap_or_default())
}

/// Python also breaks lines at these.
pub fn is_unusual_line_break(character: char) -> bool {
    matches!(
        character,
        '\r' | '\x0b' | '\x0c' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}'
    )
}
