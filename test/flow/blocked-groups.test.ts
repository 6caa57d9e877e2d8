import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { startRewriter } from '../database/rewriter.ts';
import { range, useStage } from '../jobs/stage.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';

describe('a blocked group', () => {
  const stage = useStage();
  const GROUP = "ü's";
  const hourly = { rateLimit: { max: 1, per: '1h' } };
  const bySql = (statement: string) => () => stage.query(statement);
  const retryAnother = bySql("UPDATE tickrow_jobs SET status = 'pending' WHERE status = 'failed'");

  const states = {
    paused: {
      block: (groups) => groups.pause('send', GROUP),
      startsFirst: 0,
      changes: {
        'it is resumed': bySql('UPDATE tickrow_groups SET paused = 0'),
        'another group’s job is retried': retryAnother,
        'a job loses its group': bySql(
          "UPDATE tickrow_jobs SET `group` = NULL WHERE status = 'pending' ORDER BY id DESC LIMIT 1",
        ),
      },
    },
    held: {
      handler: (job) => job.snooze('1h', { scope: 'group' }),
      startsFirst: 1,
      changes: {
        'it is resumed': (groups) => groups.resume('send', GROUP),
        'its hold is shortened': bySql('UPDATE tickrow_holds SET held_until = UTC_TIMESTAMP(3) + INTERVAL 1 SECOND'),
        'another group’s job is retried': retryAnother,
      },
    },
    'at its task’s rate limit for groups': {
      perGroup: hourly,
      startsFirst: 1,
      changes: {
        'it gets a higher one': (groups) => groups.set('send', GROUP, { rateLimit: { max: 2, per: '1h' } }),
        'its row is deleted': bySql('DELETE FROM tickrow_groups'),
      },
    },
    'at its own rate limit': {
      block: (groups) => groups.set('send', GROUP, hourly),
      startsFirst: 1,
      changes: {
        'that gets a shorter period': (groups) => groups.set('send', GROUP, { rateLimit: { max: 1, per: '1s' } }),
        'that is reset': (groups) => groups.reset('send', GROUP),
      },
    },
  };

  for (const [state, { block, handler, perGroup, startsFirst, changes }] of Object.entries<any>(states)) {
    for (const [change, make] of Object.entries<any>(changes)) {
      it(`causes no claim while it is ${state}, and the server notices when ${change}`, async () => {
        const task = defineTask('send', { perGroup });
        const producer = stage.scheduler();
        await producer.enqueueMany(task, range(300), { group: GROUP });
        await block?.(producer.groups);
        await stage.query("INSERT INTO tickrow_jobs (task, status, `group`) VALUES ('send', 'failed', 'other')");
        let pollsSinceClaim = 0;
        const proxy = await startRewriter(stage.schema, (sql) => {
          if (sql.includes('@tickrow_task')) pollsSinceClaim = 0;
          if (sql.includes('tickrow:poll')) pollsSinceClaim++;
          return sql;
        });
        let started = 0;
        const server = newScheduler(proxy, { concurrency: 1 });
        server.handle(task, (_, job) => (started++ === 0 ? handler?.(job) : undefined));
        await server.start();
        await until(() => pollsSinceClaim >= 4);
        expect(started).to.equal(startsFirst);
        await make(producer.groups);
        // A server tries a waiting group after a minute anyway, which must not be what passes this.
        await until(() => started > startsFirst, { timeout: 30_000 });
      });
    }
  }
});
