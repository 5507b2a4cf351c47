#!/usr/bin/env bash
# The action's steps: action.sh prepare, then install-torch where that is needed, then check.
# Python is always given -I: the working directory is a pull request, and must not be imported from.
set -euo pipefail

package="$(dirname "$(dirname "${BASH_SOURCE[0]//\\//}")")"
base="$RUNNER_TEMP/edgelint-environment"
lock="$RUNNER_TEMP/edgelint-requirements.txt"
for_torch="$RUNNER_TEMP/edgelint-python.txt"
# pip would take the CUDA build of torch, several GB. uv knows where the CPU build is.
export UV_TORCH_BACKEND="${UV_TORCH_BACKEND:-cpu}" UV_CACHE_DIR="$RUNNER_TEMP/edgelint-downloads"

python_in() { if [ -e "$1/Scripts/python.exe" ]; then echo "$1/Scripts/python.exe"; else echo "$1/bin/python"; fi; }

system_python() {
  for candidate in python3 python; do
    if "$candidate" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "::error::edgelint needs Python 3.10 or newer on PATH; run actions/setup-python first" >&2
  exit 2
}

# In the action's own folder no configuration of the pull request's is read, and Git Bash leaves the paths alone.
pip_install() { (cd "$package" && "$1" -I -m pip install --quiet --disable-pip-version-check "$2"); }
uv() { (cd "$package" && "$(python_in "$base")" -I -m uv "$@"); }

# The runner's own if ExecuTorch supports it, else another that is installed, else uv's download.
python_within() {
  uv python find --system --python-preference system "$1" 2>/dev/null ||
    { uv python install --no-bin "$1" >&2 && uv python find --system "$1"; }
}

install_edgelint() {
  [ -d "$1" ] || "$2" -I -m venv "$1"
  if [[ "${EDGELINT_FIX:-}" == [Tt][Rr][Uu][Ee] ]]; then
    pip_install "$(python_in "$1")" ".[numpy]"
  else
    pip_install "$(python_in "$1")" .
  fi
}

case "$1" in
  prepare)
    python="$(system_python)"
    install_edgelint "$base" "$python"
    wanted="$("$(python_in "$base")" -I -m edgelint.cli.action.requirements)"
    if [ -n "$wanted" ]; then
      pip_install "$(python_in "$base")" uv
      python_within "${wanted##*# python }" >"$for_torch"
      echo "$wanted" | uv pip compile - --quiet --python "$(<"$for_torch")" --no-header --no-annotate --no-cache -o "$lock"
      # Every version that will be installed is in the key, so a new release makes a new cache.
      echo "torch=$(cksum <"$lock" | tr ' ' -)" >>"$GITHUB_OUTPUT"
    fi
    ;;
  install-torch)
    install_edgelint "$base$EDGELINT_WITH_TORCH" "$(<"$for_torch")"
    uv pip install --quiet --python "$(python_in "$base$EDGELINT_WITH_TORCH")" --requirement "$lock"
    ;;
  check)
    "$(python_in "$base$EDGELINT_WITH_TORCH")" -I -m edgelint.cli.action
    ;;
esac
