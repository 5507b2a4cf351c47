name: edgelint
description: Lint the PyTorch and ExecuTorch models in a repository
branding:
  icon: cpu
  color: orange

inputs:
  paths:
    description: Models, folders or globs, one a line
    default: "."
  target:
    description: One or more targets, such as xnnpack or coreml+xnnpack, with commas between. By default, the configuration's
    default: ""
  executorch:
    description: The release of ExecuTorch that will lower and run the models. By default, the configuration's
    default: ""
  recipe:
    description: How the models will be lowered, which is default, backend or llm. By default, the configuration's
    default: ""
  runtime:
    description: The files that show what the app links, one a line. By default, the configuration's
    default: ""
  kernel-libraries:
    description: The kernel libraries that the app links, with commas between. By default, the configuration's
    default: ""
  lower:
    description: Install torch and ExecuTorch, and really lower, load and run each model
    default: "false"
  profile:
    description: Install torch and ExecuTorch, and measure each model's time. With since, also how far its outputs have moved
    default: "false"
  inputs:
    description: An .npz or safetensors file of real inputs, for lower, profile and verify. By default, the configuration's
    default: ""
  will-quantize:
    description: The float models will go through their target's quantizer. By default, as the configuration says
    default: ""
  as-edge:
    description: Install torch and ExecuTorch, and report on each model as to_edge would leave it. By default, as the configuration says
    default: ""
  torch:
    description: The release of torch to install for verify, lower, profile and as-edge. By default, the one that the release of ExecuTorch was made for
    default: ""
  since:
    description: A revision to compare with, which the action fetches, or auto for the pull request's base
    default: ""
  comment:
    description: Keep one comment up to date on the pull request, which needs pull-requests write permission
    default: "false"
  github-token:
    description: For the comment, and for fetching where the checkout kept no credentials
    default: ${{ github.token }}
  html-artifact:
    description: The name of an artifact in which to keep the report as a page. Not on GitHub Enterprise Server
    default: ""
  config:
    description: A configuration file. By default, the nearest above each model
    default: ""
  baseline:
    description: A file of accepted findings. By default, the configuration's
    default: ""
  fail-on:
    description: note, warning or error. By default, the configuration's, or else warning
    default: ""
  fix:
    description: Apply the safe fixes to the checked-out .pt2 and .pte files
    default: "false"
  rounding-fixes:
    description: With fix, also apply the fixes that change inference only by rounding. By default, as the configuration says
    default: ""
  unsafe-fixes:
    description: With fix, apply the unsafe fixes too. By default, as the configuration says
    default: ""
  relower:
    description: With fix, install torch, and recover each .pte and lower it again where that gains
    default: "false"
  verify:
    description: With fix, install torch and require each model to match its fixed form
    default: "false"
  python:
    description: The interpreter that holds your dependencies. Without it, no Python model is run
    default: ""
  upload-sarif:
    description: Upload the findings to code scanning, which needs security-events write permission
    default: "false"
  category:
    description: The category of the upload and of the comment, to tell several runs apart
    default: edgelint

outputs:
  sarif-file:
    description: The path of the SARIF report
    value: ${{ steps.check.outputs.sarif-file }}
  html-file:
    description: The path of the page, with html-artifact
    value: ${{ steps.check.outputs.html-file }}
  found:
    description: How many findings remain
    value: ${{ steps.check.outputs.found }}
  fixed:
    description: How many fixes were written
    value: ${{ steps.check.outputs.fixed }}

