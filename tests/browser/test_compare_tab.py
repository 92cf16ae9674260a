import served
from actions import download, press, run_until, upload
from playwright.sync_api import expect

from specviz import recorded
from specviz.compare import comparison as comparisons
from specviz.compare.report import as_csv, report


def test_the_tab_opens_on_a_recording_that_can_be_explored_and_kept(visit, tmp_path):
    figures = report(recorded.comparison())
    best, page = figures["rows"][0], visit("?tab=compare")
    assert comparisons.parse(download(page, "Download", tmp_path / "c").read_bytes()) == recorded.comparison()
    assert download(page, "Export CSV", tmp_path / "csv").read_bytes().decode() == as_csv(figures)
    exported = download(page, "Export HTML", tmp_path / "c.html").as_uri()
    for view in (page.locator("#sv-compare"), visit(exported, offline=True)):
        expect(view.locator("[data-decision] h2")).to_have_text(figures["verdict"])
        expect(view.locator(".sv-quad .js-plotly-plot")).to_have_count(4)
        expect(view.locator(".sv-sample")).to_have_count(len(figures["rows"]))
        view.get_by_role("slider", name="Draft length").fill("9")
        expect(view.locator(".sv-predictions")).to_contain_text(f"{best['predicted'][9]:.2f}×")
        view.locator(f'[data-draft="{best["draft"]}"]').click()
        expect(view.locator("[data-verdict]")).to_contain_text("Identical text")
        press(view, "Copy settings")
    assert page.evaluate("navigator.clipboard.readText()") == figures["recipes"][0]["code"]


def test_a_users_file_is_shown_measured_and_reopened(visit, tmp_path):
    page = visit("?tab=compare")
    upload(page, "Or open a file", b"prompt,question\na,b", "unclear.csv")
    expect(page.get_by_role("alert")).to_contain_text("question")
    upload(page, "Or open a file", "Prompt;Category\r\nOne <b>é;x\r\nTwo;<i>y".encode("utf-16"), "mine.CSV")
    expect(page.get_by_role("group", name="As read")).to_contain_text("One <b>é")
    run_until(page, "Check sizes")
    expect(page.get_by_role("group", name="Sizes")).to_contain_text("the target’s")
    run_until(page, "Compare")
    expect(page.locator("#sv-compare .sv-badge")).to_have_text("Your comparison")
    expect(page.locator("[data-draft]")).to_contain_text(["2 of 2", "2 of 2"])
    expect(page.locator(".sv-quad .xtick").last).to_have_text("<i>y")
    saved = download(page, "Download", tmp_path / "c").read_bytes()
    verdict = report(comparisons.parse(saved))["verdict"]
    press(page, "Show the recorded one")
    expect(page.locator("#sv-compare .sv-badge")).to_have_text("Recording")
    upload(page, "Open a comparison", saved)
    expect(page.locator("[data-decision] h2")).to_have_text(verdict)


def test_rows_fill_in_live_and_stop_keeps_them(visit, tmp_path):
    page = visit("?tab=compare")
    with served.counted_steps(pause=0.03):
        run_until(page, "Compare", "running")
        expect(page.locator("[data-draft]").first).to_contain_text("1 of 1")
        expect(page.locator("#sv-compare .sv-progress")).to_contain_text("left")
        press(page, "Stop")
    expect(page.locator("[data-decision]")).to_contain_text("unfinished")
    saved = comparisons.parse(download(page, "Download", tmp_path / "c").read_bytes())
    assert saved.plain_results() and not saved.finished
