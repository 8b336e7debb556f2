name: Install openreg
description: Installs openreg for the torch that the job has, and caches the wheel.

inputs:
  python:
    description: The interpreter that has torch.
    default: python

outputs:
  cache-hit:
    description: Whether the wheel came from the cache.
    value: ${{ steps.cache.outputs.cache-hit }}

runs:
  using: composite
  steps:
    - id: key
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        key=$("$GITHUB_ACTION_PATH/tools/wheels/cache-key.sh")
        echo "key=$key" >> "$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache/restore@v5
      with:
        key: ${{ steps.key.outputs.key }}
        path: ${{ runner.temp }}/${{ steps.key.outputs.key }}
    - shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        FOLDER: ${{ runner.temp }}/${{ steps.key.outputs.key }}
      run: '"$GITHUB_ACTION_PATH/tools/wheels/install.sh" "$FOLDER"'
    # Now, since a job whose tests fail would save nothing at its end.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        key: ${{ steps.key.outputs.key }}
        path: ${{ runner.temp }}/${{ steps.key.outputs.key }}
