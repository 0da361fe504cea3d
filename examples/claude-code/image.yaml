# Makes the image for task.yaml. Add a step for each tool that your project needs.
name: claude-code-image
image: node:22
memory: 1GiB
disk: 2GiB
use: [npm]
steps:
  - name: install
    # /tmp is not kept, so npm's cache stays out of the image.
    run: npm install --global --cache /tmp/npm --no-audit --no-update-notifier @anthropic-ai/claude-code@2.1.358
