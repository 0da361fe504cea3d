# Runs Claude Code on the folder that --workspace names. image.yaml makes its image.
name: claude-code
image: claude-code
memory: 1GiB
disk: 2GiB
env:
  GOAL: Say what this project does.
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1   # no telemetry, error reports or update checks
use: [anthropic]
grants:
  # Claude Code asks for the settings and limits that your organisation has set for it.
  - read: https://api.anthropic.com/api/claude_code/settings
    secret: ANTHROPIC_API_KEY
  - read: https://api.anthropic.com/api/claude_code/policy_limits
    secret: ANTHROPIC_API_KEY
  # Without --print, as under hutch shell, it does not start unless these answer.
  - read: https://api.anthropic.com/api/hello
  - read: https://platform.claude.com/v1/oauth/hello
steps:
  - name: claude
    # The VM is the sandbox, so any edit and any command may go ahead. The web is not granted.
    run: >-
      claude --permission-mode acceptEdits --allowed-tools Bash --disallowed-tools WebSearch WebFetch
      --print "$GOAL"
