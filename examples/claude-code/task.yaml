# Runs Claude Code on the folder that --workspace names. image.yaml makes its image.
name: claude-code
image: claude-code
memory: 1GiB
disk: 2GiB
env:
  GOAL: Say what this project does.
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1   # no telemetry, error reports or update checks
use: [anthropic]
steps:
  - name: claude
    # The VM is the sandbox, so any edit and any command may go ahead. The web is not granted.
    run: >-
      claude --permission-mode acceptEdits --allowed-tools Bash --disallowed-tools WebSearch WebFetch
      --print "$GOAL"
