# POSTGRES_PASSWORD=... AFTERWORD_MODEL=openai/gpt-4o-mini OPENAI_API_KEY=... docker compose up --scale worker=2
x-afterword: &afterword
  build: .
  environment:
    AFTERWORD_DATABASE_URL: postgresql://afterword@postgres/afterword
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    AFTERWORD_REDIS_URL: redis://redis
    AFTERWORD_MODEL: ${AFTERWORD_MODEL:?name a model}
    OPENAI_API_KEY:
    ANTHROPIC_API_KEY:

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: afterword
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U afterword
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: redis-server --appendonly yes
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]

  release:
    <<: *afterword
    command: migrate
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *afterword
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      release: {condition: service_completed_successfully}
      redis: {condition: service_started}
    healthcheck:
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/ready')"
      start_period: 30s

  # Make its first key with: docker compose run --rm web keys create my-app
  web:
    <<: *afterword
    command: serve --host 0.0.0.0
    restart: unless-stopped
    ports: ["127.0.0.1:8642:8642"]
    depends_on:
      release: {condition: service_completed_successfully}
      redis: {condition: service_started}
    healthcheck:
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:8642/health')"
      start_period: 30s

volumes:
  postgres:
  redis:
