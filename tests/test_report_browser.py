"""The pages in headless Chromium: search, a phone's width, dark mode, print, and text that must stay text."""

import dataclasses
import re
import shutil

import numpy as np
import pytest
from graph_helpers import BONDED, INDEX, TEST
from playwright.sync_api import sync_playwright
from report_helpers import USUAL, audit, certified, singles_of

from robustgraph import report
from robustgraph.notes import Note, to_json
from robustgraph.report.singles import Singles

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs chromium or google-chrome on PATH")

MARKUP = {
    "node": "</script><!--<script>ran='node'</script>",
    "label": "<img src=data:, onerror=\"ran='label'\">",
    "method": '"><img src=data:, onerror="ran=\'method\'">',
    "dataset": "</title><script>ran='dataset'</script>",
    "command": "</code></pre><script>ran=1</script>",
    "note": "<svg onload=\"ran='note'\">",
}
PRIVATE = ("node", "dataset", "command", "note")
"""What `report.html` shows in part or not at all."""
LONG_NAME = "模型" + "x" * 200
IDS = {3: MARKUP["node"], 5: "__proto__", 6: "Café", 7: LONG_NAME}
ROWS = "#body tr:not(.rg-details)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, mine = tmp_path_factory.mktemp("browser"), MARKUP["method"]
    methods = USUAL | {mine: [0.9, 0.5, 0.2], LONG_NAME: USUAL["sfr"]}
    content = certified(audit(methods, node=MARKUP["node"], label=MARKUP["label"]), mine)
    content |= to_json([Note("odd", MARKUP["note"], "warning")])
    content["command_line"] = f"robustgraph audit '--edges={MARKUP['command']}'"
    content["dataset"]["name"] = MARKUP["dataset"]
    singles = singles_of(120, ids=IDS, label=MARKUP["label"], method=mine)
    singles = dataclasses.replace(singles, fates=[*singles.fates, *singles_of(120).fates])
    files, start = report.files(content, singles), '<!DOCTYPE html><meta charset="utf-8">'
    pages = {name: files[f"{name}.html"].decode() for name in ("report", "nodes")}
    # A page's security policy would hide a lapse in escaping, so a copy goes without it.
    for name, page in list(pages.items()):
        pages[f"bare_{name}"], removed = re.subn('<meta http-equiv="Content-Security-Policy"[^>]*>', "", page)
        assert removed == 1
    pages |= {"notebook": start + report.for_notebook(content), "unescaped": start + MARKUP["label"]}
    for name, page in pages.items():
        (folder / f"{name}.html").write_text(page, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, folder):
    """Opens a page at a phone's width. The test fails on any message in the console, and on any request."""
    page, trouble = browser.new_page(viewport={"width": 360, "height": 740}, offline=True), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda sent: sent.is_navigation_request() or trouble.append(sent.url))

    def visit(name):
        page.goto((folder / f"{name}.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        return page

    yield visit
    page.close()
    assert [one for one in trouble if not str(one).startswith("data:")] == []


def listed(page):
    return page.locator(f"{ROWS} td:first-child").all_text_contents()


def test_markup_that_runs_would_be_noticed(visit):
    assert visit("unescaped").evaluate("window.ran") == "label"


@pytest.mark.parametrize("name", ["bare_report", "bare_nodes", "notebook"])
def test_markup_in_names_stays_visible_text_and_nothing_runs(visit, name):
    page = visit(name)
    assert page.evaluate("window.ran") is None and not page.locator("[onerror], [onload]").count()
    assert page.locator("script").count() == 2 * (name == "bare_nodes")
    shown = [text for part, text in MARKUP.items() if name != "bare_report" or part not in PRIVATE]
    assert [text for text in (*shown, LONG_NAME) if text not in page.inner_text("body")] == []


@pytest.mark.parametrize("name", ["report", "notebook"])
def test_the_plots_load_from_the_page_alone_and_are_described(visit, name):
    images = visit(name).evaluate("[...document.images].map(image => [image.naturalWidth, image.alt])")
    assert len(images) == 3 and all(width > 300 and MARKUP["method"] in alt for width, alt in images)


@pytest.mark.parametrize("name", ["report", "nodes"])
def test_nothing_is_cut_off_on_a_phone(visit, name):
    cut = (
        "[...document.querySelectorAll('html, .rg-scroll')].filter(one => one.scrollWidth > one.clientWidth)"
    )
    assert visit(name).evaluate(f"{cut}.map(one => one.innerText.slice(0, 80))") == []


@pytest.mark.parametrize("name", ["report", "nodes"])
def test_dark_mode_is_for_the_screen_and_print_keeps_figures_whole(visit, name):
    page = visit(name)

    def style(selector, name):
        return page.locator(selector).first.evaluate(f"one => getComputedStyle(one).{name}")

    def brightness():
        return [int(re.search(r"\d+", style("body", part))[0]) > 128 for part in ("backgroundColor", "color")]

    assert brightness() == [True, False]
    page.emulate_media(color_scheme="dark")
    assert brightness() == [False, True]
    page.emulate_media(media="print", color_scheme="dark")
    assert brightness() == [True, False]
    assert style("figure", "breakInside") == style(".rg-table", "breakInside") == "avoid"


def test_a_node_is_found_with_its_neighbours_and_the_edits_that_turn_it(visit):
    page = visit("nodes")
    assert page.inner_text("#count") == "Showing 50 of 120 nodes."
    page.fill("#search", " ACCT-11")
    assert listed(page)[0] == "acct-11" and len(listed(page)) == 11
    details = page.locator(".rg-details").first
    assert details.locator("li").all_text_contents() == [f"insert acct-11 – acct-{at}" for at in (18, 25, 32)]
    assert [details.locator(f"g.{kind}").count() for kind in ("rg-edge", "rg-added")] == [2, 3]

    page.select_option("#method", "gcn")
    page.fill("#search", "acct-9")
    assert "poisoning, 20% (200)" in details.inner_text() and "delete acct-8 – acct-9" in details.inner_text()
    for typed, found in (("</script>", IDS[3]), ("__proto__", IDS[5]), ("cafe\u0301", IDS[6])):
        page.fill("#search", typed)
        assert listed(page) == [found]
    page.fill("#search", ".*")
    assert listed(page) == [] and page.inner_text("#count").startswith("No scored node")


def test_the_list_is_sorted_filtered_and_shown_to_its_end(visit):
    page = visit("nodes")
    page.click("#more")
    assert len(listed(page)) == 120 and page.is_hidden("#more")
    for cost in ("1", "3"):
        page.get_by_role("button", name="edits to turn it").click()
        assert set(page.locator(f'{ROWS} [data-label="edits to turn it"]').all_text_contents()[:30]) == {cost}
    page.select_option("#label", index=2)
    assert listed(page) == ["acct-50", "acct-100", "acct-0"]
    page.get_by_role("button", name="acct-100").click()
    assert page.locator(".rg-details svg:visible").count() == 2


def test_a_whole_graph_is_drawn_with_its_edits_and_its_ids_stay_text(visit, folder):
    nodes = np.flatnonzero(TEST[0] == INDEX)
    ids = np.where(np.arange(len(INDEX)) == nodes[0], MARKUP["node"], BONDED.ids)
    dataset, edges = BONDED.replace(node_ids=ids), BONDED.pairs[INDEX[BONDED.pairs[:, 0]] == TEST[0]]
    flips = dataset.perturbation([edges[0], nodes[[0, 2]]], [TEST[0]] * 2, [0, 1])
    listed = {"method": ["m"], "node": [str(TEST[0])], "prediction": ["ring"]}
    listed |= {"flips_to_turn": [2], "certified_radius": [None]}
    singles = Singles(dataset, TEST[:1], np.array([len(edges)]), [], listed, {"m": flips})
    files = report.exposure_files(audit(USUAL) | {"threat": ""}, singles)
    (folder / "graph.html").write_bytes(files["nodes.html"])
    page = visit("graph")
    drawn = [
        page.locator(f".rg-details g.rg-{kind}").count() for kind in ("node", "edge", "added", "removed")
    ]
    assert drawn == [len(nodes), len(edges) - 1, 1, 1]
    assert f"insert {MARKUP['node']} – {nodes[2]}, with bond=double" in page.locator("li").all_text_contents()
    assert "NaN" not in page.inner_html(".rg-details svg")
