version: "2"
run:
  tests: true
linters:
  default: standard
  enable:
    - errorlint
    - lll
    - misspell
    - nilerr
    - unconvert
    - unparam
    - wastedassign
  settings:
    lll: {line-length: 160, tab-width: 4}
    misspell:
      ignore-rules: [cancelled, cancelling, mosquitto]
  exclusions:
    presets:
      - std-error-handling # unchecked Close and Fprint; files that are written check theirs
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
