"""Tests of the reports in Chromium, at desktop and phone widths."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.usefixtures("no_evaluation")]
FREQUENT_LOGGING = "model=r1gan every.log=1 every.sample=2 every.eval=4"
DESKTOP_WIDTH = 1280
PHONE_WIDTH = 390


def open_report(page, path, width):
    """Open `path` in a viewport of `width` px, and check that it does not scroll horizontally."""
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(Path(path).absolute().as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_run_report_charts_player_and_copy_button(train_tiny, browser_page):
    page = browser_page
    train_tiny("steps=8 out=run", FREQUENT_LOGGING)
    for width in (DESKTOP_WIDTH, PHONE_WIDTH):
        open_report(page, "run/report.html", width)
        chart = page.locator(".chart", has=page.locator("figcaption", has_text="Losses"))
        chart.locator(".u-over").click(position={"x": 1, "y": 50})
        expect(chart.locator(".legend")).to_contain_text("Step 1Discriminator loss: ")
        chart.get_by_text("Zoom in").click()
        assert chart.evaluate("figure => figure.plot.scales.x.max") == 4.5
        chart.get_by_text("Show all").click()
        assert chart.evaluate("figure => figure.plot.scales.x.max") == 8

    page.clock.install()
    page.clock.pause_at("2100-01-01")
    page.click("#play")
    expect(page.locator("#step")).to_have_text("0")
    page.clock.run_for(500)
    page.get_by_text("Pause").click()
    page.clock.run_for(2000)
    expect(page.locator("#step")).to_have_text("2")

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click("#change-directory .copy")
    expect(page.locator("#change-directory .copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == f"cd '{Path('run').absolute()}'"


def test_open_report_reloads_during_training(train_tiny, at_step, browser_page, monkeypatch):
    monkeypatch.setattr("gan_cli.training.reporter.FIRST_REPORT_DELAY_SECONDS", 0)
    browser_page.clock.install()
    at_step(2, lambda trainer: open_report(browser_page, "run/report.html", DESKTOP_WIDTH))
    train_tiny("steps=3 out=run", FREQUENT_LOGGING)
    expect(browser_page.locator("body")).to_contain_text("running at step 1")
    browser_page.clock.run_for(11_000)
    expect(browser_page.locator("body")).to_contain_text("done at step 3")


def test_sweep_report_sorts_and_links_on_phone(train_tiny, browser_page):
    page = browser_page
    train_tiny("-m model=r1gan optim=adam optim.lr=1e20,1e-3,2e-3 steps=3 out=trials", status=1)
    open_report(page, "trials/report.html", PHONE_WIDTH)
    table = page.locator("table").first
    for _ in range(3):  # ranked, ascending and descending
        expect(table.locator("tbody tr").last).to_contain_text("failed")
        table.get_by_role("button", name="Score").click()
    score_cell = table.locator("tbody tr", has_text="optim.lr=0.002").locator("td").nth(1)
    bounding_box = score_cell.bounding_box()
    assert bounding_box["x"] + bounding_box["width"] <= PHONE_WIDTH
    score_cell.click()
    expect(page.locator("h1")).to_have_text("Job 2: optim.lr=0.002")
    page.get_by_text("The sweep trials").click()
    expect(page.locator("h1")).to_have_text("trials")
