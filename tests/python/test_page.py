"""The page of `kiln explain --html`, in the `chromium` on PATH. Run pytest with `-m large`."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from command_line import command
from explained_models import (
    NESTED_REGIONS,
    SHOWN_NAMES,
    THREE_PLACES_FLAG,
    three_places,
    with_awkward_names,
)
from text_models import identity, model_bytes
from tools.environment import ROOT, install_once

PACKAGES = ["pillow==12.*", "playwright==1.*"]
CHROMIUM = shutil.which("chromium")
CHROMIUM_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-lcd-text",
]
PROFILE = ["--profile", "--seconds=0.05"]

pytestmark = [pytest.mark.large, pytest.mark.usefixtures("in_empty_folder")]


def install_packages(folder):
    pip = [sys.executable, "-m", "pip", "install", "--target", folder, *PACKAGES]
    subprocess.run(pip, check=True)


@pytest.fixture(scope="module")
def playwright():
    sys.path.append(str(install_once("browser", [*PACKAGES, sys.version], install_packages)))
    from playwright import sync_api

    return sync_api


@pytest.fixture(scope="module")
def browser(playwright):
    assert CHROMIUM is not None, "these tests need `chromium` on PATH"
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_OPTIONS)


@pytest.fixture
def expect(playwright):
    return playwright.expect


@pytest.fixture
def open_page(browser):
    """Explains a model and opens its page, which must neither complain nor fetch anything."""
    page = browser.new_page(viewport={"width": 1200, "height": 680}, offline=True)
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", faults.append)
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request))

    def explain(*arguments, model=None, view="summary"):
        command("explain", *arguments, "--html=page.html", model=model)
        page.goto(f"{Path('page.html').resolve().as_uri()}#{view}")
        return page

    yield explain
    page.close()
    assert faults == []


def boxes_of(page, selector):
    measure = "all => all.map(one => one.getBoundingClientRect().toJSON())"
    return page.locator(selector).evaluate_all(measure)


def overlap(first, second):
    across = first["left"] < second["right"] and second["left"] < first["right"]
    return across and first["top"] < second["bottom"] and second["top"] < first["bottom"]


def test_links_lead_from_the_summary_to_the_graph_the_profile_and_the_code(open_page, expect):
    page = open_page(THREE_PLACES_FLAG, *PROFILE, model=three_places())
    expect(page.locator(".headline")).to_have_text("Kiln compiled 2 of 4 ops into 2 kernels.")
    page.locator(".summary a", has_text="CumSum").click()
    expect(page.locator("a.node.selected")).to_contain_text("/running")
    details = page.locator("#details")
    expect(details).to_contain_text("Why it is not compiled")

    details.get_by_role("link", name="Mul").click()
    details.get_by_role("link", name="Show in the profile").click()
    expect(page.locator(".profile tr.selected")).to_contain_text("/y")
    details.locator(".symbol").click()
    expect(page.locator("pre").first).to_contain_text("= mul")
    expect(page.locator("pre").last).to_contain_text("mulps")
    page.go_back()
    expect(page.locator(".profile")).to_be_visible()


def test_each_place_has_its_colour_in_light_and_dark(open_page):
    page = open_page(THREE_PLACES_FLAG, model=three_places(), view="graph")
    measure = "all => all.map(one => getComputedStyle(one).backgroundColor)"
    light = page.locator("a.node:not(.port)").evaluate_all(measure)
    page.click("#theme")
    dark = page.locator("a.node:not(.port)").evaluate_all(measure)
    assert len({*light, *dark}) == 8


def test_a_search_fades_the_graph_and_narrows_the_lists(open_page, expect):
    page = open_page(THREE_PLACES_FLAG, *PROFILE, model=three_places())
    page.keyboard.type("/mul")
    expect(page.locator("a.node:not(.faded)")).to_contain_text(["MatMul", "Mul"])
    for position, name in [(1, "/product"), (2, "/y"), (1, "/product")]:
        page.keyboard.press("Enter")
        expect(page.locator("#matches")).to_have_text(f"{position} of 2")
        expect(page.locator("a.node.selected")).to_contain_text(name)
    page.click("nav >> text=kernels")
    expect(page.locator(".kernels tbody tr")).to_have_count(1)
    page.click("nav >> text=profile")
    expect(page.locator(".profile tbody tr")).to_have_count(2)


def test_a_drag_pans_and_selects_nothing_and_the_wheel_zooms(open_page, expect):
    page = open_page(model=three_places(), view="graph")
    [before] = boxes_of(page, "a.node.primitive")
    page.mouse.move(before["left"] + 10, before["top"] + 10)
    page.mouse.down()
    page.mouse.move(before["left"] + 50, before["top"] + 40, steps=5)
    page.mouse.up()
    [after] = boxes_of(page, "a.node.primitive")
    assert (after["left"], after["top"]) == pytest.approx((before["left"] + 40, before["top"] + 30))
    expect(page.locator("#details")).to_be_hidden()

    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.wait_for_function(
        "width => document.querySelector('a.primitive').getBoundingClientRect().width > width",
        arg=after["width"] * 1.1,
    )


def test_regions_lie_within_their_node(open_page):
    page = open_page(model=NESTED_REGIONS, view="graph")
    loop, branch = boxes_of(page, "a.node.owner")
    [scan] = boxes_of(page, "a.node:has(b:text-is('CumSum'))")
    for outer, inner in [(loop, branch), (branch, scan)]:
        assert outer["left"] < inner["left"] and inner["right"] < outer["right"]
        assert outer["top"] < inner["top"] and inner["bottom"] < outer["bottom"]


def test_each_signature_has_its_graph_and_says_why_it_has_no_replicas(open_page, expect):
    Path("two.kiln").write_text("""
        entry rows { %x = input f32[n,4]; %y = tanh %x; return %y }
        entry total { %x = input f32[n,4]; %y = reduce %x combiner=add axes=[0]; return %y }
    """)
    page = open_page("two.kiln", "--signature=total", "--threads=2", "--replicas=2")
    expect(page.locator(".summary dd:has-text('Up to 2')")).to_contain_text("split the size n")
    expect(page.locator(".summary dd:has-text('None, because')")).to_have_count(1)
    page.click("nav >> text=graph")
    expect(page.locator("a.node.kernel")).to_contain_text("reduce")
    page.select_option("select", "rows")
    expect(page.locator("a.node.kernel")).to_contain_text("map")


def test_names_stay_text_in_every_view(open_page, expect):
    page = open_page(*PROFILE, model=with_awkward_names())
    for view in ["summary", "graph", "profile"]:
        page.click(f"nav >> text={view}")
        while page.get_by_text("Show all").count() > 0:
            page.get_by_text("Show all").first.click()
        expect(page.locator(f".{view}")).to_be_visible()
        shown = page.locator(f".{view} .tail").all_text_contents()
        assert set(SHOWN_NAMES) <= set(shown)
    for row in page.locator(".profile tbody tr").all():
        row.click()
        expect(page.locator("#details")).to_contain_text(row.locator(".tail").text_content())
    assert page.title() == "model.onnx · Kiln"
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("model", "flags", "headline"),
    [
        (identity("float"), PROFILE, "no work to do"),
        (three_places(), ["--always_defer_compilation", *PROFILE], "Nothing was compiled"),
        (three_places(), ["--verify_clusters", *PROFILE], "3 of 4 ops"),
        (
            model_bytes("(float[2] x, int64[1] a) => (float[n] y) { y = ReduceSum(x, a) }"),
            [],
            "once",
        ),
    ],
    ids=["empty", "deferred", "checks", "unknown"],
)
def test_every_view_of_an_unusual_report_opens(open_page, expect, model, flags, headline):
    page = open_page(*flags, model=model)
    expect(page.locator(".headline")).to_contain_text(headline)
    for tab in page.locator("nav a").all():
        tab.click()
        expect(page.locator(f".{tab.text_content()}")).to_be_visible()


def take_picture(page):
    from PIL import Image

    page.fill("#search", "")
    page.locator("#search").blur()
    page.screenshot(path="whole.png")
    small = Image.open("whole.png").convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    small.save(ROOT / "docs/explain.png", optimize=True)


def test_a_transformer_is_laid_out_without_overlaps(open_page, expect):
    """With KILN_UPDATE_DOCS=1, this also takes the manual's picture."""
    Path("minilm.onnx").symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    page = open_page("minilm.onnx", "--dim=sequence_length=128", "--profile", view="graph")
    boxes = boxes_of(page, "a.node")
    assert len(boxes) > 50
    assert not any(overlap(*pair) for pair in itertools.combinations(boxes, 2))

    page.fill("#search", "layer.1/ softmax")
    page.keyboard.press("Enter")
    expect(page.locator("a.node.selected")).to_be_in_viewport(ratio=0.99)
    if os.environ.get("KILN_UPDATE_DOCS"):
        take_picture(page)
