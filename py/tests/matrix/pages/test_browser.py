"""The local pages in Chromium, clicked through as a user would."""

import base64
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import url_changes
from selenium.webdriver.support.ui import Select, WebDriverWait

import braintrust

FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --window-size=1300,800"
OFFLINE = "--disable-background-networking --disable-component-update"
PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
SCRIPT = "<script>document.title='ran'</script>"
MARKUP = f"\"'></title></svg><img src=x onerror=\"document.title='ran'\">{SCRIPT}"


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def chromium(downloads):
    binary, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS.split(), *OFFLINE.split(), *(["--no-sandbox"] if is_root else [])]:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def browser(chromium, braintrust_local):
    yield chromium
    # A script or a request that the pages' policy had to block would show here.
    assert [entry["message"] for entry in chromium.get_log("browser") if entry["level"] == "SEVERE"] == []


def find(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def follow(browser, target):
    before = browser.current_url
    (browser.find_element(By.PARTIAL_LINK_TEXT, target) if isinstance(target, str) else target).click()
    WebDriverWait(browser, 60).until(url_changes(before))


def is_in_view(browser, element):
    return browser.execute_script(
        "const y = arguments[0].getBoundingClientRect().y; return y >= 0 && y < innerHeight", element
    )


def test_from_the_front_page_to_a_regression(browser, braintrust_local):
    for name, wrong in (("first", 2), ("second", None), (MARKUP, 1)):
        experiment = braintrust.init("shop", name)
        for number in range(3):
            experiment.log(input=number, output=f"{name} {number}", scores={MARKUP: number != wrong})
        experiment.flush()
    browser.get(braintrust_local.url)
    follow(browser, "shop")
    points = find(browser, "circle")
    assert points[1].rect["y"] < points[0].rect["y"] == points[2].rect["y"]
    follow(browser, points[2])
    assert browser.title == MARKUP
    follow(browser, "Regressions")
    assert [cell.text for cell in find(browser, "td")][1:4] == ["1", f"{MARKUP} 1", "second 1"]
    Select(find(browser, "select")[0]).select_by_visible_text("first")
    follow(browser, find(browser, "button")[0])
    follow(browser, "first 1")
    assert find(browser, ".crumbs a")[-1].text == "first"


def test_the_timeline_and_permalinks_lead_to_a_span(browser):
    with braintrust.init_logger("shop").start_span("root", start_time=100) as root:
        steps = [root.start_span(f"step {n}", start_time=100 + n, input="line\n" * 9) for n in range(10)]
        for number, step in enumerate(steps):
            step.end(101 + number)
        root.end(110)
    braintrust.flush()
    browser.get(root.permalink())
    whole, *_, last = (bar.rect for bar in find(browser, ".bar"))
    assert (last["x"] - whole["x"], last["width"]) == pytest.approx((whole["width"] * 0.9, whole["width"] / 10), abs=1)
    assert not is_in_view(browser, find(browser, ".card")[-1])
    follow(browser, "step 9")
    assert is_in_view(browser, find(browser, ".card")[-1]) and is_in_view(browser, find(browser, ".timeline")[0])
    browser.get(steps[6].permalink())
    WebDriverWait(browser, 60).until(lambda _: is_in_view(browser, find(browser, ".card")[7]))
    browser.set_window_size(500, 800)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    browser.set_window_size(1300, 800)


def test_pictures_show_and_no_attachment_runs(browser, downloads):
    svg = f'<svg xmlns="http://www.w3.org/2000/svg">{SCRIPT}</svg>'.encode()
    files = [("a.gif", "image/gif", PIXEL), ("b.svg", "image/svg+xml", svg), ("c.png", "image/png", SCRIPT.encode())]
    parts = [
        {"type": "file", "file": braintrust.Attachment(data=data, filename=name, content_type=type)}
        for name, type, data in files
    ]
    with braintrust.init_logger("shop").start_span(
        "upload", input=[{"role": "user", "content": [*parts, MARKUP]}]
    ) as span:
        pass
    braintrust.flush()
    browser.get(span.permalink())
    assert MARKUP in find(browser, ".message")[0].text
    WebDriverWait(browser, 60).until(lambda _: find(browser, "img")[0].get_property("naturalWidth") == 1)
    browser.find_element(By.LINK_TEXT, "b.svg").click()
    WebDriverWait(browser, 60).until(lambda _: (downloads / "b.svg").exists())
    assert browser.title == "upload"
    follow(browser, "c.png")
    assert browser.title != "ran"
    browser.get_log("browser")  # The policy also blocks the styles of Chromium's own picture viewer.
