name: agent
image: python
timeout: 15m
env:
  OPENAI_BASE_URL: https://api.openai.com/v1
  MODEL: gpt-4.1-mini
  GOAL: Read https://api.github.com/repos/acme/shop/issues/1, and give that issue a fitting label.
inputs: [agent.py]
grants:
  - read: POST https://api.openai.com/v1/chat/completions
    api: openai
    secret: OPENAI_API_KEY
  - read: https://api.github.com/repos/acme/shop/issues/**
    secret: GITHUB_TOKEN
  - write: https://api.github.com/repos/acme/shop/**
    secret: GITHUB_TOKEN
steps:
  - name: agent
    run: python3 agent.py "$GOAL"
