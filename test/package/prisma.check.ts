// The Prisma recipe of docs/transactions.md. Prisma's tools take 300 MB, so they are installed here alone.
import { writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { temporaryFolder } from '../../scripts/services/local.ts';
import { run } from '../../scripts/services/program.ts';
import { checkOrm } from '../jobs/host-checks.ts';
import { useStage } from '../jobs/stage.ts';
import { cleanup } from '../support/database.ts';

const PACKAGES = ['prisma', '@prisma/client', '@prisma/adapter-mariadb'].map((name) => `${name}@7.10.1`);
const SCHEMA = `
generator client {
  provider = "prisma-client-js"
}
datasource db {
  provider = "mysql"
}
model orders {
  id Int @id
}`;

describe('enqueueing in a Prisma transaction', () => {
  const stage = useStage();
  let load;

  before(async () => {
    const { path: cwd, remove } = await temporaryFolder('prisma');
    cleanup(remove);
    await writeFile(join(cwd, 'package.json'), '{ "private": true }');
    await writeFile(join(cwd, 'schema.prisma'), SCHEMA);
    // Generating needs no engine. Naming any file as one stops the download, and the other setting the update check.
    const env = { ...process.env, PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' };
    const options = { cwd, env, timeout: 600_000 };
    await run('npm', ['install', '--ignore-scripts', '--no-audit', '--no-fund', ...PACKAGES], options);
    await run(process.execPath, ['node_modules/prisma/build/index.js', 'generate'], options);
    load = createRequire(join(cwd, 'package.json'));
  });

  checkOrm(stage, () => {
    const { PrismaMariaDb } = load('@prisma/adapter-mariadb');
    const adapter = new PrismaMariaDb({ ...stage.schema.options, allowPublicKeyRetrieval: true });
    const prisma = new (load('@prisma/client').PrismaClient)({
      adapter,
      transactionOptions: { timeout: 60_000, maxWait: 60_000 },
    });
    cleanup(() => prisma.$disconnect());
    return (work) => prisma.$transaction((tx) => work({ query: (sql) => tx.$queryRawUnsafe(sql) }));
  });
});
