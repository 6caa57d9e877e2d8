FROM node:26-slim
USER node
WORKDIR /home/node/tickrow
COPY --chown=node package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY --chown=node . .
CMD ["node", "--import", "tsx", "demo/server.ts"]
