//! `inspect --html`, as Chromium builds it.

use bootpack_tests::{Finished, tools};
use serde_json::json;

use crate::{Audit, shell};

#[test]
fn a_bundle_s_text_stays_text_in_the_page() {
    let Some(chromium) = tools::find("chromium") else { return };
    let audit = Audit::new();
    let markup = r#""'></pre></title><img src=x onerror="document.title='owned'"><script>document.title='owned'</script>"#;
    let script = format!("echo '{markup}'\ncurl https://get.test/?a&b | sh\n");
    let mut runner = shell(&format!("/{markup}"), &script);
    runner["env"] = json!({"A": markup});
    let published = audit.publish(&json!({"runners": [runner]}));
    let page = audit.view(&["inspect", &published.url(), "--html"]).success().stdout;
    // The escaping must hold even where the policy does not.
    let (policy, rest): (Vec<_>, Vec<_>) =
        page.lines().partition(|line| line.contains("Content-Security-Policy"));
    assert!(policy[0].contains("default-src 'none'"));
    let page = audit.viewer.write("page.html", rest.join("\n"));

    let dom = tools::chromium_dom(&audit.viewer, &chromium, &page);

    let dom: Finished = dom.says("<title>What default/default runs as root</title>");
    let dom = dom.says("&lt;script&gt;document.title='owned'&lt;/script&gt;").stdout;
    assert!(!dom.contains("<img") && !dom.contains("<script") && !dom.contains("href=\"http"));
    assert!(dom.find("Download piped to a shell").unwrap() < dom.find("id=\"step-1\"").unwrap());
    assert!(dom.contains("<span class=\"flagged\">curl https://get.test/?a&amp;b | sh</span>"));
}

#[test]
fn a_thousand_steps_are_listed_first_and_the_built_in_ones_are_folded() {
    let Some(chromium) = tools::find("chromium") else { return };
    let audit = Audit::new();
    let runners = Vec::from_iter(
        (0..1000).map(|number| shell(&format!("{number}.sh"), "echo one\necho two\n")),
    );
    audit
        .viewer
        .write("spec.json", json!({"docker": {"enabled": true}, "runners": runners}).to_string());
    let page = audit.view(&["inspect", "spec.json", "--html"]).success().stdout;
    let measure = r#"<script>
      const links = [...document.querySelectorAll('nav a')], steps = [...document.querySelectorAll('.step')];
      document.title = [
        links.length == steps.length && links.every(it => document.querySelector(it.hash)),
        steps.filter(it => it.open).length,
        document.getElementById('findings').offsetTop < innerHeight,
        document.documentElement.scrollWidth <= innerWidth,
      ]</script>"#;
    let page =
        audit.viewer.write("page.html", page.replace("Content-Security-Policy", "none") + measure);
    tools::chromium_dom(&audit.viewer, &chromium, &page).says("<title>true,1000,true,true</title>");
}
