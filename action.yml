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
    description: generic, portable, xnnpack, qnn, ethos-u, vulkan or coreml. By default, the configuration's
    default: ""
  executorch:
    description: The release of ExecuTorch that will lower and run the models. By default, the configuration's
    default: ""
  kernel-libraries:
    description: The kernel libraries that the app links, with commas between. By default, the configuration's
    default: ""
  lower:
    description: Install torch and ExecuTorch, and really lower, load and run each model
    default: "false"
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
    description: Apply the safe fixes to the checked-out files
    default: "false"
  rounding-fixes:
    description: With fix, also apply the fixes that change inference only by rounding. By default, as the configuration says
    default: ""
  unsafe-fixes:
    description: With fix, apply the unsafe fixes too. By default, as the configuration says
    default: ""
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
    description: The category of the upload, to tell several runs apart
    default: edgelint

outputs:
  sarif-file:
    description: The path of the SARIF report
    value: ${{ steps.check.outputs.sarif-file }}
  found:
    description: How many findings remain
    value: ${{ steps.check.outputs.found }}
  fixed:
    description: How many fixes were written
    value: ${{ steps.check.outputs.fixed }}

runs:
  using: composite
  steps:
    - name: Check the models
      id: check
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"
      env:
        EDGELINT_PATHS: ${{ inputs.paths }}
        EDGELINT_TARGET: ${{ inputs.target }}
        EDGELINT_EXECUTORCH: ${{ inputs.executorch }}
        EDGELINT_KERNEL_LIBRARIES: ${{ inputs.kernel-libraries }}
        EDGELINT_LOWER: ${{ inputs.lower }}
        EDGELINT_CONFIG: ${{ inputs.config }}
        EDGELINT_BASELINE: ${{ inputs.baseline }}
        EDGELINT_FAIL_ON: ${{ inputs.fail-on }}
        EDGELINT_FIX: ${{ inputs.fix }}
        EDGELINT_ROUNDING_FIXES: ${{ inputs.rounding-fixes }}
        EDGELINT_UNSAFE_FIXES: ${{ inputs.unsafe-fixes }}
        EDGELINT_VERIFY: ${{ inputs.verify }}
        EDGELINT_PYTHON: ${{ inputs.python }}
        EDGELINT_UPLOAD_SARIF: ${{ inputs.upload-sarif }}

    - name: Upload the findings
      if: inputs.upload-sarif == 'true'
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.check.outputs.sarif-file }}
        category: ${{ inputs.category }}

    - name: Fail on findings
      if: steps.check.outputs.exit-code != '0'
      shell: bash
      run: exit "$EXIT_CODE"
      env:
        EXIT_CODE: ${{ steps.check.outputs.exit-code }}
