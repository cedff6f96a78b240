version: "2"
run:
  build-tags: [e2e, soak, bench, conformance]
linters:
  default: standard
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
