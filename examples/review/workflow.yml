# A GitHub Actions workflow that reviews cluster.yaml in each pull request. It needs no key and no
# access to Google Cloud. Save it as .github/workflows/bootpack.yml.
name: Review the start-up scripts
on:
  pull_request:
  # Code scanning finds a pull request's new alerts by comparing with a run on its base branch.
  push:
    branches: [main]

env:
  # The .deb that release/build makes, and its SHA-256. They are written here because a pull
  # request from a fork gets no repository variables.
  PACKAGE: https://downloads.example/bootpack.deb
  PACKAGE_SHA256: replace-with-the-output-of-sha256sum

permissions:
  actions: read
  contents: read
  security-events: write

jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
      - name: Install bootpack
        run: |
          curl -fsSL "$PACKAGE" -o /tmp/bootpack.deb
          echo "$PACKAGE_SHA256  /tmp/bootpack.deb" | sha256sum --check
          sudo dpkg -i /tmp/bootpack.deb
      - name: Show what changes
        if: github.event_name == 'pull_request'
        # What is checked out is a merge, whose first parent is the base branch.
        run: |
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^1
          test -e "$RUNNER_TEMP/base/cluster.yaml" || echo 'runners: []' >"$RUNNER_TEMP/base/cluster.yaml"
          bootpack diff "$RUNNER_TEMP/base/cluster.yaml" cluster.yaml --markdown >>"$GITHUB_STEP_SUMMARY"
      - name: Check the spec
        if: ${{ !cancelled() }}
        run: bootpack check cluster.yaml --strict
      - name: Look for risks
        if: ${{ !cancelled() }}
        run: bootpack inspect cluster.yaml --sarif --fail-on error >findings.sarif
      # A private repository needs a paid plan for this step. Without one, delete the step, and
      # drop `--sarif` and the redirection above to have the findings in the log.
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() }}
        with:
          sarif_file: findings.sarif
