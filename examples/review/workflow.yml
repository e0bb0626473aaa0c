# A GitHub Actions workflow that reviews cluster.yaml in each pull request. It needs no key and no
# access to Google Cloud. Save it as .github/workflows/bootpack.yml.
name: Review the start-up scripts
on: pull_request

permissions:
  contents: read
  security-events: write

jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - name: Install bootpack
        env:
          # A repository variable: the URL of the .deb that release/build makes.
          PACKAGE: ${{ vars.BOOTPACK_DEB }}
        run: curl -fsSL "$PACKAGE" -o /tmp/bootpack.deb && sudo dpkg -i /tmp/bootpack.deb
      - name: Show what changes
        run: bootpack diff base/cluster.yaml cluster.yaml --markdown >>"$GITHUB_STEP_SUMMARY"
      - name: Check the spec
        run: bootpack check cluster.yaml --strict
      - name: Look for risks
        if: ${{ !cancelled() }}
        run: bootpack inspect cluster.yaml --sarif --fail-on error >findings.sarif
      - uses: github/codeql-action/upload-sarif@v3
        if: ${{ !cancelled() }}
        with:
          sarif_file: findings.sarif
