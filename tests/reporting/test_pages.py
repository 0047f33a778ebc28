"""Tests of the content and size of the HTML reports."""

import shutil
from html.parser import HTMLParser
from pathlib import Path

from gan_cli.metrics.diagnosis import diagnose_run
from gan_cli.reporting.run_page import write_run_page
from gan_cli.runs.directory import RunDirectory
from tests.helpers import read_result, write_images

NAME_WITH_MARKUP = "<em>a&b"


class ParsedPage(HTMLParser):
    """The start tags, their attributes and the text of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.attributes = []
        self.text = ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data

    def get_attribute_values(self, attribute_name):
        return [value for name, value in self.attributes if name == attribute_name]


def test_pages_are_self_contained_and_escape_names(train_tiny, no_evaluation):
    write_images(Path(NAME_WITH_MARKUP), 4)
    write_images(Path("plain"), 4)
    sweep_path = Path(f"sweep{NAME_WITH_MARKUP}")
    train_tiny(
        f"-m model=r1gan data=folder data.path={NAME_WITH_MARKUP},plain out={sweep_path}",
        "steps=2 every.log=1 every.sample=1",
    )
    sweep_page = ParsedPage(sweep_path / "report.html")
    run_page = ParsedPage(sweep_path / "0/report.html")
    for page in (sweep_page, run_page):
        assert NAME_WITH_MARKUP in page.text
        assert "em" not in page.tags
        assert all(url.startswith("data:") for url in page.get_attribute_values("src"))
    assert run_page.get_attribute_values("data-step") == ["0", "1", "2"]
    for expected_text in ("Penalty", "Score", "gan-export", "batch_size"):
        assert expected_text in run_page.text
    assert sweep_page.tags.count("img") == 2


def test_long_run_has_small_page(train_tiny, monkeypatch):
    monkeypatch.setattr("gan_cli.evaluation.images.get_score_sample_count", lambda *args: 128)
    monkeypatch.setattr("gan_cli.evaluation.images.get_memorization_detector", lambda _: None)
    train_tiny("model=r1gan steps=1 data.size=32 out=run")
    run = RunDirectory(Path("run"))
    (record,) = run.read_metrics()
    steps = range(1, 50_000)
    records = [record | {"step": step, "d_loss": step % 7, "copies": 0.0} for step in steps]
    monkeypatch.setattr(RunDirectory, "read_metrics", lambda run: records)
    for step in range(250, 50_000, 250):
        shutil.copy("run/samples/real.png", run.get_step_path("samples", step))
    write_run_page(run)
    assert run.report_path.stat().st_size < 1_500_000


def test_page_is_rewritten_during_training(gan_train, at_step, no_evaluation, monkeypatch):
    monkeypatch.setattr("gan_cli.training.reporter.REPORT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("gan_cli.training.reporter.FIRST_REPORT_DELAY_SECONDS", 0)
    page_texts = []
    at_step(2, lambda trainer: page_texts.append(ParsedPage("run/report.html").text))
    gan_train("data=gaussian device=cpu steps=3 every.sample=1 out=run")
    assert "running at step 1" in page_texts[0]


def test_console_and_page_show_same_diagnosis_and_epoch(train_tiny, no_evaluation):
    output = train_tiny("model=r1gan epochs=0.008 out=run").out
    run = RunDirectory(Path("run"))
    diagnosis = diagnose_run(read_result("run"), run.read_metrics(), "patches")
    page_text = ParsedPage(run.report_path).text
    for expected_text in (
        diagnosis.title,
        "(epoch 0.008)",
        "The real data scores",
        "an untrained generator",
    ):
        assert expected_text in output
        assert expected_text in page_text
