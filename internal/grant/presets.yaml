# The grants that `use:` stands for.
presets:
  pypi:
    - read: https://pypi.org/**
    - read: https://files.pythonhosted.org/**

  npm:
    - read: https://registry.npmjs.org/**
    - read: POST https://registry.npmjs.org/-/npm/v1/security/**   # npm audit
    - read: https://registry.yarnpkg.com/**

  apt:
    - read: http://deb.debian.org/**
    - read: https://deb.debian.org/**
    - read: http://security.debian.org/**
    - read: https://security.debian.org/**
    - read: http://archive.ubuntu.com/**
    - read: https://archive.ubuntu.com/**
    - read: http://*.archive.ubuntu.com/**
    - read: http://security.ubuntu.com/**
    - read: https://security.ubuntu.com/**
    - read: http://ports.ubuntu.com/**
    - read: https://ports.ubuntu.com/**

  github:
    - {read: "https://api.github.com/**", secret: GITHUB_TOKEN}
    # A write line for /** would make GraphQL queries writes, so /graphql is left out of these.
    - {write: "https://api.github.com/*/*/**", secret: GITHUB_TOKEN}
    - {write: "https://api.github.com/gists", secret: GITHUB_TOKEN}
    - {write: "https://api.github.com/notifications", secret: GITHUB_TOKEN}
    - {write: "https://api.github.com/user", secret: GITHUB_TOKEN}
    - {write: "https://api.github.com/graphql", api: graphql, secret: GITHUB_TOKEN}
    - {write: "https://github.com/**", api: git, secret: GITHUB_TOKEN}
    - {write: "https://uploads.github.com/**", secret: GITHUB_TOKEN}
    - {read: "https://raw.githubusercontent.com/**", secret: GITHUB_TOKEN}
    # Downloads are redirected to these with a signed URL.
    - read: https://codeload.github.com/**
    - read: https://objects.githubusercontent.com/**
    - read: https://release-assets.githubusercontent.com/**

  anthropic:
    - {read: "POST https://api.anthropic.com/v1/messages", api: anthropic, secret: ANTHROPIC_API_KEY}
    - {read: "POST https://api.anthropic.com/v1/messages/count_tokens", api: anthropic, secret: ANTHROPIC_API_KEY}
    - {read: "https://api.anthropic.com/v1/models/**", secret: ANTHROPIC_API_KEY}

  openai:
    - {read: "POST https://api.openai.com/v1/chat/completions", api: openai, secret: OPENAI_API_KEY}
    - {read: "POST https://api.openai.com/v1/completions", api: openai, secret: OPENAI_API_KEY}
    - {read: "POST https://api.openai.com/v1/responses", api: openai, secret: OPENAI_API_KEY}
    - {read: "POST https://api.openai.com/v1/responses/compact", api: openai, secret: OPENAI_API_KEY}
    - {read: "POST https://api.openai.com/v1/embeddings", api: openai, secret: OPENAI_API_KEY}
    - {read: "POST https://api.openai.com/v1/moderations", api: openai, secret: OPENAI_API_KEY}
    - {read: "https://api.openai.com/v1/models/**", secret: OPENAI_API_KEY}

# The hosts that do not take their secret as a bearer token.
forms:
  api.anthropic.com: {header: x-api-key}
  github.com: {basic: x-access-token}
