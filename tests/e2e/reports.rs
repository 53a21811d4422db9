//! The HTML reports, as a browser reads them.

use std::process::Command;

use crate::sandbox::{QUICK, Sandbox, rows, skip};

const HOSTILE: &str = "</td></svg><script>document.title=1</script><img src=x onerror=alert(1)>";

/// The page's elements once Chromium has parsed it and run what it would run.
fn in_browser(sandbox: &Sandbox, page: &str) -> Option<String> {
    let program = std::env::var("SEQREC_BROWSER").unwrap_or("chromium".to_owned());
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                 --disable-background-networking --disable-component-update --dump-dom";
    let mut browser = Command::new(&program);
    browser.args(quiet.split_whitespace());
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&sandbox.path(".").metadata().unwrap()) == 0 {
        // It refuses to start as root otherwise.
        browser.arg("--no-sandbox");
    }
    browser.arg(format!("--user-data-dir={}", sandbox.path("browser").display()));
    let output = browser.arg(sandbox.path(page)).output();
    let output =
        output.map_err(|cause| skip(format_args!("{program} cannot be run: {cause}"))).ok()?;
    Some(String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_report_needs_nothing_else_and_users_text_stays_text() {
    let sandbox = Sandbox::empty();
    let lines = rows(60, 30)
        .into_iter()
        .map(|(user, item, time)| format!("{user},{HOSTILE}{item},{time}\n"));
    sandbox.write("my log.csv", format!("user,item,time\n{}", String::from_iter(lines)));
    let mut train = sandbox.command(&format!("train --model sasrec {QUICK}"));
    assert!(train.args(["my log.csv", "--out", "it's a run"]).output().unwrap().status.success());
    let study = format!(
        "title = '{HOSTILE}'\ndata = 'my log.csv'\nseeds = [0, 1]\nmax_epochs = 2\n\
         variants.'{HOSTILE}'.model = {{ name = 'sasrec', dim = [4, 8] }}"
    );
    sandbox.write("s.toml", study);
    sandbox.succeeds("study s.toml --out study");

    let as_text = HOSTILE.replace('<', "&lt;").replace('>', "&gt;");
    for (page, command) in [
        ("it's a run/report.html", "seqrec train &quot;./it's a run/config.toml&quot;"),
        ("study/report.html", "seqrec study s.toml --out study"),
    ] {
        let file = sandbox.text(page);
        assert!(file.contains(command), "{file}");
        for page in [Some(file), in_browser(&sandbox, page)].into_iter().flatten() {
            assert!(page.contains(&format!("<td class=\"\">{as_text}")), "{page}");
            assert_eq!(page.matches("<svg").count(), 2, "{page}");
            let page = page.replace("http://www.w3.org/2000/svg", "");
            for outside in ["<script", "<img", "http:", "https:", "url(", "@import"] {
                assert!(!page.contains(outside), "{outside} in {page}");
            }
        }
    }
}
