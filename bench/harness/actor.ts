import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Profiler } from 'node:inspector';

interface Host {
  startProfile(): void;
  stopProfile(): Profiler.Profile;
  cpuTime(): NodeJS.CpuUsage;
}

type Remote<Module> = {
  [Name in keyof Module]: Module[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

/** A fresh process. `call.x()` runs the export `x` of its module there. Disposing of it is a `kill -9`. */
export interface Actor<Module = unknown> extends AsyncDisposable {
  call: Remote<Module & Host>;
}

interface Answer {
  id: number;
  value?: unknown;
  error?: string;
}

/** Starts a file of `bench/actors/` in a process of its own. */
export async function startActor<Module>(file: string, execArgv: string[] = []): Promise<Actor<Module>> {
  const child = fork(new URL('../actors/host.js', import.meta.url), [`./${file}`], {
    execArgv,
    serialization: 'advanced',
    stdio: ['ignore', 2, 2, 'ipc'], // Standard output is for the report.
  });
  const waiting = new Map<number, (answer: Answer) => void>();
  const exited = once(child, 'exit');
  const death = exited.then(([code, signal]) => Promise.reject(new Error(`${file} ended (${signal ?? code})`)));
  death.catch(() => {});
  child.on('message', (answer: Answer) => waiting.get(answer.id)?.(answer));

  async function answerTo(id: number) {
    const { value, error } = await Promise.race([new Promise<Answer>((resolve) => waiting.set(id, resolve)), death]);
    waiting.delete(id);
    if (error) throw new Error(error);
    return value;
  }

  let calls = 0;
  function send(method: string | symbol, args: unknown[]) {
    child.send({ id: ++calls, method, args }, () => {}); // If it cannot be sent, `death` says why.
    return answerTo(calls);
  }

  await answerTo(0);
  return {
    call: new Proxy({} as Actor<Module>['call'], {
      get:
        (_, method) =>
        (...args: unknown[]) =>
          send(method, args),
    }),
    async [Symbol.asyncDispose]() {
      child.kill('SIGKILL');
      await exited;
    },
  };
}

/** Starts several at once, and ends them all together. */
export async function startActors<Module>(file: string, count: number) {
  const actors = await Promise.all(Array.from({ length: count }, () => startActor<Module>(file)));
  const end = async () => void (await Promise.all(actors.map((actor) => actor[Symbol.asyncDispose]())));
  return Object.assign(actors, { [Symbol.asyncDispose]: end });
}
