# Runs Codex on the folder that --workspace names. image.yaml makes its image.
name: codex
image: codex
memory: 1GiB
disk: 2GiB
env:
  GOAL: Say what this project does.
use: [openai]
steps:
  - name: codex
    run: codex exec --skip-git-repo-check "$GOAL"
