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
extras=""
is_true() { [[ "$1" == [Tt][Rr][Uu][Ee] ]]; }
if is_true "${EDGELINT_LOWER:-}" || { is_true "$EDGELINT_VERIFY" && is_true "$EDGELINT_FIX"; }; then
  environment="$environment-torch"
  extras="[torch]"
fi

[ -d "$environment" ] || "$candidate" -I -m venv "$environment"
python="$environment/bin/python"
[ -e "$python" ] || python="$environment/Scripts/python.exe"
# The extra follows a relative path, which Git Bash leaves alone on Windows.
(cd "$package" && "$python" -I -m pip install --quiet --disable-pip-version-check ".$extras")

"$python" -I -m edgelint.cli.action
