name: Submission

# pull_request_target runs the base branch's copy of this file and of the harness, so a pull request cannot change how
# it is checked. Its files are only read, its diffs run in a sandbox, and the job has no secret and no right to write.
on:
  pull_request_target:

permissions:
  contents: read

concurrency:
  group: submission-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  verify:
    # Only keepers can push a branch to this repository itself.
    if: github.event.pull_request.head.repo.full_name != github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Admit one new submission, and no change to the keepers' records
        env:
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          git fetch --no-tags origin "$COMMIT"
          .github/workflows/board.sh admit "$COMMIT"
      - if: hashFiles('incoming/*/submission.json') != ''
        uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Verify it, run its tests again and rebuild the site
        if: hashFiles('incoming/*/submission.json') != ''
        run: |
          pip install .
          .github/workflows/board.sh check --sandbox docker
          .github/workflows/board.sh site
      - if: hashFiles('incoming/*/submission.json') != ''
        uses: actions/upload-artifact@v4
        with:
          name: site-preview
          path: site
