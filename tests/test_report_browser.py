"""The report in headless Chromium: users' text stays text, the plots load, and it fits a phone."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from test_report import USUAL, audit, certified

from robustgraph import report
from robustgraph.notes import Note, to_json

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs chromium or google-chrome on PATH")

MARKUP = {
    "node": "<script>ran='node'</script>",
    "label": "<img src=data:, onerror=\"ran='label'\">",
    "method": '"><img src=data:, onerror="ran=\'method\'">',
    "dataset": "</title><script>ran='dataset'</script>",
    "command": "robustgraph audit --edges=</code></pre><script>ran='command'</script>",
    "note": "Warning: <svg onload=\"ran='note'\">",
}
LONG_NAME = "模型" + "x" * 200
PAGES = ("report", "without_policy", "notebook")
PRIVATE = ("node", "dataset", "command", "note")
"""What `report.html` shows in part or not at all."""

# The report has no scripts, so a second page frames it at a phone's width and writes down what it sees.
OBSERVER = """<!DOCTYPE html><meta charset="utf-8"><pre id="seen"></pre>%s<script>
onload = () => {
  const pages = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const page = frame.contentDocument;
    page.querySelectorAll("details").forEach(details => details.open = true);
    pages[frame.name] = {
      ran: frame.contentWindow.ran ?? null,
      active: page.querySelectorAll("script, [onerror], [onload]").length,
      text: page.body.innerText,
      images: [...page.images].map(image => ({width: image.naturalWidth, alt: image.alt})),
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    };
  }
  document.getElementById("seen").textContent = JSON.stringify(pages);
};
</script>"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    methods = USUAL | {MARKUP["method"]: [0.9, 0.5, 0.2], LONG_NAME: USUAL["sfr"]}
    content = certified(audit(methods, node=MARKUP["node"], label=MARKUP["label"]), MARKUP["method"])
    content |= {"command_line": MARKUP["command"]} | to_json([Note("odd", MARKUP["note"], "warning")])
    content["dataset"]["name"] = MARKUP["dataset"]
    files = report.files(content)
    (folder / "report.html").write_bytes(files["report.html"])

    # The page's security policy would hide a lapse in escaping, so a copy goes without it.
    def without_policy(name):
        page, removed = re.subn('<meta http-equiv="Content-Security-Policy"[^>]*>', "", files[name].decode())
        assert removed == 1
        return page

    start = '<!DOCTYPE html><meta charset="utf-8">'
    others = {
        "without_policy": without_policy("report.html"),
        "nodes": without_policy("nodes.html"),
        "notebook": start + report.for_notebook(content),
        "unescaped": start + MARKUP["node"],
    }
    frames = (
        f'<iframe name="{name}" src="{name}.html" width="360"></iframe>' for name in ("report", *others)
    )
    for name, text in (others | {"observer": OBSERVER % "".join(frames)}).items():
        (folder / f"{name}.html").write_text(text, encoding="utf-8")

    command = [
        BROWSER,
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        f"--user-data-dir={folder / 'profile'}",
        # Chromium refuses to start as root with its sandbox on.
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        "--dump-dom",
        (folder / "observer.html").as_uri(),
    ]
    run = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=False)
    found = re.search('(?s)<pre id="seen">(.+?)</pre>', run.stdout)
    assert found, run.stderr
    return json.loads(html.unescape(found[1]))


def test_the_observer_notices_markup_that_runs(seen):
    assert (seen["unescaped"]["ran"], seen["unescaped"]["active"]) == ("node", 1)


@pytest.mark.parametrize("page", [*PAGES, "nodes"])
def test_markup_in_names_stays_visible_text_and_nothing_runs(seen, page):
    assert (seen[page]["ran"], seen[page]["active"]) == (None, 0)
    shown = [text for part, text in MARKUP.items() if page in ("notebook", "nodes") or part not in PRIVATE]
    assert [text for text in (*shown, LONG_NAME) if text not in seen[page]["text"]] == []


@pytest.mark.parametrize("page", PAGES)
def test_the_plots_load_from_the_page_alone_and_are_described(seen, page):
    assert len(seen[page]["images"]) == 3
    assert all(image["width"] > 300 and MARKUP["method"] in image["alt"] for image in seen[page]["images"])


def test_the_page_fits_a_phone(seen):
    assert seen["report"]["overflow"] == seen["nodes"]["overflow"] == 0
