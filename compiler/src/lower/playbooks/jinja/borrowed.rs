//! The filters and methods that minijinja provides, limited to the input on which it agrees with
//! Python. It is more lenient, and would give a result where Ansible fails.

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, State, Value as Jinja, filters};
use minijinja_contrib::pycompat;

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
        "sort" | "min" | "max" => keys().iter().all(is_text) || keys().iter().all(Jinja::is_number),
        "unique" => !keys().iter().any(Jinja::is_undefined),
        "selectattr" | "rejectattr" => {
            matches!(text(1), Some("defined" | "undefined"))
                || !members(input, text(0)).iter().any(Jinja::is_undefined)
        }
        "round" => !input.is_integer() || arguments.len() < 2 && named.is_none(),
        "format" => {
            let places = input.to_string().replace("%%", "").matches('%').count();
            named.is_some() || places == arguments.len()
        }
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
