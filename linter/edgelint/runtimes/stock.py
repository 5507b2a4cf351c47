"""A stock build of ExecuTorch, known by the line that depends on it."""

import json
import re
from typing import Any

from edgelint.errors import ModelError
from edgelint_passes.lowering.builds import Build, Kind
from edgelint_passes.lowering.releases import RUNTIMES, Release

_KERNELS = frozenset(("portable", "optimized", "quantized", "llm"))
_XNNPACK = frozenset(("XnnpackBackend",))
_APPLE = _XNNPACK | {"CoreMLBackend", "MPSBackend"}
_FLAVOURS = {"vulkan": "VulkanBackend", "qnn": "QnnBackend"}
_REACT_NATIVE = "react-native-executorch"
# By its own release. That of ExecuTorch is the one whose wheel has the same kernels.
_IN_REACT_NATIVE = {3: "0.4", 4: "0.6", 5: "0.7", 6: "1.0", 7: "1.0", 8: "1.1", 9: "1.2"}
_ANDROID = re.compile(r"executorch-android(?:-(vulkan|qnn))?[\"':](.*)")
_COMMENT = re.compile(r"/\*.*?\*/|(?:^|(?<=\s))(?://|#)[^\n]*", re.DOTALL)


def read_gradle(path: str, text: str) -> Build:
    """Of a build script, or of a version catalog."""
    text = _COMMENT.sub("", text)
    dependencies = _ANDROID.findall(text)
    if not dependencies:
        raise ModelError(
            "it has no dependency on org.pytorch:executorch-android; if a version catalog has "
            "that, name its libs.versions.toml"
        )
    backends = _XNNPACK | {_FLAVOURS[flavour] for flavour, _ in dependencies if flavour}
    release = _known(_version_in(dependencies[0][1], text))
    return Build(path, Kind.GRADLE, backends, libraries=_KERNELS, release=release)


def _version_in(rest_of_the_line: str, text: str) -> Release | None:
    """The version that is written there, or that of a variable which is named there."""
    if literal := re.search(r"\d+\.\d+", rest_of_the_line):
        return Release.parse(literal[0])
    for name in reversed(re.findall(r"[\w-]+", rest_of_the_line)[:8]):
        if defined := re.search(rf"(?<![\w-]){name}[\"']?\s*[=:]\s*[\"'](\d+\.\d+)", text):
            return Release.parse(defined[1])
    return None


def read_json(path: str, text: str) -> Build:
    """Of a Package.resolved or a package.json."""
    try:
        document = json.loads(text)
        pins = document.get("object", document).get("pins")
        return _of_react_native(path, document) if pins is None else _of_swift(path, pins)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"it is not valid JSON ({error})") from None
    except (AttributeError, TypeError):
        raise ModelError("it is neither a Package.resolved nor a package.json") from None


def _of_swift(path: str, pins: Any) -> Build:
    """The file does not say which products the app links, so it is taken to have all."""
    for pin in pins:
        if (pin.get("identity") or pin.get("package", "")).lower() == "executorch":
            state = pin.get("state", {})
            version = state.get("version") or (state.get("branch") or "").removeprefix("swiftpm-")
            release = _known(Release.parse(version))
            has_torchao = release is None or release >= Release(1, 0)
            libraries = _KERNELS | ({"torchao"} if has_torchao else set())
            return Build(path, Kind.SWIFT, _APPLE, libraries=libraries, release=release)
    raise ModelError("it has no pin of the package executorch")


def _of_react_native(path: str, document: Any) -> Build:
    """What either platform has, since an app may have a model for each."""
    tables = (document.get(key, {}) for key in ("dependencies", "devDependencies"))
    version = next((table[_REACT_NATIVE] for table in tables if _REACT_NATIVE in table), None)
    if version is None:
        raise ModelError(f"it has no dependency on {_REACT_NATIVE}")
    own = Release.parse(re.sub(r"^[\^~=\s]+", "", version))
    minor = own.minor if own and not own.major else max(_IN_REACT_NATIVE) + 1
    backends = _APPLE | ({"VulkanBackend", "MLXBackend"} if minor >= 9 else set())
    libraries = _KERNELS | ({"torchao"} if minor >= 6 else set())
    release = Release.parse(_IN_REACT_NATIVE.get(minor, ""))
    return Build(path, Kind.REACT_NATIVE, backends, libraries=libraries, release=release)


def _known(release: Release | None) -> Release | None:
    """A release that is newer than edgelint loads what the newest that it knows does."""
    if release and release < RUNTIMES[0]:
        raise ModelError(
            f"it names ExecuTorch {release}, and edgelint knows {RUNTIMES[0]} and later"
        )
    return release and max(known for known in RUNTIMES if known <= release)
