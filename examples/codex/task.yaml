name: codex
image: codex
memory: 512MiB
env:
  BASE_URL: https://api.openai.com/v1
  MODEL: gpt-5-codex
  REPOSITORY: https://github.com/acme/shop
  GOAL: Fix the typo in README.md, commit, and push that as the branch agent/typo.
grants:
  - read: POST https://api.openai.com/v1/responses
    api: openai
    secret: OPENAI_API_KEY
  - read: POST https://api.openai.com/v1/responses/compact
    api: openai
    secret: OPENAI_API_KEY
  - read: https://api.openai.com/v1/models
    secret: OPENAI_API_KEY
  - write: https://github.com/acme/shop
    api: git
    branches: [agent/*]
    secret: GITHUB_TOKEN
steps:
  - name: clone
    run: git clone "$REPOSITORY" repository
  - name: codex
    # The VM is the sandbox, and hutch asks for the approvals.
    run: >-
      codex exec --cd repository --model "$MODEL" --sandbox danger-full-access
      -c approval_policy=never -c model_provider=hutch
      -c "model_providers.hutch={name='hutch', base_url='$BASE_URL', env_key='OPENAI_API_KEY'}"
      -c analytics.enabled=false -c features.plugins=false -c web_search=disabled
      "$GOAL"