runs:
  using: composite
  steps:
    - name: Install edgelint
      id: prepare
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh" prepare
      env:
        EDGELINT_PATHS: ${{ inputs.paths }}
        EDGELINT_CONFIG: ${{ inputs.config }}
        EDGELINT_TARGET: ${{ inputs.target }}
        EDGELINT_EXECUTORCH: ${{ inputs.executorch }}
        EDGELINT_RUNTIME: ${{ inputs.runtime }}
        EDGELINT_TORCH: ${{ inputs.torch }}
        EDGELINT_LOWER: ${{ inputs.lower }}
        EDGELINT_PROFILE: ${{ inputs.profile }}
        EDGELINT_AS_EDGE: ${{ inputs.as-edge }}
        EDGELINT_FIX: ${{ inputs.fix }}
        EDGELINT_RELOWER: ${{ inputs.relower }}
        EDGELINT_VERIFY: ${{ inputs.verify }}
        EDGELINT_PYTHON: ${{ inputs.python }}

    - name: Restore torch
      id: restore
      if: steps.prepare.outputs.torch != ''
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/edgelint-downloads
        key: edgelint-${{ runner.os }}-${{ runner.arch }}-${{ steps.prepare.outputs.torch }}

    - name: Install torch and ExecuTorch
      if: steps.prepare.outputs.torch != ''
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh" install-torch
      env:
        EDGELINT_WITH_TORCH: ${{ steps.prepare.outputs.torch }}

    # Now, since a job that ends with findings saves no cache.
    - name: Keep torch for the next run
      if: steps.prepare.outputs.torch != '' && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/edgelint-downloads
        key: edgelint-${{ runner.os }}-${{ runner.arch }}-${{ steps.prepare.outputs.torch }}

    - name: Check the models
      id: check
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh" check
      env:
        EDGELINT_WITH_TORCH: ${{ steps.prepare.outputs.torch }}
        EDGELINT_PATHS: ${{ inputs.paths }}
        EDGELINT_TARGET: ${{ inputs.target }}
        EDGELINT_EXECUTORCH: ${{ inputs.executorch }}
        EDGELINT_RUNTIME: ${{ inputs.runtime }}
        EDGELINT_RECIPE: ${{ inputs.recipe }}
        EDGELINT_KERNEL_LIBRARIES: ${{ inputs.kernel-libraries }}
        EDGELINT_LOWER: ${{ inputs.lower }}
        EDGELINT_PROFILE: ${{ inputs.profile }}
        EDGELINT_INPUTS: ${{ inputs.inputs }}
        EDGELINT_WILL_QUANTIZE: ${{ inputs.will-quantize }}
        EDGELINT_AS_EDGE: ${{ inputs.as-edge }}
        EDGELINT_SINCE: ${{ inputs.since }}
        EDGELINT_COMMENT: ${{ inputs.comment }}
        EDGELINT_CATEGORY: ${{ inputs.category }}
        EDGELINT_GITHUB_TOKEN: ${{ inputs.github-token }}
        EDGELINT_HTML_ARTIFACT: ${{ inputs.html-artifact }}
        EDGELINT_CONFIG: ${{ inputs.config }}
        EDGELINT_BASELINE: ${{ inputs.baseline }}
        EDGELINT_FAIL_ON: ${{ inputs.fail-on }}
        EDGELINT_FIX: ${{ inputs.fix }}
        EDGELINT_ROUNDING_FIXES: ${{ inputs.rounding-fixes }}
        EDGELINT_UNSAFE_FIXES: ${{ inputs.unsafe-fixes }}
        EDGELINT_RELOWER: ${{ inputs.relower }}
        EDGELINT_VERIFY: ${{ inputs.verify }}
        EDGELINT_PYTHON: ${{ inputs.python }}
        EDGELINT_UPLOAD_SARIF: ${{ inputs.upload-sarif }}

    - name: Upload the findings
      if: inputs.upload-sarif == 'true'
      uses: github/codeql-action/upload-sarif@8aad20d150bbac5944a9f9d289da16a4b0d87c1e # v4.36.2
      with:
        sarif_file: ${{ steps.check.outputs.sarif-file }}
        category: ${{ inputs.category }}

    - name: Keep the page
      if: steps.check.outputs.keeps-the-page == 'true'
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ inputs.html-artifact }}
        path: ${{ steps.check.outputs.html-file }}

    - name: Fail on findings
      if: steps.check.outputs.exit-code != '0'
      shell: bash
      run: exit "$EXIT_CODE"
      env:
        EXIT_CODE: ${{ steps.check.outputs.exit-code }}
