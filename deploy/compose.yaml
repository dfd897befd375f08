# The service, its workers, Redis, Prometheus and Grafana on one machine. docs/cluster.md has the steps.
name: greenline

x-node: &node
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  shm_size: 2gb # Ray's object store

services:
  head:
    <<: *node
    command: [head, --allow-host, head, --sandbox, require]
    ports: ["${GREENLINE_LISTEN:-127.0.0.1}:8765:8765"]
    environment:
      RAY_AUTH_TOKEN: &ray-token ${RAY_AUTH_TOKEN:?set it to a long random string}
      GREENLINE_TOKEN: ${GREENLINE_TOKEN:?set it to a long random string}
      GREENLINE_BUS: redis://:${REDIS_PASSWORD:?set it to a long random string}@redis:6379
      # These come from your shell if they are set there. Workers get the keys from the head.
      GREENLINE_MODEL:
      GREENLINE_WORKERS:
      ANTHROPIC_API_KEY:
      ANTHROPIC_AUTH_TOKEN:
      ANTHROPIC_BASE_URL:
      ANTHROPIC_BEDROCK_MANTLE_BASE_URL:
      ANTHROPIC_CUSTOM_HEADERS:
      ANTHROPIC_FOUNDRY_API_KEY:
      ANTHROPIC_FOUNDRY_BASE_URL:
      ANTHROPIC_FOUNDRY_RESOURCE:
      ANTHROPIC_VERTEX_BASE_URL:
      ANTHROPIC_VERTEX_PROJECT_ID:
      ANTHROPIC_WORKSPACE_ID:
      AWS_BEARER_TOKEN_BEDROCK:
      AWS_DEFAULT_REGION:
      AWS_REGION:
      AZURE_OPENAI_API_KEY:
      AZURE_OPENAI_ENDPOINT:
      CLOUDSDK_AUTH_ACCESS_TOKEN:
      CLOUD_ML_REGION:
      DEEPSEEK_API_KEY:
      GEMINI_API_KEY:
      GOOGLE_API_KEY:
      GOOGLE_CLOUD_LOCATION:
      GOOGLE_CLOUD_PROJECT:
      GOOGLE_GEMINI_BASE_URL:
      GOOGLE_VERTEX_BASE_URL:
      GROQ_API_KEY:
      LLAMA_API_KEY:
      MISTRAL_API_KEY:
      OLLAMA_API_KEY:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      OPENAI_ORG_ID:
      OPENAI_PROJECT_ID:
      OPENROUTER_API_KEY:
      VLLM_API_KEY:
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8765/health"]
      interval: 10s
      start_period: 60s
    depends_on:
      redis: { condition: service_healthy }

  worker:
    <<: *node
    command: [worker, "head:6379"]
    environment:
      RAY_AUTH_TOKEN: *ray-token
    # Bubblewrap makes namespaces and mounts /proc, which Docker's default profiles forbid.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    volumes: [/cache] # one for each worker; nothing in it needs to last
    deploy: { replicas: 2 }
    depends_on: [head]

  redis:
    image: redis:7.4
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
    volumes: ["log:/data"]

  prometheus:
    extends: { file: monitoring/compose.yaml, service: prometheus }

  grafana:
    extends: { file: monitoring/compose.yaml, service: grafana }

configs:
  targets:
    content: |
      - targets: ["head:8765"]

volumes:
  log:
  samples:
