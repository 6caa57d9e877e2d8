import 'reflect-metadata';
import { Cron } from '@nestjs/schedule';
import { expect } from 'chai';
import ts from 'typescript';
import { createLocks, currentLock, SchedulerLock } from '../../src/locks/index.ts';
import { createSchema } from '../support/database.ts';
import { startProcess } from '../support/processes.ts';
import { until } from '../support/until.ts';
import { BACKENDS, hold, listed, rejection, tryLock } from './backends.ts';

describe('@SchedulerLock', () => {
  let schema, locks;
  before(async () => {
    schema = await createSchema();
    locks = createLocks({ store: await BACKENDS[0].open(schema.url) });
  });

  for (const experimentalDecorators of [false, true]) {
    describe(experimentalDecorators ? 'as a legacy decorator' : 'as a standard decorator', () => {
      const name = `report ${experimentalDecorators}`;
      const lockedBy = (more = '') => `@SchedulerLock({ name: '${name}', atMostFor: '1h', ${more} })`;

      /** An instance of a class with this body, as TypeScript compiles it. */
      function instanceOf(body) {
        const compilerOptions = { experimentalDecorators, target: ts.ScriptTarget.ES2022 };
        const { outputText } = ts.transpileModule(`class Service { ${body} }`, { compilerOptions });
        const scope = { SchedulerLock, currentLock, Cron, locks };
        return new Function(...Object.keys(scope), `${outputText}; return new Service()`)(...Object.values(scope));
      }

      it('runs the method under the lock, with its instance, arguments and value', async () => {
        const service = instanceOf(`scheduler = locks; base = 40;
          ${lockedBy()} async add(more) { return [this.base + more, await locks.locks.list(), currentLock()] }`);
        const [sum, { items }, lock] = await service.add(2);
        expect(sum).to.equal(42);
        expect(items.find((held) => held.name === name).token).to.equal(lock.token);
        expect(service.add).to.include({ name: 'add', length: 1 });
        expect(currentLock).to.throw(/no @SchedulerLock method is running/);
      });

      it('skips the method while the lock is held', async () => {
        await hold(locks, name);
        expect(await instanceOf(`${lockedBy('using: locks')} async run() { return 1 }`).run()).to.equal(undefined);
      });

      it('passes a throw on, and frees the lock', async () => {
        const service = instanceOf(`own = locks; ${lockedBy('using: (it) => it.own')} async run() { throw 'boom' }`);
        expect(await rejection(service.run())).to.equal('boom');
        expect(await tryLock(locks, name)).to.equal(true);
      });

      it('says what is wrong', async () => {
        expect((await rejection(instanceOf(`${lockedBy()} async run() {}`).run())).message).to.match(/this.scheduler/);
        expect(() => instanceOf(`${lockedBy('lockAtLeastFor: 1')} async run() {}`)).to.throw(/"lockAtLeastFor"/);
        expect(() => instanceOf(`${lockedBy("atLeastFor: '2h'")} async run() {}`)).to.throw(/must not be longer/);
        expect(() => instanceOf(`${lockedBy()} get run() {}`)).to.throw(/expected a method/);
        expect(() => instanceOf(`${lockedBy()} run = async () => {}`)).to.throw(/expected a method/);
      });

      if (!experimentalDecorators) return;
      it('keeps the marks of NestJS’s @Cron, above it or below', () => {
        const cron = "@Cron('0 9 * * *')";
        const service = instanceOf(`${cron} ${lockedBy()} async above() {}  ${lockedBy()} ${cron} async below() {}`);
        for (const method of [service.above, service.below]) {
          expect(Reflect.getMetadata('SCHEDULE_CRON_OPTIONS', method)).to.deep.equal({ cronTime: '0 9 * * *' });
        }
      });
    });
  }

  it('lets one of two replicas of the NestJS example report at a time', async () => {
    const env = { DATABASE_URL: schema.url, TSX_TSCONFIG_PATH: 'examples/nestjs/tsconfig.json' };
    const apps = [0, 1].map(() => startProcess('examples/nestjs/main.ts', { env }));
    const tokensOf = (app) => [...app.stdout().matchAll(/with token (\d+)/g)].map(([, token]) => Number(token));
    const tokens = () => apps.flatMap(tokensOf).sort();
    await until(() => apps.every((app) => app.stdout().includes('initialized')));
    const before = tokens().length;
    await until(() => tokens().length >= Math.max(2, before + 1));

    // A token is the database's time of acquisition, in microseconds.
    for (const [index, token] of tokens().slice(1).entries()) expect(token - tokens()[index]).to.be.above(4_990_000);
    const { owner } = await until(() => listed(locks, 'report'));
    const [holder, other] = owner.includes(`:${apps[0].pid}:`) ? apps : apps.toReversed();
    await holder.kill('SIGTERM');
    const count = tokensOf(other).length;
    await locks.locks.release('report');
    await until(() => tokensOf(other).length > count);
  });
});
