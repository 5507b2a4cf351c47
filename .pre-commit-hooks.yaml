# Files are matched by extension, because `types: [binary]` would skip a Git LFS pointer.
# With `args: [--rounding-fixes]`, edgelint-fix also needs `additional_dependencies: [numpy]`.
# One process takes them all, and uses the cores by itself.
- id: edgelint
  name: edgelint
  description: Lint PyTorch and ExecuTorch model files
  entry: edgelint check --no-fix --hide-unused-silences
  language: python
  files: (?i)\.(pt2|pte|bpte|ptd|etrecord)$
  exclude: (^|/)\._[^/]*$
  require_serial: true
  verbose: true

- id: edgelint-fix
  name: edgelint --fix
  description: Apply edgelint's safe fixes to .pt2 and .pte files
  entry: edgelint check --fix --hide-unused-silences
  language: python
  files: (?i)\.(pt2|pte|bpte|ptd|etrecord)$
  exclude: (^|/)\._[^/]*$
  require_serial: true
  verbose: true

- id: edgelint-python
  name: edgelint (Python models)
  description: Export and lint the configuration's python-models, in your own environment
  entry: edgelint check --python-models --hide-unused-silences
  language: system
  files: \.(py|toml)$
  pass_filenames: false
  verbose: true
