name: local-agent
image: python
timeout: 15m
env:
  OPENAI_BASE_URL: http://infer.hutch/v1
  MODEL: chat
  GOAL: "Call shell: uname -s"
inputs: [agent.py]
grants:
  - infer: chat
steps:
  - name: agent
    run: python3 agent.py "$GOAL"
