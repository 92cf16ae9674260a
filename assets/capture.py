"""Takes the pictures in the README and docs from the real page. Run by `make pictures`."""

import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from specviz.ui.app import build

FOLDER = Path(__file__).parent
FRAME_MS = 200


def shoot(page: Page, top: float, height: float) -> Image.Image:
    clip = {"x": 0, "y": top, "width": 1280, "height": height}
    return Image.open(io.BytesIO(page.screenshot(clip=clip, full_page=True))).convert("RGB")


def span(page: Page, first: str, last: str) -> tuple[float, float]:
    """The top of one element, and the height from there to the bottom of another."""
    start, end = (page.locator(selector).first.bounding_box() for selector in (first, last))
    return start["y"] - 10, end["y"] + end["height"] - start["y"] + 18


def scrub(page: Page, share: float) -> None:
    page.get_by_label("Timeline").fill(str(round(1000 * share)))
    page.get_by_label("Timeline").blur()


def animate(page: Page) -> None:
    """Frames are set by the timeline, so the animation runs at true speed however slow a screenshot is."""
    seconds = float(page.locator(".sv-clock").inner_text().split()[-2])
    count, area, frames = round(seconds * 1000 / FRAME_MS), span(page, ".sv-source", ".sv-charts"), []
    for frame in range(count + 1):
        scrub(page, frame / count)
        frames.append(shoot(page, *area))
    palette = frames[-1].quantize(255, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(FOLDER / "race.gif", save_all=True, append_images=rest, duration=[FRAME_MS] * count + [2500], loop=0)


if __name__ == "__main__":
    address = build().launch(prevent_thread_lock=True, quiet=True)[1]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = chromium.new_page(viewport={"width": 1280, "height": 1600}, reduced_motion="reduce")
        page.goto(address)
        page.wait_for_selector(".sv-charts .scatterlayer path")
        page.add_style_tag(content=".sv-text { height: 250px !important }")
        animate(page)
        scrub(page, 0.4)
        shoot(page, *span(page, ".sv-header", ".sv-charts")).save(FOLDER / "race.png", optimize=True)
        page.get_by_role("button", name="Maths", exact=True).click()
        page.wait_for_timeout(1000)
        page.locator(".sv-step:has([data-outcome=accepted]) [data-outcome=discarded]").first.click()
        shoot(page, *span(page, "[data-inspector]", "[data-inspector]")).save(FOLDER / "inspector.png", optimize=True)
        page.get_by_role("tab", name="Compare drafts").click()
        page.wait_for_selector(".sv-quad .barlayer path")
        shoot(page, *span(page, "#sv-compare .sv-source", ".sv-quad")).save(FOLDER / "compare.png", optimize=True)
