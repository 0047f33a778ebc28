"""Tests of gan-studio's page in Chromium against the output of gan-sample and gan-edit."""

import re
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from waitress import wasyncore
from waitress.server import BaseWSGIServer

from gan_cli.cli import studio
from tests.helpers import (
    draw_disc,
    prepare_model_overrides,
    read_all_files,
    read_pixels,
    run_command,
)

pytestmark = pytest.mark.browser

CREATE_DATA_TRANSFER_SCRIPT = """bytes => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "<b>0.png"));
    return dataTransfer;
}"""


@pytest.fixture
def start_studio(monkeypatch, capsys):
    """Yield a function that runs gan-studio on ./run in a thread, and returns the printed URL."""
    run_server = BaseWSGIServer.run
    server_threads = {}

    def run_in_thread(server):
        assert server.socket.getsockname()[0] == "127.0.0.1"
        server_threads[server] = threading.Thread(target=run_server, args=[server], daemon=True)
        server_threads[server].start()

    def start_server():
        run_command(studio, "run=run port=0 device=cpu")
        return re.search(r"http://\S+", capsys.readouterr().out)[0]

    monkeypatch.setattr(BaseWSGIServer, "run", run_in_thread)
    yield start_server
    for server, thread in server_threads.items():
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda server=server: wasyncore.close_all(server._map))
        thread.join()


def wait_for_tasks(page):
    """Wait for all queued tasks of the page, and assert that the last one succeeded."""
    page.wait_for_selector("body:not(.busy)")
    assert not page.locator("#status-message").inner_text()


def download_file(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.path()


def download_pixels(page, selector="#save-button"):
    return read_pixels(download_file(page, selector))


def test_page_samples_interpolates_edits_and_undoes(
    disc_run, start_studio, browser_page, gan_sample, gan_edit
):
    page = browser_page
    run_files_before = read_all_files("run")
    gan_sample("run=run picks=51 device=cpu out=samples")
    gan_edit("run=run input=photo.png direction=1 amount=1.5 device=cpu out=moved.png")
    expected_sample = read_pixels("samples/seed0_000051.png")
    expected_moved = read_pixels("moved.png")
    draw_disc(1003, 96).save("target.png")
    page.goto(start_studio())

    page.click("#next-page-button")
    page.click("#sample-grid button[value='51']")
    assert np.array_equal(download_pixels(page, "#save-samples-button"), expected_sample)
    page.click("#sample-grid button[value='60']")
    page.click("#interpolate-button")
    assert Image.open(download_file(page, "#animation-link")).n_frames > 30
    page.click("#edit-sample-button")
    assert download_pixels(page).shape == (16, 16, 3)

    page.set_input_files("#open-input", "run/train.log")
    assert "not an image" in page.locator("#status-message.error").inner_text()
    page.set_input_files("#open-input", "photo.png")
    wait_for_tasks(page)
    page.get_by_label("Direction 1").fill("1.5")
    assert np.array_equal(download_pixels(page), expected_moved)

    page.fill("#brush-color", "#ff0000")
    page.click("#stroke-canvas")
    red_change, green_change, _ = (download_pixels(page) - expected_moved)[44:52, 44:52].mean(
        (0, 1)
    )
    assert red_change > green_change + 40
    page.check("#inpaint-mode")
    page.click("#stroke-canvas", position={"x": 60, "y": 60})
    page.set_input_files("#blend-input", "target.png")
    wait_for_tasks(page)

    for _ in range(3):
        page.click("#undo-button")
        wait_for_tasks(page)
    assert np.array_equal(download_pixels(page), expected_moved)
    page.click("#undo-button")
    assert np.array_equal(download_pixels(page), read_pixels("photo.png"))

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert read_all_files("run") == run_files_before


@pytest.mark.usefixtures("no_reports", "no_evaluation")
def test_page_translates_dropped_image(train_tiny, start_studio, browser_page, gan_sample):
    page = browser_page
    train_tiny(prepare_model_overrides("cyclegan"), "steps=2 out=run")
    gan_sample("run=run input=b direction=b_to_a device=cpu out=translated")
    page.goto(start_studio())

    page.select_option("#translation-direction", "b_to_a")
    file_bytes = list(Path("b/0.png").read_bytes())
    data_transfer = page.evaluate_handle(CREATE_DATA_TRANSFER_SCRIPT, file_bytes)
    page.dispatch_event("body", "drop", {"dataTransfer": data_transfer})
    actual = download_pixels(page, "#save-translation-button")
    assert np.array_equal(actual, read_pixels("translated/0.png"))


@pytest.mark.usefixtures("no_reports", "no_evaluation")
def test_page_opens_only_with_token_of_its_server(train_tiny, start_studio, browser_page):
    train_tiny("steps=1 model=dcgan out=run")
    urls = [start_studio(), start_studio()]
    addresses, tokens = zip(*(url.split("?token=") for url in urls), strict=True)
    assert browser_page.goto(addresses[0]).status == 403
    assert browser_page.goto(f"{addresses[0]}?token={tokens[1]}").status == 403
    for url in (*urls, *addresses):  # each server's cookie is kept
        browser_page.goto(url)
        browser_page.wait_for_selector("#editing-view", state="visible")
        browser_page.wait_for_selector("body:not(.busy)")
