name: update-openapi-spec

on:
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:
    inputs:
      commit:
        description: Full commit id of the spec to pin (empty for the latest)
        required: false

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}

defaults:
  run:
    shell: bash

jobs:
  # Runs code made from upstream's document, so it has no write access.
  regenerate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    outputs:
      changed: ${{ steps.update.outputs.changed }}
      checks: ${{ steps.checks.outcome }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Move the pin and regenerate
        id: update
        env:
          COMMIT: ${{ inputs.commit }}
        run: |
          mkdir "$RUNNER_TEMP/update"
          make -C py .venv/.installed-dev
          py/.venv/bin/python py/scripts/update-openapi-spec.py --commit="$COMMIT" --report="$RUNNER_TEMP/update/report.md"
          if [ -f "$RUNNER_TEMP/update/report.md" ]; then
            git add --all
            git diff --cached --binary > "$RUNNER_TEMP/update/change.patch"
            echo changed=true >> "$GITHUB_OUTPUT"
          fi
      - uses: actions/upload-artifact@v4
        if: steps.update.outputs.changed
        with:
          name: update
          path: ${{ runner.temp }}/update
      - name: Check the result
        id: checks
        if: steps.update.outputs.changed
        continue-on-error: true
        run: make -C py check-api-client-codegen lint test

  pull-request:
    needs: regenerate
    if: needs.regenerate.outputs.changed
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: write
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          name: update
          path: ${{ runner.temp }}/update
      - name: Open a pull request, as a draft if a check failed
        env:
          GH_TOKEN: ${{ github.token }}
          CHECKS: ${{ needs.regenerate.outputs.checks }}
        run: |
          git apply --index "$RUNNER_TEMP/update/change.patch"
          # Named after the document, so that one spec gets one pull request and a reviewer's commits are never overwritten.
          branch="update-openapi-spec/$(jq --raw-output '.spec.sha256[:12]' openapi/config.json)"
          if [ -n "$(gh pr list --head "$branch" --state all --json number --jq '.[].number')" ]; then
            echo "This spec already has a pull request, from $branch."
            exit 0
          fi
          git switch --create "$branch"
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message 'Update the OpenAPI spec' --message 'Upstream changed the document that the client is generated from.'
          git push origin "$branch"
          draft=()
          [ "$CHECKS" = success ] || draft=(--draft)
          gh pr create --head "$branch" --title 'Update the OpenAPI spec' --body-file "$RUNNER_TEMP/update/report.md" "${draft[@]}"
          # A push made with the workflow's own token starts no workflow.
          gh workflow run checks.yaml --ref "$branch"
