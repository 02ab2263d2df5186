# A SuperLink and four SuperNodes, with TLS and node keys. See docs/deployment.md.
name: fedlm-guard

x-service: &service
  image: fedlm-guard
  pull_policy: never
  user: ${KEY_OWNER:?run make_keys.py first}
  init: true

x-node: &node
  <<: *service
  depends_on:
    register:
      condition: service_completed_successfully

services:
  superlink:
    <<: *service
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        TORCH_BACKEND: ${TORCH_BACKEND:-cpu}
    command: >-
      flower-superlink --host 0.0.0.0 --port 8000
      --ssl-ca-certfile keys/ca.crt --ssl-certfile keys/server.crt --ssl-keyfile keys/server.key
      --enable-supernode-auth --disable-runtime-dependency-installation
    ports:
      # Whoever reaches this port can register nodes and run code on all of them.
      - 127.0.0.1:8000:8000
    volumes:
      - ./keys/superlink:/home/fedlm/keys:ro
      - ./runs:/home/fedlm/runs
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8000))"]
      interval: 3s
      retries: 40

  register:
    <<: *service
    # A key that the SuperLink knows already is refused, which is no reason to stop.
    command: >-
      sh -c 'mkdir -p "$$FLWR_HOME" &&
      printf "[superlink.link]\naddress = \"superlink:8000\"\nroot-certificates = \"%s\"\n"
      "$$PWD/keys/ca.crt" > "$$FLWR_HOME/config.toml" &&
      for key in keys/*.pub; do flwr supernode register "$$key" link || true; done'
    environment:
      FLWR_HOME: .flwr
    volumes:
      - ./keys/public:/home/fedlm/keys:ro
    depends_on:
      superlink:
        condition: service_healthy

  node1:
    <<: *node
    command: >-
      flower-supernode --superlink superlink:8000 --port 9094
      --root-certificates keys/ca.crt --auth-supernode-private-key keys/node.key
      --node-config "data.source='data/train.csv'"
    volumes:
      - ./keys/node1:/home/fedlm/keys:ro
      - ./data/node1:/home/fedlm/data:ro

  node2:
    <<: *node
    command: >-
      flower-supernode --superlink superlink:8000 --port 9094
      --root-certificates keys/ca.crt --auth-supernode-private-key keys/node.key
      --node-config "data.source='data/train.csv'"
    volumes:
      - ./keys/node2:/home/fedlm/keys:ro
      - ./data/node2:/home/fedlm/data:ro

  node3:
    <<: *node
    command: >-
      flower-supernode --superlink superlink:8000 --port 9094
      --root-certificates keys/ca.crt --auth-supernode-private-key keys/node.key
      --node-config "data.source='data/train.csv'"
    volumes:
      - ./keys/node3:/home/fedlm/keys:ro
      - ./data/node3:/home/fedlm/data:ro

  node4:
    <<: *node
    command: >-
      flower-supernode --superlink superlink:8000 --port 9094
      --root-certificates keys/ca.crt --auth-supernode-private-key keys/node.key
      --node-config "data.source='data/train.csv' attack.allow=${NODE4_MAY_ATTACK:-false}"
    volumes:
      - ./keys/node4:/home/fedlm/keys:ro
      - ./data/node4:/home/fedlm/data:ro
