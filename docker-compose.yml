# docker compose up --build      MySQL 8.4, Redis and three demo servers
# docker compose kill server-1   the other two carry on
name: tickrow

x-demo: &demo
  build: { context: ., dockerfile: demo/Dockerfile }
  init: true

x-database:
  &database # Without TLS, MySQL 8 needs this option for a login. It suits only a private network such as this one.
  DATABASE_URL: mysql://tickrow:tickrow@mysql:3306/demo?allowPublicKeyRetrieval=true

x-server: &server
  <<: *demo
  depends_on:
    seed: { condition: service_completed_successfully }

services:
  mysql:
    image: mysql:8.4
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: 'yes'
      MYSQL_DATABASE: demo
      MYSQL_USER: tickrow
      MYSQL_PASSWORD: tickrow
    ports: ['127.0.0.1:${MYSQL_PORT:-3306}:3306']
    healthcheck:
      # Over TCP, because the server that the image runs while it initialises listens only on its socket.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --user=tickrow, --password=tickrow]
      interval: 2s
      retries: 90

  redis:
    image: redis:7
    ports: ['127.0.0.1:${REDIS_PORT:-6379}:6379']

  seed:
    <<: *demo
    command: [node, --import, tsx, demo/seed.ts]
    environment: *database
    depends_on:
      mysql: { condition: service_healthy }

  server-1:
    <<: *server
    environment: { <<: *database, SERVER_NAME: server-1 }

  server-2:
    <<: *server
    environment: { <<: *database, SERVER_NAME: server-2 }

  server-3:
    <<: *server
    environment: { <<: *database, SERVER_NAME: server-3 }
