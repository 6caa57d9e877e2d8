// The entry point of every measured process: it loads one actor and calls its exports as the benchmark asks.
// It is plain JavaScript so that the memory section's process never loads Node's TypeScript stripper.
const actor = await import(process.argv[2]);

let session;
const profiler = {
  async startProfile() {
    const { Session } = await import('node:inspector/promises');
    session = new Session();
    session.connect();
    await session.post('Profiler.enable');
    await session.post('Profiler.setSamplingInterval', { interval: 250 });
    await session.post('Profiler.start');
  },
  stopProfile: async () => (await session.post('Profiler.stop')).profile,
};

const methods = { ...profiler, cpuTime: () => process.cpuUsage(), ...actor };

process.on('message', async ({ id, method, args }) => {
  try {
    process.send({ id, value: await methods[method](...args) });
  } catch (error) {
    process.send({ id, error: error?.stack ?? String(error) });
  }
});
process.on('disconnect', () => process.exit());
process.send({ id: 0 });
