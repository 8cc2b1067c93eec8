# Three peers on ports 8700 to 8702 of one machine, to try a federation. In this folder:
#
#   docker compose build && docker compose up --detach
#   export SCHEDULER_TOKEN=$(docker compose exec -T lyon cat /setup/lyon.token)
#   scheduler-svc list peers
#   docker compose down --volumes    # deletes it all
#
# The peers can read each other's secrets, MongoDB has no password and NATS no TLS, unlike at real sites.
#
# This file has passed `docker-compose config`, and the setup script shellcheck. The script and three peers
# with these variables have been run directly, but not the health checks, and nothing under Compose.
name: scheduler

x-image: &image
  image: scheduler-svc:0.1.0
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-peer: &peer
  <<: *image
  restart: unless-stopped
  stop_grace_period: 30s
  volumes: ["setup:/setup:ro"]
  depends_on:
    setup: {condition: service_completed_successfully}
    mongo: {condition: service_healthy}
    nats: {condition: service_healthy}

services:
  mongo:
    image: mongo:8
    restart: unless-stopped
    volumes: ["mongo:/data/db"]
    healthcheck:
      test: [CMD, mongosh, --quiet, --eval, "db.runCommand({ping: 1})"]
      interval: 5s
      start_period: 60s

  setup:
    <<: *image
    build: {context: .., dockerfile: deploy/Dockerfile}
    entrypoint: [sh, /compose-setup.sh]
    command: ["mongodb://mongo", lyon, paris, geneva]
    volumes: ["setup:/data", "./compose-setup.sh:/compose-setup.sh:ro"]
    healthcheck: {disable: true}
    depends_on:
      mongo: {condition: service_healthy}

  nats:
    image: nats:2-alpine
    restart: unless-stopped
    command: [nats-server, --config, /setup/nats.conf, --http_port, "8222"]
    volumes: ["setup:/setup:ro"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
    depends_on:
      setup: {condition: service_completed_successfully}

  lyon:
    <<: *peer
    ports: ["127.0.0.1:8700:8700"]
    environment:
      SCHEDULER_PEER_ID: lyon
      SCHEDULER_STORE: mongodb://mongo/lyon
      SCHEDULER_NATS: nats://nats
      SCHEDULER_NATS_CREDS: /setup/keys/lyon.nk

  paris:
    <<: *peer
    ports: ["127.0.0.1:8701:8700"]
    environment:
      SCHEDULER_PEER_ID: paris
      SCHEDULER_STORE: mongodb://mongo/paris
      SCHEDULER_NATS: nats://nats
      SCHEDULER_NATS_CREDS: /setup/keys/paris.nk

  geneva:
    <<: *peer
    ports: ["127.0.0.1:8702:8700"]
    environment:
      SCHEDULER_PEER_ID: geneva
      SCHEDULER_STORE: mongodb://mongo/geneva
      SCHEDULER_NATS: nats://nats
      SCHEDULER_NATS_CREDS: /setup/keys/geneva.nk

volumes:
  mongo:
  setup:
