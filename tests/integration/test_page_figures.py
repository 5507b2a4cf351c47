"""The page's links and figures, in Chromium, for a .pt2, a .pte and their comparisons."""

import json
import re
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from playwright.sync_api import expect
from torch import nn

from edgelint_passes.phrases import in_bytes
from exports import Function, export, noise, save, saved
from helpers import DATA, FIX, edgelint, only, report
from quantized_models import IMAGE, quantized, ship

DUMP = ("--profile-from", DATA / "xnnpack-1.6.etdump")
# For each link: whether it leads to anything, and the page's text there.
FOLLOW_THE_LINKS = """async () => {
  const links = () => [...document.links].filter((a) => a.checkVisibility()).map((a) => a.hash);
  const seen = new Map(), pending = links();
  for (const hash of pending) {
    if (seen.has(hash)) continue;
    if (hash !== location.hash) {
      location.hash = hash;
      await new Promise((done) => addEventListener("hashchange", done, { once: true }));
    }
    const asked = [...new URLSearchParams(hash.slice(1)).keys()];
    const shown = (selector) => Boolean(document.querySelector(selector)?.checkVisibility());
    const wanted = hash === "#overview" ? ["tbody tr"] : asked.length === 3 ? ["#canvas svg"]
      : asked[3] === "section" ? ["section.chosen"]
      : asked[3] === "finding" ? ["#details h2"] : ["#details h2", ".box.chosen"];
    seen.set(hash, [wanted.every(shown), document.body.innerText]);
    pending.push(...links());
  }
  return [...seen];
}"""


def encoder():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    return export(
        nn.TransformerEncoder(layer, 3, enable_nested_tensor=False).eval(), noise(1, 8, 16)
    )


def a_pt2():
    return save(encoder()), "--target", "xnnpack,portable"


def a_pte():
    return (ship(encoder()),)


def two_ptes():
    edgelint(shutil.copyfile(ship(encoder()), "new.pte"), *FIX, "--rounding-fixes")
    return "diff", "model.pte", "new.pte"


def two_pt2s():
    edgelint(
        shutil.copyfile(save(encoder()), "new.pt2"), *FIX, "--rounding-fixes", "--target", "xnnpack"
    )
    return "diff", "model.pt2", "new.pt2", "--target", "xnnpack,portable"


@pytest.mark.parametrize("arguments", [a_pt2, a_pte, two_ptes, two_pt2s])
def test_every_link_leads_somewhere_and_every_number_is_in_the_json(opened, arguments):
    page = opened(*arguments())
    number, visited = re.compile(r"\d+(?:[.,]\d+)*%?"), page.evaluate(FOLLOW_THE_LINKS)
    assert len(visited) > 20
    assert [link for link, (leads_somewhere, _) in visited if not leads_somewhere] == []
    data = json.loads(page.locator("#data").text_content())
    # Only strings count, since the rows of the drawing are full of small integers.
    words = " ".join(re.findall(r'"(?:[^"\\]|\\.)*"', json.dumps(data, ensure_ascii=False)))
    shown = {found for _, (_, text) in visited for found in number.findall(text)}
    assert len(shown) > 20 and shown <= set(number.findall(words))
    for part, whole in re.findall(r"Nodes: (\d+) of (\d+)", " ".join(n[1][1] for n in visited)):
        assert int(part) <= int(whole)
    assert "elided_view" not in page.locator("#charts").inner_text().partition("Where the")[0]


@pytest.mark.parametrize(("options", "basis"), [((), "Estimated"), (DUMP, "Measured")])
def test_a_delegate_has_its_share_and_names_what_it_runs(opened, options, basis):
    arguments = (DATA / "xnnpack-1.6.pte", *options)
    (forecast,), page = report(*arguments)["models"][0]["forecasts"], opened(*arguments)
    expect(page.locator("#time")).to_contain_text(basis)
    bars = [bar.rsplit("\n", 1) for bar in page.locator("#time .bar").all_inner_texts()]
    delegated = [int(figure.strip("<%")) for label, figure in bars if "in XNNPACK" in label]
    expected = forecast["time_shares"]["XnnpackBackend"] * 100
    assert sum(delegated) == pytest.approx(expected, abs=len(delegated))
    page.locator(".box.group", has_text=re.compile("XNNPACK: .*convolution")).click()
    page.locator(".box.delegate", has_text=re.compile("^. convolution")).click()
    for words in ("Runs: in XNNPACK", basis.lower(), "float32[1, 4, 6, 6]"):
        expect(page.locator("#details")).to_contain_text(words)
    expect(page.locator("#signature")).to_contain_text("Input 0: float32[1, 3, 8, 8]")
    expect(page.locator("#needs")).to_contain_text(
        f"{forecast['needs']['oldest_release']} or later, with XNNPACK"
    )


def test_a_finding_inside_a_delegate_selects_its_own_nodes(opened):
    page = opened(DATA / "xnnpack-1.6.pte", "--select", "unfused-pad-maxpool")
    page.locator(".entry").click()
    expect(page.locator(".box.chosen")).to_contain_text("constant_pad_nd")


