# Makes the image for task.yaml and push.yaml. Add a step for each tool that your project needs.
name: codex-image
image: node:22
memory: 1GiB
disk: 2GiB
use: [npm]
steps:
  - name: install
    # /tmp is not kept, so npm's cache stays out of the image.
    run: npm install --global --cache /tmp/npm --no-audit --no-update-notifier @openai/codex@0.177.3
  - name: configure
    run: |
      mkdir -p ~/.codex
      cat >~/.codex/config.toml <<'END'
      # The VM is the sandbox, and hutch asks for the approvals.
      sandbox_mode = "danger-full-access"
      approval_policy = "never"

      # These would reach for hosts that are not granted.
      web_search = "disabled"
      check_for_update_on_startup = false
      analytics.enabled = false
      feedback.enabled = false
      features.plugins = false

      # A provider of this kind needs no login, and uses no WebSocket.
      model_provider = "hutch"
      model_providers.hutch = {name = "hutch", base_url = "https://api.openai.com/v1", env_key = "OPENAI_API_KEY"}
      END
