/** Migrates, then runs one period and one job, through whichever copy of the library it is given. */
module.exports = async function runSchedule({ createScheduler, defineTask }) {
  const scheduler = createScheduler({ database: process.env.DATABASE_URL });
  const greet = defineTask('greet', { timeout: '1 minute' });
  const period = new Promise((resolve) => scheduler.cron('tick', '* * * * * *', (job) => resolve(job.period)));
  const greeting = new Promise((resolve) =>
    scheduler.handle(greet, async ({ name }, job) => {
      const row = await job.transaction((trx) => trx.first(trx.raw("CONCAT('hello ', ?) AS text", [name])));
      resolve(row.text);
    }),
  );
  try {
    await scheduler.start();
    await scheduler.enqueue(greet, { name: 'world' });
    return `period at ${(await period).getMilliseconds()} ms, ${await greeting}`;
  } finally {
    await scheduler.stop();
  }
};
