"""The report's page in a browser."""

import shutil

import pytest

from hepfit.workflows.report.sections import SECTION_TITLES
from tests.support.markup_names import CONTROL_CODE_NAME, HTML_NAME, get_markup_report

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
LIST_IMAGES_SCRIPT = "images => images.map(i => [i.closest('section').id, i.naturalWidth > 200])"


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    get_markup_report().save(path)
    return path


@pytest.fixture
def page():
    browser_path = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser_path is None:
        pytest.skip("Chromium is not installed")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=browser_path, args=OFFLINE_FLAGS).new_page()


def test_page_escapes_names(report_path):
    html = report_path.read_text()

    assert "<script>" not in html
    assert CONTROL_CODE_NAME not in html
    assert "<h1>&lt;script&gt;alert(1)&lt;/script&gt;</h1>" in html


def test_browser_shows_all_sections_and_images_without_requests(page, report_path):
    request_urls = []
    error_events = []
    page.on("request", lambda request: request_urls.append(request.url))
    for event_name in ("console", "pageerror", "dialog"):
        page.on(event_name, lambda event: error_events.append(event))

    page.goto(report_path.as_uri())

    assert page.locator("h2").all_inner_texts() == [*SECTION_TITLES.values(), "Provenance"]
    assert page.inner_text("h1") == HTML_NAME
    assert page.locator("script").count() == 0
    assert HTML_NAME in page.locator("#yields td").all_text_contents()
    assert get_markup_report().source.digest in page.inner_text("#provenance")
    images = page.eval_on_selector_all("img", LIST_IMAGES_SCRIPT)
    expected_sections = SECTION_TITLES.keys() - {"model", "fit", "significance"}
    assert {section for section, _ in images} == expected_sections
    assert all(is_loaded for _, is_loaded in images)
    assert [url for url in request_urls if not url.startswith("data:")] == [report_path.as_uri()]
    assert error_events == []
