# Runs Codex on a clone, and lets it propose a push. Put your repository in place of acme/shop.
name: codex-push
image: codex
memory: 1GiB
disk: 2GiB
env:
  GOAL: Fix the typo in README.md, commit, and push that as the branch agent/typo.
use: [openai]
grants:
  - write: https://github.com/acme/shop
    api: git
    branches: [agent/*]
    secret: GITHUB_TOKEN
steps:
  - name: clone
    run: git clone -c user.name=Codex -c user.email=codex@hutch.invalid https://github.com/acme/shop
  - name: codex
    run: codex exec --cd shop "$GOAL"
