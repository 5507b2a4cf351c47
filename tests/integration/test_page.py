"""The HTML report, in Chromium."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from executorch import exir
from playwright.sync_api import expect
from torch import nn

from edgelint_passes.phrases import in_bytes
from exports import Function, export, noise, saved
from helpers import DATA, FIX, ROOT, edgelint, edit, report, set_metadata
from quantized_models import attention, quantized

HOSTILE = "</script><img src=x onerror=alert(1)><!--@@SCRIPT@@"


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
    expect(page.locator(".box")).to_have_count(before + 4)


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
    expect(page.locator(".box.changed", has_text="clone")).to_contain_text("✱")
    expect(page.locator(".box.changed", has_text="sin")).to_have_count(0)
    page.get_by_role("link", name="+1 aten.clone.default").click()
    expect(page.locator(".box.chosen")).to_contain_text("clone")
    page.locator("#changes a", has_text="[cast-chain]").click()
    expect(page.locator("#details h2")).to_contain_text("cast-chain")
    expect(page.locator("#changes h2")).to_have_text("Since old.pt2, it is changed")


def test_a_name_from_a_model_stays_text(opened, model):
    trace = f'File "/a/b{HOSTILE}.py", line 1, in f\n    {HOSTILE}'
    set_metadata(model, stack_trace=trace, nn_module_stack=f"k,{HOSTILE},{HOSTILE};l,__proto__,T")

    def rename(parsed):
        parsed.update(json.loads(json.dumps(parsed).replace('"clone"', json.dumps(HOSTILE))))

    page = opened(edit(model, rename), f"{HOSTILE}.pt2", "--select", "noop-clone")
    expect(page.locator("tbody tr").first).to_contain_text(HOSTILE)
    page.locator("tbody a").click()
    page.locator(".entry").click()
    expect(page.locator("#details")).to_contain_text(HOSTILE)
    expect(page.locator("img")).to_have_count(0)


def test_a_page_without_a_model_says_so(opened):
    expect(opened().locator("#summary")).to_contain_text("no models found")


@pytest.mark.usefixtures("shared_worker")
@pytest.mark.slow
def test_the_loss_by_layer_leads_to_the_layer(opened):
    quantized(*attention(-1e4))
    page = opened("model.pt2", "--lower")
    page.locator("#noise .bar").first.click()
    expect(page.locator(".box.chosen")).to_contain_text("softmax")


def test_it_opens_on_the_worst_and_keeps_its_place_in_the_address(opened, model):
    shutil.copyfile(ROOT / "examples/clean.pt2", "a fine one & more.pt2")
    page = opened("--target", "portable,xnnpack", "--executorch", "1.4")
    expect(page.locator("tbody tr")).to_have_count(4)
    expect(page.locator("tbody tr").first).to_contain_text("model.pt2xnnpackfails to lower")
    page.locator("tbody a").first.click()
    page.locator(".entry.error").click()

    def shows(name, title):
        expect(page.locator("#view option:checked")).to_have_text(name)
        expect(page).to_have_title(re.compile(re.escape(title)))

    page.reload()
    shows("model.pt2 · model on xnnpack", "error[backend-failure]")
    for chart in ("#time", "#arena"):  # it does not lower
        expect(page.locator(chart)).to_have_count(0)
    page.select_option("#view", label="a fine one & more.pt2 · model on portable")
    expect(page.locator("#summary")).to_contain_text("a fine one & more.pt2 on portable")
    page.go_back()
    shows("model.pt2 · model on xnnpack", "error[backend-failure]")
    expect(page.locator("#summary")).to_contain_text("fails to lower")
    page.go_forward()
    shows("a fine one & more.pt2 · model on portable", "a fine one")
    page.select_option("#view", label="model.pt2 · model on portable")
    expect(page.locator("#list")).to_contain_text("noop-clone")
    expect(page.locator(".entry.error")).to_have_count(0)


@pytest.mark.parametrize(
    "name", ["attention-1.4.pte", "portable-1.6.pte", "computed-2.13.pt2", "edge-1.6.pt2"]
)
def test_every_figure_is_that_of_the_json(opened, name):
    options = (DATA / name, "--target", "xnnpack")
    result, page = report(*options), opened(*options)
    for forecast in result["models"][0]["forecasts"]:
        page.click("h1 a")
        row = page.locator(
            "tbody tr", has_text=forecast["program"] if result["models"][0]["forecasts"][1:] else ""
        )
        count, arena = sum(forecast["cpu_operators"].values()), in_bytes(forecast["arena_bytes"])
        figures = [forecast["outcome"], str(forecast["delegate_calls"]), str(count)]
        assert row.locator("td").all_inner_texts()[1:6] == [
            *figures,
            in_bytes(forecast["file_bytes"]),
            arena,
        ]
        row.locator("a").click()
        expect(page.locator("#arena h2")).to_have_text(f"The arena: {arena}")
        in_boxes = re.findall(
            r"(\d+) CPU", " ".join(page.locator(".box .note").all_text_contents())
        )
        assert sum(map(int, in_boxes)) == count
        own = [n for n in result["findings"] if n["programs"] in ([], [forecast["program"]])]
        expect(page.locator(".entry")).to_have_count(len(own))


class Masked(nn.Module):
    def forward(self, x, mask):
        return torch.erf(x) * mask


@pytest.fixture
def deep():
    """Each layer reads one mask, which makes the drawing wide."""

    def stack(m, x):
        mask = x.sin().cos()
        for layer in m.layers:
            x = layer(x, mask)
        return x

    return saved(Function(stack, layers=nn.ModuleList(Masked() for _ in range(56))), noise(8))


def test_an_opened_group_has_a_child_in_view(opened, deep):
    page = opened(deep)
    page.locator(".box", has_text="55 more like").click()
    expect(page.locator(".box", has_text=re.compile(r" 1 ▸"))).to_be_in_viewport(ratio=0.99)
    expect(page.locator(".fold", has_text="55 more like")).to_be_focused()


def test_a_search_says_how_much_it_lists_and_leaves_nothing_unfolded(opened, deep):
    page = opened(deep)
    page.fill("#search", "layers.1")
    expect(page.locator("#list")).to_contain_text("11 modules")
    page.fill("#search", "erf")
    expect(page.locator("#list")).to_contain_text("56 nodes, of which 50 are listed")
    page.keyboard.press("Enter")
    counts = []
    for _ in range(6):
        page.keyboard.press("j")
        counts.append(page.locator(".box").count())
    assert len(set(counts[1:])) == 1
    page.keyboard.press("Tab")  # past the button that lists more
    page.keyboard.press("Tab")
    expect(page.locator(".box.chosen")).to_be_focused()
    page.click(".more")
    expect(page.locator('#list .entry[href*="node=erf"]')).to_have_count(56)


def test_selecting_and_zooming_keep_the_layout(opened, model):
    page = opened()
    drawing = page.query_selector("#canvas svg")
    page.locator(".box", has_text="clone").click(), page.keyboard.press("+")
    expect(page.locator(".box.chosen")).to_contain_text("clone")
    assert drawing.evaluate("(each) => each.isConnected")


def test_layers_that_are_not_adjacent_are_not_folded_into_a_loop(opened):
    layers = (nn.Sequential(nn.Tanh(), nn.ELU()) if n % 2 else Block() for n in range(8))
    page = opened(saved(nn.Sequential(*layers), noise(8, 64)))
    ends = "(edges) => edges.map((e) => e.getPointAtLength(0).y < e.getPointAtLength(1e9).y)"
    assert page.locator(".edge").evaluate_all(ends) == [True] * 7


def test_on_a_phone_the_details_are_in_sight_and_the_command_is_whole(opened, model, source):
    page = opened("--select", "noop-clone")
    page.set_viewport_size({"width": 360, "height": 640})
    page.locator(".entry").click()
    expect(page.locator("#details h2")).to_be_in_viewport()
    expect(page.locator("#details .command")).to_have_text("edgelint --fix model.pt2")
    for whole in ("#details .command", "#details .whole"):
        assert page.locator(whole).bounding_box()["height"] < 32
    page.locator("#details").get_by_role("button", name="Copy").click()
    assert page.evaluate("getSelection().toString()").strip() == "edgelint --fix model.pt2"


def test_charts_say_what_a_bar_is_and_a_removed_cast_is_no_kernel(opened, layers):
    page = opened(layers, "--target", "xnnpack")
    for words in ("self time", "the sum of 6"):
        expect(page.locator("#time")).to_contain_text(words)
    page = opened(
        saved(lambda x, n: (x.float().sin(), n + n), noise(4), torch.arange(4)),
        "--target",
        "xnnpack",
    )
    expect(page.locator(".box.free", has_text="to")).to_have_count(1)
    page.locator(".box.cpu", has_text="add").click()
    expect(page.locator("#details")).to_contain_text("Why: it is int64")


def test_methods_that_are_not_drawn_are_named(opened):
    lowered = exir.to_edge(export(torch.sin, noise(4)), constant_methods={"get_vocab": 9})
    Path("model.pte").write_bytes(lowered.to_executorch().buffer)
    expect(opened().locator("#summary")).to_contain_text("1 method (get_vocab)")
