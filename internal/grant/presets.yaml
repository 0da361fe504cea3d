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
    - read: https://github-cloud.githubusercontent.com/**   # LFS objects
    - read: https://github-cloud.s3.amazonaws.com/**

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

# These are for servers of your own, so `use:` gives the URL and any secret: [prometheus https://prom.lan:9090 PROM_TOKEN].
own_servers:
  prometheus:
    - read: GET,POST https://SERVER/api/v1/query
    - read: GET,POST https://SERVER/api/v1/query_range
    - read: GET,POST https://SERVER/api/v1/query_exemplars
    - read: GET,POST https://SERVER/api/v1/format_query
    - read: GET,POST https://SERVER/api/v1/series
    - read: GET,POST https://SERVER/api/v1/labels
    - read: https://SERVER/api/v1/label/*/values
    - read: https://SERVER/api/v1/metadata
    - read: https://SERVER/api/v1/targets/**
    - read: https://SERVER/api/v1/rules
    - read: https://SERVER/api/v1/alerts
    - read: https://SERVER/api/v1/status/buildinfo

  loki:
    - read: GET,POST https://SERVER/loki/api/v1/query
    - read: GET,POST https://SERVER/loki/api/v1/query_range
    - read: GET,POST https://SERVER/loki/api/v1/series
    - read: GET,POST https://SERVER/loki/api/v1/labels
    - read: GET,POST https://SERVER/loki/api/v1/label/*/values
    - read: GET,POST https://SERVER/loki/api/v1/index/stats
    - read: GET,POST https://SERVER/loki/api/v1/index/volume*
    - read: GET,POST https://SERVER/loki/api/v1/patterns
    - read: https://SERVER/loki/api/v1/status/buildinfo

  grafana:
    - read: https://SERVER/api/health
    - read: https://SERVER/api/search
    - read: https://SERVER/api/folders/**
    - read: https://SERVER/api/dashboards/uid/*
    - read: https://SERVER/api/annotations
    - read: https://SERVER/api/datasources
    - read: https://SERVER/api/datasources/uid/*
    - read: https://SERVER/api/prometheus/grafana/api/v1/*   # alerts and their rules
    # Queries to Prometheus and Loki. /api/ds/query is left out, since it runs any SQL on a data source that takes SQL.
    - read: GET,POST https://SERVER/api/datasources/proxy/uid/*/api/v1/query*
    - read: GET,POST https://SERVER/api/datasources/proxy/uid/*/api/v1/series
    - read: GET,POST https://SERVER/api/datasources/proxy/uid/*/api/v1/labels
    - read: https://SERVER/api/datasources/proxy/uid/*/api/v1/label/*/values
    - read: https://SERVER/api/datasources/proxy/uid/*/loki/api/v1/query*
    - read: https://SERVER/api/datasources/proxy/uid/*/loki/api/v1/labels
    - read: https://SERVER/api/datasources/proxy/uid/*/loki/api/v1/label/*/values

# The hosts that do not take their secret as a bearer token.
forms:
  api.anthropic.com: {header: x-api-key}
  github.com: {basic: x-access-token}
