"""Runs the first audit of docs/start.md, and saves the top of its report as docs/figures/report.png.

python scripts/make_report_picture.py [FOLDER]

It needs the `test` extra, and `chromium` on PATH. With a FOLDER, the run is kept and resumes there.
"""

import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parents[1] / "docs"
WIDTH = 1000


def audit(folder: Path) -> Path:
    command = re.findall(r"^robustgraph (audit .*)", (DOCS / "start.md").read_text("utf-8"), re.MULTILINE)[0]
    subprocess.run([sys.executable, DOCS / "examples" / "make_accounts.py"], cwd=folder, check=True)
    subprocess.run([sys.executable, "-m", "launch", *shlex.split(command)], cwd=folder, check=True)
    return folder / "audit" / "report.html"


def picture(report: Path) -> Image.Image:
    """Returns the page down to the end of its first plot."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, offline=True)
        page.goto(report.resolve().as_uri())
        bottom = page.locator("figure").first.evaluate("plot => plot.getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": bottom + 12}
        return Image.open(io.BytesIO(page.screenshot(full_page=True, clip=clip)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        taken = picture(audit(Path(sys.argv[1] if sys.argv[1:] else temporary)))
    small = taken.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
    small.save(DOCS / "figures" / "report.png", optimize=True)
