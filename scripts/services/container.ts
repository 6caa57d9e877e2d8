import { run } from './program.ts';
import { LOOPBACK, untilAnswering, type Service } from './service.ts';

/** Whether there is a Docker client, and an engine that answers it. */
export async function dockerAnswers(): Promise<boolean> {
  if (process.env.TICKROW_NO_DOCKER) return false;
  return run('docker', ['info'], { timeout: 15_000 }).then(
    () => true,
    () => false,
  );
}

interface ContainerOptions {
  image: string;
  command: string[];
  env?: Record<string, string>;
  innerPort: number;
  port: number;
  probe: () => Promise<unknown>;
}

/** Starts a server with testcontainers and waits until it answers. */
export async function startContainer(options: ContainerOptions): Promise<Service> {
  const { image, command, env = {}, innerPort, port, probe } = options;
  const { GenericContainer, getContainerRuntimeClient } = await import('testcontainers');

  // By default testcontainers publishes on every interface, and on a port that changes at each start.
  class LoopbackContainer extends GenericContainer {
    protected override async beforeContainerCreated() {
      this.hostConfig.PortBindings = { [`${innerPort}/tcp`]: [{ HostIp: LOOPBACK, HostPort: String(port) }] };
    }
  }
  const started = await new LoopbackContainer(image)
    .withCommand(command)
    .withEnvironment(env)
    .withExposedPorts(innerPort)
    .withStartupTimeout(240_000)
    .start();
  await untilAnswering(probe);

  const container = (await getContainerRuntimeClient()).container.getById(started.getId());
  const isRunning = async () => (await container.inspect()).State.Running;
  async function end(graceSeconds: number) {
    if (await isRunning()) await container.stop({ t: graceSeconds });
  }
  async function start() {
    if (!(await isRunning())) await container.start();
    await untilAnswering(probe);
  }
  return {
    port,
    start,
    pid: () => undefined,
    stop: () => end(120),
    kill: () => end(0),
    restart: () => end(120).then(start),
    destroy: () => container.remove({ force: true, v: true }),
  };
}
