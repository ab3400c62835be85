# docker compose up, then: docker compose exec api segserve keys show
# Settings and scaling: docs/operations.md

name: segserve

x-image: &image
  image: segserve:local
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-segserve: &segserve
  <<: *image
  entrypoint: [sh, -c, '. /secrets/env && exec "$$@"', "--"]
  environment:
    SEGSERVE_HOME: /state
    SEGSERVE_DATA_ROOT: /data
    SEGSERVE_URL: http://127.0.0.1:8000 # for the command line, inside the api container
    SEGSERVE_API_KEY: ${SEGSERVE_API_KEY:-}
    SEGSERVE_ALLOWED_HOSTS: api,${SEGSERVE_ALLOWED_HOSTS:-}
    SEGSERVE_CORS_ORIGINS: ${SEGSERVE_CORS_ORIGINS:-}
    SEGSERVE_DEVICE: ${SEGSERVE_DEVICE:-auto}
    SEGSERVE_LOG_FORMAT: ${SEGSERVE_LOG_FORMAT:-text}
    SEGSERVE_WEIGHTS_DIR: ${SEGSERVE_WEIGHTS_DIR:-}
    SEGSERVE_LEASE_S: ${SEGSERVE_LEASE_S:-}
    SEGSERVE_SEGMENT_TIMEOUT_S: ${SEGSERVE_SEGMENT_TIMEOUT_S:-}
    SEGSERVE_MAX_JSON_BYTES: ${SEGSERVE_MAX_JSON_BYTES:-}
    SEGSERVE_MAX_IMAGE_BYTES: ${SEGSERVE_MAX_IMAGE_BYTES:-}
    SEGSERVE_MAX_UPLOAD_BYTES: ${SEGSERVE_MAX_UPLOAD_BYTES:-}
    SEGSERVE_MAX_QUEUED_JOBS: ${SEGSERVE_MAX_QUEUED_JOBS:-}
    SEGSERVE_MAX_QUEUED_REQUESTS: ${SEGSERVE_MAX_QUEUED_REQUESTS:-}
    SEGSERVE_MAX_QUEUED_BYTES: ${SEGSERVE_MAX_QUEUED_BYTES:-}
    SEGSERVE_MAX_LOADED_MODELS: ${SEGSERVE_MAX_LOADED_MODELS:-}
    SEGSERVE_MAX_CACHE_BYTES: ${SEGSERVE_MAX_CACHE_BYTES:-}
  volumes:
    - secrets:/secrets:ro
    - state:/state
    - ${SEGSERVE_DATA_ROOT:-./datasets}:/data:ro
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  restart: unless-stopped
  # Longer than a trainer has to save its checkpoint.
  stop_grace_period: 45s

x-health: &health
  interval: 30s
  timeout: 20s
  retries: 3
  start_period: 2m
  start_interval: 2s

x-worker: &worker
  <<: *segserve
  healthcheck:
    <<: *health
    test: [CMD-SHELL, ". /secrets/env && segserve worker-alive"]

services:
  # Builds the image, and generates the passwords at first start.
  secrets:
    <<: *image
    pull_policy: build
    build: {context: ., dockerfile: Dockerfile.gpu}
    volumes:
      - secrets:/secrets
    command:
      - sh
      - -ec
      - |
        cd /secrets
        for name in postgres redis; do
          test -s $$name || python -c 'import secrets; print(secrets.token_hex(24))' > $$name
        done
        cat > env.new <<END
        export SEGSERVE_DATABASE_URL=postgresql+psycopg://segserve:$$(cat postgres)@postgres:5432/segserve
        export SEGSERVE_BROKER_URL=redis://:$$(cat redis)@redis:6379/0
        END
        mv env.new env

  postgres:
    image: docker.io/library/postgres:17-alpine
    environment:
      POSTGRES_USER: segserve
      POSTGRES_DB: segserve
      POSTGRES_PASSWORD_FILE: /secrets/postgres
    volumes:
      - secrets:/secrets:ro
      - postgres:/var/lib/postgresql/data
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      # Over TCP, because the image's set-up server listens only on a socket.
      test: [CMD-SHELL, pg_isready --host 127.0.0.1 --port 5432 --username segserve]
    shm_size: 256mb
    restart: unless-stopped

  # No persistence: it holds uploaded images, and the database owns every job.
  redis:
    image: docker.io/library/redis:7.2-alpine
    user: redis
    command:
      - sh
      - -c
      - >-
        exec redis-server --port 6379 --requirepass "$$(cat /secrets/redis)" --save '' --appendonly no
        --maxmemory ${SEGSERVE_REDIS_MEMORY:-2gb} --maxmemory-policy noeviction
    volumes:
      - secrets:/secrets:ro
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, 'REDISCLI_AUTH=$$(cat /secrets/redis) redis-cli -p 6379 ping | grep -q PONG']
    restart: unless-stopped

  migrate:
    <<: *segserve
    command: [segserve, migrate]
    depends_on:
      postgres: {condition: service_healthy}
    restart: "no"

  api:
    <<: *segserve
    command: [segserve, api, --host, 0.0.0.0, --port, "8000"]
    ports:
      - ${SEGSERVE_BIND:-127.0.0.1}:${SEGSERVE_PORT:-8000}:8000
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  worker-train:
    <<: *worker
    command: [segserve, worker, --queue, train]
    shm_size: 2gb

  worker-infer:
    <<: *worker
    command: [segserve, worker, --queue, infer]

  worker-data:
    <<: *worker
    command: [segserve, worker, --queue, data]

volumes:
  secrets:
  state:
  postgres:
