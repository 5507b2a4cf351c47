# Sourced by the other scripts. Run from the repository's root.
# use_environment FOLDER PYTHON [PIP ARGUMENT...] puts a virtual environment first on PATH,
# and installs into it whenever what it should hold has changed.
use_environment() {
  local folder="$1" python="$2" programs="$1/bin" wanted
  shift 2
  if [[ "$OSTYPE" == msys* || "$OSTYPE" == cygwin* ]]; then programs="$folder/Scripts"; fi
  wanted="$({ echo "$PWD $*"; cat pyproject.toml requirements-dev.txt; } | cksum)"
  if [ "$(cat "$folder/installed" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing into $folder" >&2
    [ -x "$programs/python" ] || "$python" -m venv "$folder"
    "$programs/python" -m pip install --quiet --disable-pip-version-check --editable . "$@" >&2
    echo "$wanted" >"$folder/installed"
  fi
  # pip compiles what it copies, and an editable install is not copied.
  "$programs/python" -m compileall -q linter passes
  PATH="$PWD/$programs:$PATH"
}

use_development_environment() {
  use_environment .venv "${PYTHON:-python3}" --requirement requirements-dev.txt
}
