"""The HTML report, in Chromium."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from playwright.sync_api import expect, sync_playwright
from torch import nn

from exporting import noise, saved
from helpers import FIX, edgelint, edit, set_metadata, tool
from quantizing import attention, quantized

HOSTILE = "</script><img src=x onerror=alert(1)><!--@@SCRIPT@@"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("google-chrome") or tool("chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    """No page may fail, ask the network for anything, or open a dialog."""
    page, troubles = browser.new_page(), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: troubles.append(dialog))
    page.on("console", lambda message: troubles.append(message.text))
    page.on(
        "request", lambda request: request.url.endswith("/page.html") or troubles.append(request)
    )

    def open_page(*arguments):
        edgelint(*arguments, "--output-format", "html", "--output-file", "page.html")
        page.goto(Path("page.html").absolute().as_uri())
        return page

    yield open_page
    page.close()
    assert troubles == []


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(64, 64)

    def forward(self, x):
        return torch.erf(self.linear(x))


@pytest.fixture
def layers():
    return saved(
        nn.Sequential(nn.Tanh(), nn.Sequential(*(Block() for _ in range(6)))), noise(8, 64)
    )


def test_repeated_layers_are_shown_once_and_open_with_a_click(opened, layers):
    page = opened(layers, "--target", "xnnpack")
    others = page.locator(".box", has_text="5 more like")
    expect(others).to_have_count(1)
    before = page.locator(".box").count()
    others.click()
    assert page.locator(".box").count() == before + 4


def test_a_node_says_its_types_and_why_it_is_on_the_cpu(opened, layers):
    page = opened(layers, "--target", "xnnpack")
    page.keyboard.press("/")
    page.keyboard.type("erf_3")
    page.keyboard.press("Enter")
    for text in ("float32[8, 64]", "on the CPU", "Why: "):
        expect(page.locator("#details")).to_contain_text(text)
    expect(page.locator(".box.chosen.cpu")).to_contain_text("◇")
    for chart in ("time", "bytes", "arena"):
        expect(page.locator(f"#{chart} h2")).to_be_visible()


def test_a_finding_selects_its_nodes_and_shows_its_line(opened, model, source):
    page = opened("--select", "noop-clone")
    page.keyboard.press("j")
    for text in ("models/net.py:11", "F.conv2d(x, self.weight).clone()", "Cost: ", "safe fix"):
        expect(page.locator("#details")).to_contain_text(text)
    expect(page.locator(".box.chosen")).to_contain_text("clone")
    page.keyboard.press("Escape")
    expect(page.locator(".box.chosen")).to_have_count(0)


def test_light_and_dark(opened, model):
    page, colour = opened(), "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(colour) != light
    page.click("#theme")
    assert page.evaluate(colour) == light


def test_a_comparison_says_what_changed(opened, model):
    edgelint(shutil.copyfile(model, "old.pt2"), *FIX)
    page = opened("diff", "old.pt2", model)
    expect(page.locator("#changes")).to_contain_text("+1 aten.clone.default")


def test_a_name_from_a_model_stays_text(opened, model):
    trace = f'File "/a/b{HOSTILE}.py", line 1, in f\n    {HOSTILE}'
    set_metadata(model, stack_trace=trace, nn_module_stack=f"k,{HOSTILE},{HOSTILE};l,__proto__,T")

    def rename(parsed):
        parsed.update(json.loads(json.dumps(parsed).replace('"clone"', json.dumps(HOSTILE))))

    page = opened(edit(model, rename), f"{HOSTILE}.pt2", "--select", "noop-clone")
    page.keyboard.press("j")
    expect(page.locator("#details")).to_contain_text(HOSTILE)
    expect(page.locator("img")).to_have_count(0)


def test_a_page_without_a_model_says_so(opened):
    expect(opened().locator("#summary")).to_contain_text("no models found")


def test_the_loss_by_layer_leads_to_the_layer(opened):
    quantized(*attention(-1e4))
    page = opened("model.pt2", "--lower")
    page.locator("#noise .bar").first.click()
    expect(page.locator(".box.chosen")).to_contain_text("softmax")