def test_a_finding_that_is_gone_is_listed_under_its_own_target(opened, model):
    edgelint(shutil.copyfile(model, "new.pt2"), *FIX)
    page = opened("diff", model, "new.pt2", "--target", "xnnpack,portable", "--executorch", "1.4")
    for target, count in (("xnnpack", 1), ("portable", 0)):
        page.select_option("#view", label=f"new.pt2 · model on {target}")
        expect(page.locator("#summary")).to_contain_text(f"on {target}")
        assert min(page.locator("#changes li", has_text="[backend-failure]").count(), 1) == count


def test_the_overview_fits_a_laptop(opened):
    Path(folder := "a/long/path/to/the/assets/of/an/app").mkdir(parents=True)
    new = shutil.copyfile(DATA / "xnnpack-1.6.pte", f"{folder}/image_classifier_int8.pte")
    page = opened("diff", DATA / "portable-1.6.pte", new)
    page.click("h1 a")
    for cell in page.locator("thead th, tbody td").all():
        expect(cell).to_be_in_viewport(ratio=0.99)


def test_unlike_layers_have_no_common_name(opened):
    def blocks(widths):
        pairs = pairwise(widths)
        return nn.Sequential(
            *(nn.Sequential(nn.Linear(a, b), nn.Dropout()) for a, b in pairs)
        ).eval()

    for widths, modules in (([8, 8, 8], ["body.*.1"]), ([8, 16, 4], ["body.0.1", "body.1.1"])):
        path = saved(Function(lambda m, x: m.body(x), body=blocks(widths)).eval(), noise(8))
        assert only("noop-alias", path)["modules"] == modules
        assert ("*" in opened(path).locator("#charts").inner_text()) == (len(modules) == 1)
    assert only("noop-alias", saved(blocks([8, 8, 8]), noise(8)))["modules"] == ["0.1", "1.1"]


def test_the_tensors_at_the_peak_add_up(opened):
    page = opened(saved(lambda x: [x.erf() for _ in range(20)], noise(1000)))
    assert (
        page.locator("#arena .bar").last.inner_text() == f"13 more tensors\n{in_bytes(13 * 4000)}"
    )


@pytest.mark.parametrize("is_quantized", [False, True])
def test_a_node_of_the_outermost_forward_is_in_no_module(opened, is_quantized):
    block = nn.Sequential(nn.Conv2d(4, 4, 1), nn.Tanh(), nn.Conv2d(4, 4, 1))
    model = Function(lambda m, x: m.b(m.a(x.sin()).erf()).cos(), a=block, b=block[1:])
    quantized(model, IMAGE) if is_quantized else saved(model, IMAGE)
    page = opened("model.pt2")
    node = "view.nodes.find((node) => node.name === name)"
    around = f"(name) => ancestorsOf({node}).map((group) => group.label)"
    for name in ("sin", "erf", "cos"):
        assert not {"a", "b"} & set(page.evaluate(around, name))


def test_opening_keeps_the_zoom_and_the_focus_and_back_undoes_it(opened):
    page = opened(*a_pt2()[:1])
    page.locator(".box.group", has_text=re.compile(r"^. 0 ▸")).click()
    box = page.locator(".box.group", has_text="self_attn")
    height = box.bounding_box()["height"]
    box.focus(), page.keyboard.press("Enter")
    fold = page.locator(".fold", has_text="self_attn")
    expect(fold).to_be_in_viewport(ratio=0.99), expect(fold).to_be_focused()
    page.keyboard.press("ArrowDown"), page.keyboard.press("Enter")
    expect(page.locator(".box.chosen")).to_be_focused()
    assert page.locator(".box.cpu, .box.delegate").first.bounding_box()["height"] == pytest.approx(
        height, abs=3
    )
    page.locator("#canvas").evaluate("(canvas) => canvas.scrollBy(0, 1500)")
    expect(page.locator("#open button", has_text="self_attn")).to_be_in_viewport()
    page.go_back(), page.go_back()
    expect(box).to_be_focused()
    page.go_forward()
    expect(fold).to_be_focused()
    page.reload()
    page.locator("#open button", has_text="self_attn").click()
    expect(box).to_be_in_viewport()


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [a_pt2, a_pte])
def test_search_finds_every_name_that_the_page_prints(opened, arguments):
    page = opened(*arguments()[:1])
    titles = page.locator(".box text:first-of-type").all_text_contents()
    names = {*page.locator(".bar span:first-child").all_inner_texts(), *(n[2:] for n in titles)}
    assert len(names) > 20
    for name in names:
        page.fill("#search", name)
        assert page.locator("#list .entry").count(), name
    page.fill("#search", "no such thing")
    expect(page.locator("#list")).to_have_text("Nothing was found")


def test_a_long_reason_and_a_long_command_are_whole(opened, model, monkeypatch):
    from edgelint_passes.forecast.predicted import Predicted
    from edgelint_passes.lowering.outcomes import Refusal

    reason = "it is so " + "very " * 60 + "long"
    monkeypatch.setattr(Predicted, "refusal_of", lambda *_: Refusal(reason))
    Path(folder := "a/long/path/to/the/assets/of/an/app/that/has/many/folders").mkdir(parents=True)
    page = opened(shutil.move(model, folder), "--target", "xnnpack", "--select", "cast-chain")
    page.locator(".box.cpu").first.click()
    expect(page.locator("#details")).to_contain_text(reason)
    page.locator(".entry").click()
    assert page.locator("#details .command").evaluate(
        "(code) => code.scrollWidth <= code.clientWidth"
    )
