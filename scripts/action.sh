#!/usr/bin/env bash
# Installs edgelint from the action's own checkout into a private environment, and runs it.
# Python is always given -I: the working directory is a pull request, and must not be imported from.
set -euo pipefail

for candidate in python3 python ""; do
  if [ -z "$candidate" ]; then
    echo "::error::edgelint needs Python 3.10 or newer on PATH; run actions/setup-python first"
    exit 2
  fi
  if "$candidate" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
    break
  fi
done

package="$(dirname "$(dirname "${BASH_SOURCE[0]//\\//}")")"
environment="$RUNNER_TEMP/edgelint-environment"
is_true() { [[ "$1" == [Tt][Rr][Uu][Ee] ]]; }
needs_torch() {
  is_true "${EDGELINT_LOWER:-}" || is_true "${EDGELINT_AS_EDGE:-}" ||
    { is_true "${EDGELINT_VERIFY:-}" && is_true "${EDGELINT_FIX:-}"; }
}
if needs_torch; then environment="$environment-torch"; fi

[ -d "$environment" ] || "$candidate" -I -m venv "$environment"
python="$environment/bin/python"
[ -e "$python" ] || python="$environment/Scripts/python.exe"
# A release such as 2.13 stands for its newest patch.
pinned() { case "$2" in "") echo "$1" ;; *.*.*) echo "$1==$2" ;; *) echo "$1==$2.*" ;; esac; }
(
  # From here no configuration of the pull request's is read, and Git Bash leaves the paths alone.
  cd "$package"
  if is_true "${EDGELINT_FIX:-}"; then wanted=".[numpy]"; else wanted=.; fi
  "$python" -I -m pip install --quiet --disable-pip-version-check "$wanted"
  if needs_torch; then
    # pip would take the CUDA build of torch, several GB. uv knows where the CPU build is.
    "$python" -I -m pip install --quiet --disable-pip-version-check uv
    "$python" -I -m uv pip install --quiet --python "$python" --torch-backend cpu \
      --cache-dir "$RUNNER_TEMP/edgelint-downloads" \
      "$(pinned torch "${EDGELINT_TORCH:-}")" "$(pinned executorch "${EDGELINT_EXECUTORCH:-}")"
  fi
)

"$python" -I -m edgelint.cli.action
